// Floats held in fewer bits. The first component of a vector takes the lowest ones.

float f16tof32(uint bits)
{
    let size = bits & 0x7fff;
    let rebased = (size << 13) + (size >= 0x7c00 ? 224u << 23 : 112u << 23);
    return asfloat((size < 0x400 ? asuint(size / 16777216.0) : rebased) | (bits & 0x8000) << 16);
}

// To the nearest, with ties to even.
uint f32tof16(float x)
{
    let size = asuint(x) & 0x7fffffff;
    var bits = min((size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13, 0x7c00u);
    if (size < 113u << 23)
        bits = uint(round(abs(x) * 16777216.0));
    return (size > 0x7f800000 ? 0x7e00u : bits) | (asuint(x) >> 16 & 0x8000);
}

vector<float, N> f16tof32<let N : int>(vector<uint, N> bits)
{
    vector<float, N> values;
    for (int i = 0; i < N; i++)
        values[i] = f16tof32(bits[i]);
    return values;
}

vector<uint, N> f32tof16<let N : int>(vector<float, N> values)
{
    vector<uint, N> bits;
    for (int i = 0; i < N; i++)
        bits[i] = f32tof16(values[i]);
    return bits;
}

__Like<T, float> f16tof32<T : __Floats>(T x) { return __Like<T, float>(x); }
__Like<T, half> f32tof16_<T : __Floats>(T x) { return __Like<T, half>(x); }

// The floats with so many bits of exponent and of fraction. That with a 4-bit exponent has no infinity, and saturates.
uint __to_minifloat(float x, uint exponent, uint fraction)
{
    let size = asuint(x) & 0x7fffffff, dropped = 23 - fraction, rebase = 128 - (1u << (exponent - 1));
    let nan = (1u << (exponent + fraction)) - 1;
    var bits = (size - (rebase << 23) + (1u << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped;
    if (rebase > 0 && size < (rebase + 1) << 23)
        bits = uint(round(abs(x) * asfloat((253 - rebase + fraction) << 23)));
    bits = size > 0x7f800000 ? nan : min(bits, exponent == 4 ? nan - 1 : nan >> fraction << fraction);
    return bits | asuint(x) >> 31 << (exponent + fraction);
}

float __from_minifloat(uint bits, uint exponent, uint fraction)
{
    let nan = (1u << (exponent + fraction)) - 1, size = bits & nan, rebase = 128 - (1u << (exponent - 1));
    var wide = (size << (23 - fraction)) + (rebase << 23);
    if (rebase > 0 && size >> fraction == 0)
        wide = asuint(size * asfloat((rebase + 1 - fraction) << 23));
    if (size >= (exponent == 4 ? nan : nan >> fraction << fraction))
        wide |= 0x7f800000;
    return asfloat(wide | bits >> (exponent + fraction) << 31);
}

uint __packed<let N : int>(vector<int, N> fields)
{
    uint bits = 0;
    for (int i = 0; i < N; i++)
        bits = bitfieldInsert(bits, uint(fields[i]), i * (32 / N), 32 / N);
    return bits;
}

vector<T, N> __unpacked<let N : int, T : __BuiltinIntegerType>(T bits)
{
    vector<T, N> fields;
    for (int i = 0; i < N; i++)
        fields[i] = bitfieldExtract(bits, i * (32 / N), 32 / N);
    return fields;
}

uint packHalf2x16(float2 x) { return __packed(int2(f32tof16(x))); }
uint packUnorm2x16(float2 x) { return __packed(int2(round(saturate(x) * 65535.0))); }
uint packUnorm4x8(float4 x) { return __packed(int4(round(saturate(x) * 255.0))); }
uint packSnorm2x16(float2 x) { return __packed(int2(round(clamp(x, -1.0, 1.0) * 32767.0))); }
uint packSnorm4x8(float4 x) { return __packed(int4(round(clamp(x, -1.0, 1.0) * 127.0))); }

float2 unpackHalf2x16ToFloat(uint bits) { return f16tof32(__unpacked<2>(bits)); }
float2 unpackUnorm2x16ToFloat(uint bits) { return float2(__unpacked<2>(bits)) / 65535.0; }
float4 unpackUnorm4x8ToFloat(uint bits) { return float4(__unpacked<4>(bits)) / 255.0; }
float2 unpackSnorm2x16ToFloat(uint bits) { return max(float2(__unpacked<2>(int(bits))) / 32767.0, -1.0); }
float4 unpackSnorm4x8ToFloat(uint bits) { return max(float4(__unpacked<4>(int(bits))) / 127.0, -1.0); }

half2 unpackHalf2x16ToHalf(uint bits) { return half2(unpackHalf2x16ToFloat(bits)); }
half2 unpackUnorm2x16ToHalf(uint bits) { return half2(unpackUnorm2x16ToFloat(bits)); }
half4 unpackUnorm4x8ToHalf(uint bits) { return half4(unpackUnorm4x8ToFloat(bits)); }
half2 unpackSnorm2x16ToHalf(uint bits) { return half2(unpackSnorm2x16ToFloat(bits)); }
half4 unpackSnorm4x8ToHalf(uint bits) { return half4(unpackSnorm4x8ToFloat(bits)); }

float dot2add(half2 x, half2 y, float sum) { return dot(float2(x), float2(y)) + sum; }
uint dot4add_u8packed(uint x, uint y, uint sum) { return dot(__unpacked<4>(x), __unpacked<4>(y)) + sum; }
int dot4add_i8packed(uint x, uint y, int sum) { return dot(__unpacked<4>(int(x)), __unpacked<4>(int(y))) + sum; }
