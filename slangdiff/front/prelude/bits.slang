// Functions on the bits of numbers.

[__op("bitcast")] U __bitcast<U, T>(T x);
[__op("popcount")] T __popcount<T : __Integers>(T x);
[__op("clz")] T __leading_zeros<T : __Integers>(T x);

__Like<T, float> asfloat<T : __Integers>(T x) { return __bitcast<__Like<T, float>>(__Like<T, uint>(x)); }
__Like<T, float> asfloat<T : __Floats>(T x) { return __Like<T, float>(x); }
__Like<T, int> asint<T : __Integers>(T x) { return __Like<T, int>(x); }
__Like<T, int> asint<T : __Floats>(T x) { return __bitcast<__Like<T, int>>(__Like<T, float>(x)); }
__Like<T, uint> asuint<T : __Integers>(T x) { return __Like<T, uint>(x); }
__Like<T, uint> asuint<T : __Floats>(T x) { return __bitcast<__Like<T, uint>>(__Like<T, float>(x)); }

void asuint<T : __Floats>(T x, out __Like<T, uint> low, out __Like<T, uint> high)
{
    let bits = __bitcast<__Like<T, uint64_t>>(__Like<T, double>(x));
    low = __Like<T, uint>(bits);
    high = __Like<T, uint>(bits >> 32);
}

__Like<T, double> asdouble<T : __Integers>(T low, T high)
{
    let lower = __Like<T, uint64_t>(__Like<T, uint>(low));
    return __bitcast<__Like<T, double>>(__Like<T, uint64_t>(high) << 32 | lower);
}

__Like<T, half> asfloat16<T : __Integers>(T x) { return reinterpret<__Like<T, half>>(__Like<T, uint16_t>(x)); }
__Like<T, half> asfloat16<T : __Floats>(T x) { return __Like<T, half>(x); }
__Like<T, uint16_t> asuint16<T : __Integers>(T x) { return __Like<T, uint16_t>(x); }
__Like<T, uint16_t> asuint16<T : __Floats>(T x) { return reinterpret<__Like<T, uint16_t>>(__Like<T, half>(x)); }
__Like<T, int16_t> asint16<T : __Integers>(T x) { return __Like<T, int16_t>(x); }
__Like<T, int16_t> asint16<T : __Floats>(T x) { return __Like<T, int16_t>(asuint16(x)); }

[__op("and")] T and<T : __Bits>(T x, T y);
[__op("or")] T or<T : __Bits>(T x, T y);

__Like<T, uint> countbits<T : __Integers>(T x) { return __Like<T, uint>(__popcount(x)); }

// The position of the highest bit that differs from the sign, or all ones if there is none.
__Like<T, uint> firstbithigh<T : __Integers>(T x)
{
    let width = __leading_zeros(T(0));
    return __Like<T, uint>(width) - __Like<T, uint>(__leading_zeros(select(x < T(0), ~x, x))) - 1u;
}

__Like<T, uint> firstbitlow<T : __Integers>(T x)
{
    return select(x == T(0), __Like<T, uint>(~0u), countbits(~x & (x - T(1))));
}

T reversebits<T : __Integers>(T x)
{
    let width = __cast<int>(__leading_zeros(T(0)));
    // Swap halves, then quarters, and so on. Each mask keeps the lower block of every pair.
    var mask = ~T(0);
    for (int shift = 32; shift > 0; shift /= 2)
    {
        if (shift < width)
        {
            mask ^= mask << shift;
            x = (x & mask) << shift | (x >> shift & mask);
        }
    }
    return x;
}

// A signed field is extended by its sign.
T bitfieldExtract<T : __Integers>(T value, uint offset, uint count)
{
    let width = __leading_zeros(T(0));
    return count == 0 ? T(0) : value << (width - T(offset + count)) >> (width - T(count));
}

T bitfieldInsert<T : __Integers>(T base, T insert, uint offset, uint count)
{
    let mask = count == 0 ? T(0) : ~(T(-2) << (count - 1)) << offset;
    return (base & ~mask) | (insert << offset & mask);
}
