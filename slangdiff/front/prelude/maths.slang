// Functions that work element by element. Each takes scalars, vectors and matrices alike.
//
// `[__op]` names a primitive of the IR. The rest differentiate as the user's code does. A `no_diff` result says that
// the derivative is zero, so that no derivative counts as lost in computing an argument.

[__op("abs")] T abs<T : __Numbers>(T x);
[__op("min")] T min<T : __Numbers>(T x, T y);
[__op("max")] T max<T : __Numbers>(T x, T y);
[__op("clamp")] T clamp<T : __Numbers>(T x, T low, T high);
[__op("min")] T fmin<T : __Floats>(T x, T y);
[__op("max")] T fmax<T : __Floats>(T x, T y);
[__op("abs")] T fabs<T : __Floats>(T x);
[__op("rem")] T fmod<T : __Floats>(T x, T y);
[__op("fma")] T fma<T : __Floats>(T x, T y, T z);
[__op("sqrt")] T sqrt<T : __Floats>(T x);
[__op("rsqrt")] T rsqrt<T : __Floats>(T x);
[__op("pow")] T pow<T : __Floats>(T x, T y);
[__op("pow")] T powr<T : __Floats>(T x, T y);
[__op("exp")] T exp<T : __Floats>(T x);
[__op("exp2")] T exp2<T : __Floats>(T x);
[__op("log")] T log<T : __Floats>(T x);
[__op("log2")] T log2<T : __Floats>(T x);
[__op("sin")] T sin<T : __Floats>(T x);
[__op("cos")] T cos<T : __Floats>(T x);
[__op("tan")] T tan<T : __Floats>(T x);
[__op("asin")] T asin<T : __Floats>(T x);
[__op("acos")] T acos<T : __Floats>(T x);
[__op("atan")] T atan<T : __Floats>(T x);
[__op("atan2")] T atan2<T : __Floats>(T y, T x);
[__op("sinh")] T sinh<T : __Floats>(T x);
[__op("cosh")] T cosh<T : __Floats>(T x);
[__op("tanh")] T tanh<T : __Floats>(T x);
[__op("asinh")] T asinh<T : __Floats>(T x);
[__op("acosh")] T acosh<T : __Floats>(T x);
[__op("atanh")] T atanh<T : __Floats>(T x);
[__op("floor")] T floor<T : __Floats>(T x);
[__op("ceil")] T ceil<T : __Floats>(T x);
[__op("trunc")] T trunc<T : __Floats>(T x);
[__op("round")] T round<T : __Floats>(T x);
[__op("round")] T rint<T : __Floats>(T x);

// On a type that is only known to be ordered, a tie gives the derivative to one operand.
T min<T : IComparable>(T x, T y) { return y < x ? y : x; }
T max<T : IComparable>(T x, T y) { return x < y ? y : x; }

[__op("select")] T select<T : __Values>(__Like<T, bool> condition, T ifTrue, T ifFalse);
T select<T>(bool condition, T ifTrue, T ifFalse) { return condition ? ifTrue : ifFalse; }
[__op("select")]
vector<T, N> select<T : __BuiltinType, let N : int>(
    vector<bool, N> condition, vector<T, N> ifTrue, vector<T, N> ifFalse);
[__op("select")]
matrix<T, R, C> select<T : __BuiltinType, let R : int, let C : int>(
    matrix<bool, R, C> condition, matrix<T, R, C> ifTrue, matrix<T, R, C> ifFalse);

T min3<T : __Numbers>(T x, T y, T z) { return min(x, min(y, z)); }
T max3<T : __Numbers>(T x, T y, T z) { return max(x, max(y, z)); }
T median3<T : __Numbers>(T x, T y, T z) { return max(min(x, y), min(max(x, y), z)); }
T fmin3<T : __Floats>(T x, T y, T z) { return min3(x, y, z); }
T fmax3<T : __Floats>(T x, T y, T z) { return max3(x, y, z); }
T fmedian3<T : __Floats>(T x, T y, T z) { return median3(x, y, z); }
T divide<T : __Floats>(T x, T y) { return x / y; }
T mad<T : __Numbers>(T x, T y, T z) { return x * y + z; }
T rcp<T : __Floats>(T x) { return T(1) / x; }
T saturate<T : __Floats>(T x) { return clamp(x, T(0), T(1)); }
T frac<T : __Floats>(T x) { return x - floor(x); }
T fract<T : __Floats>(T x) { return x - floor(x); }
T fdim<T : __Floats>(T x, T y) { return max(x - y, T(0)); }
T lerp<T : __Floats>(T x, T y, T t) { return x + (y - x) * t; }
T radians<T : __Floats>(T x) { return x * T(0.017453292519943295lf); }
T degrees<T : __Floats>(T x) { return x * T(57.29577951308232lf); }
T log10<T : __Floats>(T x) { return log(x) * T(0.4342944819032518lf); }
T exp10<T : __Floats>(T x) { return pow(T(10), x); }
T sinpi<T : __Floats>(T x) { return sin((x - T(2) * round(x * T(0.5))) * T(3.14159265358979323846lf)); }
T cospi<T : __Floats>(T x) { return cos((x - T(2) * round(x * T(0.5))) * T(3.14159265358979323846lf)); }
T tanpi<T : __Floats>(T x) { return tan((x - round(x)) * T(3.14159265358979323846lf)); }

// Near zero, these identities keep the digits that adding or subtracting 1 would lose.
T __log1p<T : __Floats>(T x) { return select(abs(x) < T(0.5), T(2) * atanh(x / (T(2) + x)), log(T(1) + x)); }
T __expm1<T : __Floats>(T x) { return select(abs(x) < T(1), T(2) * sinh(x / T(2)) * exp(x / T(2)), exp(x) - T(1)); }

no_diff T step<T : __Floats>(T edge, T x) { return select(x < edge, T(0), T(1)); }
__Like<T, int> sign<T : __Numbers>(T x) { return __Like<T, int>(x > T(0)) - __Like<T, int>(x < T(0)); }

T smoothstep<T : __Floats>(T low, T high, T x)
{
    let t = saturate((x - low) / (high - low));
    return t * t * (T(3) - T(2) * t);
}

void sincos<T : __Floats>(T x, out T sine, out T cosine)
{
    sine = sin(x);
    cosine = cos(x);
}

T modf<T : __Floats>(T x, out T whole)
{
    whole = trunc(x);
    return x - whole;
}

// The slope is zero where either operand is, as in Slang. The reciprocal tells -0 from +0.
T copysign<T : __Floats>(T x, T y)
{
    let size = select(y == T(0), detach(abs(x)), abs(x));
    return select(y < T(0) || T(1) / detach(y) < T(0), -size, size);
}

// Scaling in two halves reaches results whose factor alone would overflow.
T ldexp<T : __Floats>(T x, T exponent)
{
    let part = trunc(exponent * T(0.5));
    return x * exp2(part) * exp2(exponent - part);
}

T frexp<T : __Floats>(T x, out __Like<T, int> exponent)
{
    let size = detach(abs(x));
    let isOrdinary = isfinite(size) && size > T(0);
    var power = select(isOrdinary, floor(log2(size)) + T(1), T(0));
    // Next to a power of two the logarithm may round to the wrong side.
    let guess = ldexp(size, -power);
    power += select(isOrdinary, T(guess >= T(1)) - T(guess < T(0.5)), T(0));
    exponent = __Like<T, int>(power);
    return ldexp(x, -power);
}

__Like<T, bool> isnan<T : __Floats>(T x) { return x != x; }
__Like<T, bool> isinf<T : __Floats>(T x) { return abs(x) == T(1.#INF); }
__Like<T, bool> isfinite<T : __Floats>(T x) { return abs(x) < T(1.#INF); }
