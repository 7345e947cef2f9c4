// slangtorch's tensors, and what every tensor is made of.
//
// A tensor is a flat buffer of elements and a buffer of sizes and strides. One that is differentiable also has a buffer
// of derivatives, laid out alike. The host binds all of a struct marked [__tensor] from one array, and an accessor marked
// [__tracks] carries derivatives. A buffer that was never assigned is empty.

// Where an element is in the buffer, or -1 if it is out of range on any axis. `index` is a scalar, a vector or an array.
[__intrinsic("tensor_offset")] int __offset<I>(StructuredBuffer<uint> layout, I index);
[__intrinsic("tensor_size")] uint __size(StructuredBuffer<uint> layout, uint axis);
[__intrinsic("tensor_stride")] uint __stride(StructuredBuffer<uint> layout, uint axis);
[__intrinsic("tensor_rank")] uint __rank(StructuredBuffer<uint> layout);

[__intrinsic("tensor_load")] T __load<T>(RWStructuredBuffer<T> data, int offset);
[__intrinsic("tensor_store")] void __store<T>(RWStructuredBuffer<T> data, int offset, T value);
[__intrinsic("tensor_store_once")] void __store_once<T>(RWStructuredBuffer<T> data, int offset, T value);
[__intrinsic("tensor_add")] void __accumulate<T>(RWStructuredBuffer<T> data, int offset, T value);

// Tells autodiff that `derivatives` belongs to `data`, and gives whether there is such a buffer.
[__intrinsic("tensor_track")] bool __track<T>(RWStructuredBuffer<T> data, RWStructuredBuffer<T> derivatives);

T __load_tracked<T>(RWStructuredBuffer<T> data, RWStructuredBuffer<T> derivatives, int offset)
{
    if (__track(data, derivatives))
        return __load(data, offset);
    return detach(__load(data, offset));
}

[__tensor]
struct TensorView<T>
{
    RWStructuredBuffer<T> __data;
    StructuredBuffer<uint> __layout;

    __init() {}
    __implicit_conversion(200) __init(TorchTensor<T> tensor) { return tensor.getView(); }

    uint dims() { return __rank(__layout); }
    uint size(uint axis) { return __size(__layout, axis); }
    uint stride(uint axis) { return __stride(__layout, axis) * __stride_of(__data); }

    T __get<I>(I index) { return detach(__load(__data, __offset(__layout, index))); }
    void __set<I>(I index, T value) { __store(__data, __offset(__layout, index), value); }

    T load<I : __Numbers>(I index) { return __get(index); }
    T load(uint i, uint j) { return __get(uint2(i, j)); }
    T load(uint i, uint j, uint k) { return __get(uint3(i, j, k)); }
    T load(uint i, uint j, uint k, uint l) { return __get(uint4(i, j, k, l)); }
    T load(uint i, uint j, uint k, uint l, uint m) { return __get(makeArray(i, j, k, l, m)); }

    void store<I : __Numbers>(I index, T value) { __set(index, value); }
    void store(uint i, uint j, T value) { __set(uint2(i, j), value); }
    void store(uint i, uint j, uint k, T value) { __set(uint3(i, j, k), value); }
    void store(uint i, uint j, uint k, uint l, T value) { __set(uint4(i, j, k, l), value); }
    void store(uint i, uint j, uint k, uint l, uint m, T value) { __set(makeArray(i, j, k, l, m), value); }

    __subscript<I : __Numbers>(I index) -> T
    {
        get { return load(index); }
        [nonmutating] set { store(index, newValue); }
    }
    __subscript(uint i, uint j) -> T
    {
        get { return load(i, j); }
        [nonmutating] set { store(i, j, newValue); }
    }
    __subscript(uint i, uint j, uint k) -> T
    {
        get { return load(i, j, k); }
        [nonmutating] set { store(i, j, k, newValue); }
    }
    __subscript(uint i, uint j, uint k, uint l) -> T
    {
        get { return load(i, j, k, l); }
        [nonmutating] set { store(i, j, k, l, newValue); }
    }
    __subscript(uint i, uint j, uint k, uint l, uint m) -> T
    {
        get { return load(i, j, k, l, m); }
        [nonmutating] set { store(i, j, k, l, m, newValue); }
    }

    void InterlockedAdd<I : __Numbers>(I index, T value) { __accumulate(__data, __offset(__layout, index), value); }
    void InterlockedAdd<I : __Numbers>(I index, T value, out T old)
    {
        old = __atomic_add(__data[__offset(__layout, index)], value);
    }
    void InterlockedMin<I : __Numbers>(I index, T value, out T old)
    {
        old = __atomic_min(__data[__offset(__layout, index)], value);
    }
    void InterlockedMax<I : __Numbers>(I index, T value, out T old)
    {
        old = __atomic_max(__data[__offset(__layout, index)], value);
    }
    void InterlockedAnd<I : __Numbers>(I index, T value, out T old)
    {
        old = __atomic_and(__data[__offset(__layout, index)], value);
    }
    void InterlockedOr<I : __Numbers>(I index, T value, out T old)
    {
        old = __atomic_or(__data[__offset(__layout, index)], value);
    }
    void InterlockedXor<I : __Numbers>(I index, T value, out T old)
    {
        old = __atomic_xor(__data[__offset(__layout, index)], value);
    }
    void InterlockedExchange<I : __Numbers>(I index, T value, out T old)
    {
        old = __atomic_exchange(__data[__offset(__layout, index)], value);
    }
    void InterlockedCompareExchange<I : __Numbers>(I index, T expected, T value)
    {
        __atomic_compare_exchange(__data[__offset(__layout, index)], expected, value);
    }
}

// The ways of keeping a tensor's derivatives. Slang lets users add their own; here there is one.
interface __IDerivativeStore {}

struct AtomicAdd<T : __BuiltinFloatingPointType = float> : __IDerivativeStore
{
    TensorView<T> diff;

    T __take<I : __Numbers>(I index)
    {
        T adjoint;
        diff.InterlockedExchange(index, T(0), adjoint);
        return adjoint;
    }

    T load_forward<U = T>(uint index) { return diff[index]; }
    T load_forward<U = T, let N : int>(vector<uint, N> index) { return diff[index]; }
    void store_forward<U = T>(uint index, T tangent) { diff[index] = tangent; }
    void store_forward<U = T, let N : int>(vector<uint, N> index, T tangent) { diff[index] = tangent; }
    void load_backward<U = T>(uint index, T adjoint) { diff.InterlockedAdd(index, adjoint); }
    void load_backward<U = T, let N : int>(vector<uint, N> index, T adjoint) { diff.InterlockedAdd(index, adjoint); }
    T store_backward<U = T>(uint index) { return __take(index); }
    T store_backward<U = T, let N : int>(vector<uint, N> index) { return __take(index); }
}

[__tensor] [__graded]
struct DiffTensorView<T : __BuiltinFloatingPointType = float, A : __IDerivativeStore = AtomicAdd<T>>
{
    TensorView<T> primal;
    AtomicAdd<T> diff;

    __init() {}
    __init(TensorView<T> values) { primal = values; }
    __init(TensorView<T> values, AtomicAdd<T> derivatives) { primal = values; diff = derivatives; }

    uint dims() { return primal.dims(); }
    uint size(uint axis) { return primal.size(axis); }
    uint stride(uint axis) { return primal.stride(axis); }

    [__tracks] T load<I : __Numbers>(I index)
    {
        return __load_tracked(primal.__data, diff.diff.__data, __offset(primal.__layout, index));
    }
    [__tracks] void store<I : __Numbers>(I index, T value)
    {
        __track(primal.__data, diff.diff.__data);
        __store(primal.__data, __offset(primal.__layout, index), value);
    }
    [__tracks] T loadOnce<I : __Numbers>(I index) { return load(index); }
    [__tracks] void storeOnce<I : __Numbers>(I index, T value)
    {
        __track(primal.__data, diff.diff.__data);
        __store_once(primal.__data, __offset(primal.__layout, index), value);
    }

    __subscript<I : __Numbers>(I index) -> T
    {
        [__tracks] get { return load(index); }
        [__tracks] [nonmutating] set { store(index, newValue); }
    }
    __subscript(uint i, uint j) -> T
    {
        [__tracks] get { return load(uint2(i, j)); }
        [__tracks] [nonmutating] set { store(uint2(i, j), newValue); }
    }
    __subscript(uint i, uint j, uint k) -> T
    {
        [__tracks] get { return load(uint3(i, j, k)); }
        [__tracks] [nonmutating] set { store(uint3(i, j, k), newValue); }
    }
    __subscript(uint i, uint j, uint k, uint l) -> T
    {
        [__tracks] get { return load(uint4(i, j, k, l)); }
        [__tracks] [nonmutating] set { store(uint4(i, j, k, l), newValue); }
    }
}
