// The functions of GLSL that Slang lacks, or has with another meaning. glsl.py gives them their names.

no_diff T __glsl_sign<T : __Numbers>(T x) { return T(x > T(0)) - T(x < T(0)); }
T __glsl_mod<T : __Floats>(T x, T y) { return x - y * floor(x / y); }

// Unlike `lerp`, this gives exactly `y` at 1, however large `x` is.
T __glsl_mix<T : __Floats>(T x, T y, T a) { return x * (T(1) - a) + y * a; }
T __glsl_mix<T : __Values>(T x, T y, __Like<T, bool> a) { return select(a, y, x); }

float __glsl_dot<let N : int>(vector<int, N> x, vector<int, N> y)
{
    return dot(vector<float, N>(x), vector<float, N>(y));
}

__Like<T, bool> __glsl_equal<T : __Values>(T x, T y) { return x == y; }
__Like<T, bool> __glsl_notEqual<T : __Values>(T x, T y) { return x != y; }
__Like<T, bool> __glsl_lessThan<T : __Numbers>(T x, T y) { return x < y; }
__Like<T, bool> __glsl_lessThanEqual<T : __Numbers>(T x, T y) { return x <= y; }
__Like<T, bool> __glsl_greaterThan<T : __Numbers>(T x, T y) { return x > y; }
__Like<T, bool> __glsl_greaterThanEqual<T : __Numbers>(T x, T y) { return x >= y; }
vector<bool, N> __glsl_not<let N : int>(vector<bool, N> x) { return !x; }

T __glsl_matrixCompMult<T : __Floats>(T x, T y) { return x * y; }

// Here `m[i]` is a column.
matrix<T, C, R> __glsl_outerProduct<T : __BuiltinFloatingPointType, let R : int, let C : int>(
    vector<T, R> column, vector<T, C> row)
{
    matrix<T, C, R> m;
    for (int i = 0; i < C; i++)
        m[i] = column * row[i];
    return m;
}

matrix<T, 2, 2> __glsl_inverse<T : __BuiltinFloatingPointType>(matrix<T, 2, 2> m)
{
    return matrix<T, 2, 2>(m[1][1], -m[0][1], -m[1][0], m[0][0]) / determinant(m);
}

matrix<T, 3, 3> __glsl_inverse<T : __BuiltinFloatingPointType>(matrix<T, 3, 3> m)
{
    return transpose(matrix<T, 3, 3>(cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1]))) / determinant(m);
}

// The 2x2 minors of the first two columns are in `s` and `u`, and those of the last two in `t` and `v`.
matrix<T, 4, 4> __glsl_inverse<T : __BuiltinFloatingPointType>(matrix<T, 4, 4> m)
{
    let a = m[0].xyz, b = m[1].xyz, c = m[2].xyz, d = m[3].xyz;
    let s = cross(a, b), u = a * m[1].w - b * m[0].w;
    let t = cross(c, d), v = c * m[3].w - d * m[2].w;
    let cofactors = matrix<T, 4, 4>(
        cross(b, v) + t * m[1].w, -dot(b, t),
        cross(v, a) - t * m[0].w, dot(a, t),
        cross(d, u) + s * m[3].w, -dot(d, s),
        cross(u, c) - s * m[2].w, dot(c, s));
    return transpose(cofactors) / (dot(s, v) + dot(t, u));
}

__Like<T, int> __glsl_bitCount<T : __Integers>(T x) { return __Like<T, int>(countbits(x)); }
__Like<T, int> __glsl_findLSB<T : __Integers>(T x) { return __Like<T, int>(firstbitlow(x)); }
__Like<T, int> __glsl_findMSB<T : __Integers>(T x) { return __Like<T, int>(firstbithigh(x)); }

T __glsl_uaddCarry<T : __Integers>(T x, T y, out T carry)
{
    carry = T(x + y < x);
    return x + y;
}

T __glsl_usubBorrow<T : __Integers>(T x, T y, out T borrow)
{
    borrow = T(x < y);
    return x - y;
}

void __glsl_umulExtended<T : __Integers>(T x, T y, out T high, out T low)
{
    high = T(__Like<T, uint64_t>(x) * __Like<T, uint64_t>(y) >> 32);
    low = x * y;
}

void __glsl_imulExtended<T : __Integers>(T x, T y, out T high, out T low)
{
    high = T(__Like<T, int64_t>(x) * __Like<T, int64_t>(y) >> 32);
    low = x * y;
}

double __glsl_packDouble2x32(uint2 words) { return asdouble(words.x, words.y); }

uint2 __glsl_unpackDouble2x32(double x)
{
    uint2 words;
    asuint(x, words.x, words.y);
    return words;
}
