// Byte-address buffers. Each is a structured buffer of words, with a type of its own so that `Load` can count in bytes.

enum __Word : uint {}

typealias ByteAddressBuffer = StructuredBuffer<__Word>;
typealias RWByteAddressBuffer = RWStructuredBuffer<__Word>;

T __read_bytes<T, B>(B buffer, uint address) where B : IArray<__Word>
{
    uint words[(sizeof(T) + 3) / 4];
    for (int i = 0; i < (sizeof(T) + 3) / 4; i++)
    {
        words[i] = uint(buffer[int(address / 4) + i]);
        let shift = address % 4 * 8;
        if (alignof(T) < 4 && shift != 0)
            words[i] = (words[i] >> shift) | (uint(buffer[int(address / 4) + i + 1]) << (32 - shift));
    }
    return reinterpret<T>(words);
}

extension StructuredBuffer<__Word>
{
    uint Load(int address) { return __read_bytes<uint>(this, address); }
    uint2 Load2(uint address) { return __read_bytes<uint2>(this, address); }
    uint3 Load3(uint address) { return __read_bytes<uint3>(this, address); }
    uint4 Load4(uint address) { return __read_bytes<uint4>(this, address); }
    uint2 Load2Aligned(uint address, uint alignment = 0) { return Load2(address); }
    uint3 Load3Aligned(uint address, uint alignment = 0) { return Load3(address); }
    uint4 Load4Aligned(uint address, uint alignment = 0) { return Load4(address); }
    T Load<T>(uint address) { return __read_bytes<T>(this, address); }
    T LoadAligned<T>(uint address, uint alignment = 0) { return __read_bytes<T>(this, address); }
    void GetDimensions(out uint bytes) { bytes = 4 * __length(this); }
}

extension RWStructuredBuffer<__Word>
{
    uint Load(int address) { return __read_bytes<uint>(this, address); }
    uint2 Load2(uint address) { return __read_bytes<uint2>(this, address); }
    uint3 Load3(uint address) { return __read_bytes<uint3>(this, address); }
    uint4 Load4(uint address) { return __read_bytes<uint4>(this, address); }
    uint2 Load2Aligned(uint address, uint alignment = 0) { return Load2(address); }
    uint3 Load3Aligned(uint address, uint alignment = 0) { return Load3(address); }
    uint4 Load4Aligned(uint address, uint alignment = 0) { return Load4(address); }
    T Load<T>(uint address) { return __read_bytes<T>(this, address); }
    T LoadAligned<T>(uint address, uint alignment = 0) { return __read_bytes<T>(this, address); }
    void GetDimensions(out uint bytes) { bytes = 4 * __length(this); }

    void Store2(uint address, uint2 value, uint alignment = 0) { Store(address, value); }
    void Store3(uint address, uint3 value, uint alignment = 0) { Store(address, value); }
    void Store4(uint address, uint4 value, uint alignment = 0) { Store(address, value); }
    void Store2Aligned(uint address, uint2 value) { Store(address, value); }
    void Store3Aligned(uint address, uint3 value) { Store(address, value); }
    void Store4Aligned(uint address, uint4 value) { Store(address, value); }
    void StoreAligned<T>(uint address, T value) { Store(address, value); }
    void Store<T>(uint address, T value, uint alignment = 0)
    {
        let words = reinterpret<uint[(sizeof(T) + 3) / 4]>(value);
        for (int i = 0; i < (sizeof(T) + 3) / 4; i++)
        {
            if (alignof(T) < 4)
                __store_part(address + 4 * i, words[i], min(sizeof(T) - 4 * i, 4));
            else
                this[address / 4 + i] = __Word(words[i]);
        }
    }

    // Up to four bytes at any address. Other threads may be writing the rest of their words.
    void __store_part(uint address, uint bits, uint bytes)
    {
        let shift = address % 4 * 8, mask = ~0u >> (32 - 8 * bytes);
        InterlockedAnd(address, ~(mask << shift));
        InterlockedOr(address, (bits & mask) << shift);
        if (address % 4 + bytes > 4)
        {
            InterlockedAnd(address + 4, ~(mask >> (32 - shift)));
            InterlockedOr(address + 4, (bits & mask) >> (32 - shift));
        }
    }

    void InterlockedAdd(uint address, uint x) { __atomic_add(this[address / 4], __Word(x)); }
    void InterlockedMin(uint address, uint x) { __atomic_min(this[address / 4], __Word(x)); }
    void InterlockedMax(uint address, uint x) { __atomic_max(this[address / 4], __Word(x)); }
    void InterlockedAnd(uint address, uint x) { __atomic_and(this[address / 4], __Word(x)); }
    void InterlockedOr(uint address, uint x) { __atomic_or(this[address / 4], __Word(x)); }
    void InterlockedXor(uint address, uint x) { __atomic_xor(this[address / 4], __Word(x)); }

    void InterlockedAdd(uint address, uint x, out uint old) { old = __atomic_add(this[address / 4], __Word(x)); }
    void InterlockedMin(uint address, uint x, out uint old) { old = __atomic_min(this[address / 4], __Word(x)); }
    void InterlockedMax(uint address, uint x, out uint old) { old = __atomic_max(this[address / 4], __Word(x)); }
    void InterlockedAnd(uint address, uint x, out uint old) { old = __atomic_and(this[address / 4], __Word(x)); }
    void InterlockedOr(uint address, uint x, out uint old) { old = __atomic_or(this[address / 4], __Word(x)); }
    void InterlockedXor(uint address, uint x, out uint old) { old = __atomic_xor(this[address / 4], __Word(x)); }

    void InterlockedExchange(uint address, uint x, out uint old)
    {
        old = __atomic_exchange(this[address / 4], __Word(x));
    }
    void InterlockedCompareExchange(uint address, uint expected, uint x, out uint old)
    {
        old = __atomic_compare_exchange(this[address / 4], __Word(expected), __Word(x));
    }
    void InterlockedCompareStore(uint address, uint expected, uint x)
    {
        __atomic_compare_exchange(this[address / 4], __Word(expected), __Word(x));
    }

    void InterlockedAddF32(uint address, float x)
    {
        float old;
        InterlockedAddF32(address, x, old);
    }
    void InterlockedAddF32(uint address, float x, out float old)
    {
        uint expected, found = 0;
        do
        {
            expected = found;
            InterlockedCompareExchange(address, expected, asuint(asfloat(expected) + detach(x)), found);
        } while (found != expected);
        old = asfloat(found);
    }
}

// Atomic operations on other types than `uint`.
extension RWStructuredBuffer<__Word>
{
    T* __at<T>(uint address) { return (T*)((uint8_t*)&this[0] + address); }

    void InterlockedAdd64<T>(uint address, T x) { __atomic_add(*__at<T>(address), x); }
    void InterlockedMin64<T>(uint address, T x) { __atomic_min(*__at<T>(address), x); }
    void InterlockedMax64<T>(uint address, T x) { __atomic_max(*__at<T>(address), x); }
    void InterlockedAnd64<T>(uint address, T x) { __atomic_and(*__at<T>(address), x); }
    void InterlockedOr64<T>(uint address, T x) { __atomic_or(*__at<T>(address), x); }
    void InterlockedXor64<T>(uint address, T x) { __atomic_xor(*__at<T>(address), x); }
    void InterlockedAdd64<T>(uint address, T x, out T old) { old = __atomic_add(*__at<T>(address), x); }
    void InterlockedMin64<T>(uint address, T x, out T old) { old = __atomic_min(*__at<T>(address), x); }
    void InterlockedMax64<T>(uint address, T x, out T old) { old = __atomic_max(*__at<T>(address), x); }
    void InterlockedAnd64<T>(uint address, T x, out T old) { old = __atomic_and(*__at<T>(address), x); }
    void InterlockedOr64<T>(uint address, T x, out T old) { old = __atomic_or(*__at<T>(address), x); }
    void InterlockedXor64<T>(uint address, T x, out T old) { old = __atomic_xor(*__at<T>(address), x); }
    void InterlockedExchange64<T>(uint address, T x, out T old) { old = __atomic_exchange(*__at<T>(address), x); }
    void InterlockedCompareStore64<T>(uint address, T expected, T x) { __swap_if(address, expected, x); }
    void InterlockedCompareExchange64<T>(uint address, T expected, T x, out T old)
    {
        old = __swap_if(address, expected, x);
    }

    uint64_t InterlockedMinU64(uint address, uint64_t x) { return __atomic_min(*__at<uint64_t>(address), x); }
    uint64_t InterlockedMaxU64(uint address, uint64_t x) { return __atomic_max(*__at<uint64_t>(address), x); }
    uint64_t InterlockedAndU64(uint address, uint64_t x) { return __atomic_and(*__at<uint64_t>(address), x); }
    uint64_t InterlockedOrU64(uint address, uint64_t x) { return __atomic_or(*__at<uint64_t>(address), x); }
    uint64_t InterlockedXorU64(uint address, uint64_t x) { return __atomic_xor(*__at<uint64_t>(address), x); }
    uint64_t InterlockedExchangeU64(uint address, uint64_t x) { return __atomic_exchange(*__at<uint64_t>(address), x); }
    void InterlockedCompareExchangeU64(uint address, uint64_t expected, uint64_t x, out uint64_t old)
    {
        old = __swap_if(address, expected, x);
    }

    void InterlockedAddI64(uint address, int64_t x) { __atomic_add(*__at<int64_t>(address), x); }
    void InterlockedAddI64(uint address, int64_t x, out int64_t old) { old = __atomic_add(*__at<int64_t>(address), x); }
    void InterlockedAddF16(uint address, half x) { __atomic_add(*__at<half>(address), x); }
    void InterlockedAddF16(uint address, half x, out half old) { old = __atomic_add(*__at<half>(address), x); }
    void InterlockedAddF64(uint address, double x) { __atomic_add(*__at<double>(address), x); }
    void InterlockedAddF64(uint address, double x, out double old) { old = __atomic_add(*__at<double>(address), x); }

    void InterlockedExchangeFloat(uint address, float x, out float old)
    {
        old = __atomic_exchange(*__at<float>(address), x);
    }
    void InterlockedCompareStoreFloatBitwise(uint address, float expected, float x) { __swap_if(address, expected, x); }
    void InterlockedCompareExchangeFloatBitwise(uint address, float expected, float x, out float old)
    {
        old = __swap_if(address, expected, x);
    }

    T __swap_if<T>(uint address, T expected, T x) { return __atomic_compare_exchange(*__at<T>(address), expected, x); }
}
