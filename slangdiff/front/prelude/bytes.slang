// Byte-address buffers. Each is a structured buffer of words, with a type of its own so that `Load` can count in bytes.

enum __Word : uint {}

typealias ByteAddressBuffer = StructuredBuffer<__Word>;
typealias RWByteAddressBuffer = RWStructuredBuffer<__Word>;

T __read_bytes<T, B>(B buffer, uint address) where B : IArray<__Word>
{
    if (alignof(T) < 4)
        __part_of_a_word();
    uint words[(sizeof(T) + 3) / 4];
    for (int i = 0; i < (sizeof(T) + 3) / 4; i++)
        words[i] = uint(buffer[int(address / 4) + i]);
    return reinterpret<T>(words);
}

extension StructuredBuffer<__Word>
{
    uint Load(int address) { return __read_bytes<uint>(this, address); }
    uint2 Load2(uint address) { return __read_bytes<uint2>(this, address); }
    uint3 Load3(uint address) { return __read_bytes<uint3>(this, address); }
    uint4 Load4(uint address) { return __read_bytes<uint4>(this, address); }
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
    T Load<T>(uint address) { return __read_bytes<T>(this, address); }
    T LoadAligned<T>(uint address, uint alignment = 0) { return __read_bytes<T>(this, address); }
    void GetDimensions(out uint bytes) { bytes = 4 * __length(this); }

    void Store2(uint address, uint2 value) { Store(address, value); }
    void Store3(uint address, uint3 value) { Store(address, value); }
    void Store4(uint address, uint4 value) { Store(address, value); }
    void StoreAligned<T>(uint address, T value) { Store(address, value); }
    void Store<T>(uint address, T value, uint alignment = 0)
    {
        if (alignof(T) < 4)
            __part_of_a_word();
        let words = reinterpret<uint[(sizeof(T) + 3) / 4]>(value);
        for (int i = 0; i < (sizeof(T) + 3) / 4; i++)
            this[address / 4 + i] = __Word(words[i]);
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
