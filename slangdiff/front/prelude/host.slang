// For a [TorchEntryPoint], which runs on the host. There a tensor is a number, by which the host knows it.

[__intrinsic("host_allocate")] int __allocate<T, S>(T zero, S sizes);
[__intrinsic("host_allocate_like")] int __allocate_like<T>(T zero, int tensor);
[__intrinsic("host_fill")] int __fill<T>(int tensor, T value);
[__intrinsic("host_rank")] int __host_rank(int tensor);
[__intrinsic("host_size")] int __host_size(int tensor, uint axis);
[__intrinsic("host_stride")] int __host_stride(int tensor, uint axis);
[__intrinsic("host_view")] TensorView<T> __host_view<T>(int tensor);

struct TorchTensor<T>
{
    int __hosted;

    static This __sized<S>(S sizes) { return {__allocate(__cast<T>(0), sizes)}; }
    static This alloc(uint x) { return __sized(x); }
    static This alloc(uint x, uint y) { return __sized(uint2(x, y)); }
    static This alloc(uint x, uint y, uint z) { return __sized(uint3(x, y, z)); }
    static This alloc(uint x, uint y, uint z, uint w) { return __sized(uint4(x, y, z, w)); }
    static This alloc(uint x, uint y, uint z, uint w, uint v) { return __sized(vector<uint, 5>(x, y, z, w, v)); }
    static This zerosLike(This other) { return {__allocate_like(__cast<T>(0), other.__hosted)}; }
    static This emptyLike(This other) { return zerosLike(other); }

    uint dims() { return __host_rank(__hosted); }
    uint size(uint axis) { return __host_size(__hosted, axis); }
    uint stride(uint axis) { return __host_stride(__hosted, axis); }
    void fillZero() { __fill(__hosted, 0); }
    void fillValue(T value) { __fill(__hosted, value); }
    TensorView<T> getView() { return __host_view<T>(__hosted); }
}

// Every launch has finished when it returns.
void syncTorchCudaStream() {}
