// The built-in interfaces, and how the built-in types conform to them.

// Markers. Only built-in types conform, by a table in the checker. Those that Slang lacks also take in vectors and
// matrices, so that one declaration of a function serves every shape.
interface __BuiltinType {}
interface __BuiltinArithmeticType {}
interface __BuiltinSignedArithmeticType {}
interface __BuiltinIntegerType {}
interface __BuiltinSignedIntegerType {}
interface __BuiltinLogicalType {}
interface __BuiltinRealType {}
interface __BuiltinFloatingPointType {}
interface __EnumType {}
interface __Values {}
interface __Numbers {}
interface __Integers {}
interface __Bits {}
interface __Floats {}

interface IDefaultInitializable
{
    __init();
}

interface IComparable
{
    bool equals(This other);
    bool lessThan(This other);
    bool lessThanOrEquals(This other);
}

interface IRangedValue
{
    static const This maxValue;
    static const This minValue;
}

interface IArithmetic : IComparable
{
    __init(int value);
    This add(This other);
    This sub(This other);
    This mul(This other);
    This div(This other);
    This mod(This other);
    This neg();
}

interface ILogical : IComparable
{
    __init(int value);
    This shl(int count);
    This shr(int count);
    This bitAnd(This other);
    This bitOr(This other);
    This bitXor(This other);
    This bitNot();
    This and(This other);
    This or(This other);
    This not();
}

interface IInteger : IArithmetic, ILogical
{
    __init(int64_t value);
    int toInt();
    int64_t toInt64();
    uint toUInt();
    uint64_t toUInt64();
}

interface IDifferentiableArithmetic : IArithmetic, IDifferentiable
{
    [Differentiable] This add(This other);
    [Differentiable] This sub(This other);
    [Differentiable] This mul(This other);
    [Differentiable] This div(This other);
    [Differentiable] This neg();
}

interface IFloat : IDifferentiableArithmetic
{
    [Differentiable] __init(float value);
    [Differentiable] float toFloat();
    [Differentiable] This mod(This other);
    [Differentiable] This scale<S : __BuiltinFloatingPointType>(S factor);
}

interface IArray<T>
{
    int getCount();
    __subscript(int index) -> T { get; }
}

interface IRWArray<T> : IArray<T>
{
    __subscript(int index) -> T { get; set; }
}

// Vectors and matrices are equal if all their scalars are, and are ordered by their first.
extension<T : __BuiltinType> T : IComparable
{
    bool equals(This other) { return this == other; }
    bool lessThan(This other) { return this < other; }
    bool lessThanOrEquals(This other) { return this <= other; }
}

extension<T : __BuiltinType, let N : int> vector<T, N> : IComparable
{
    bool equals(This other) { return all(this == other); }
    bool lessThan(This other) { return this[0] < other[0]; }
    bool lessThanOrEquals(This other) { return this[0] <= other[0]; }
}

extension<T : __BuiltinType, let R : int, let C : int> matrix<T, R, C> : IComparable
{
    bool equals(This other) { return all(this == other); }
    bool lessThan(This other) { return this[0][0] < other[0][0]; }
    bool lessThanOrEquals(This other) { return this[0][0] <= other[0][0]; }
}

[__op("cast")] int64_t __tag<T>(T value);

extension<T : __EnumType> T : IComparable, ILogical
{
    __init(int value) { return __cast<T>(value); }
    bool equals(This other) { return __tag(this) == __tag(other); }
    bool lessThan(This other) { return __tag(this) < __tag(other); }
    bool lessThanOrEquals(This other) { return __tag(this) <= __tag(other); }
    This shl(int count) { return __cast<T>(__tag(this) << count); }
    This shr(int count) { return __cast<T>(__tag(this) >> count); }
    This bitAnd(This other) { return __cast<T>(__tag(this) & __tag(other)); }
    This bitOr(This other) { return __cast<T>(__tag(this) | __tag(other)); }
    This bitXor(This other) { return __cast<T>(__tag(this) ^ __tag(other)); }
    This bitNot() { return __cast<T>(~__tag(this)); }
    This and(This other) { return __cast<T>(__tag(this) && __tag(other)); }
    This or(This other) { return __cast<T>(__tag(this) || __tag(other)); }
    This not() { return __cast<T>(!__tag(this)); }
}

extension<T : __Values> T : IDefaultInitializable {}

extension<T : __Numbers> T : IArithmetic
{
    This add(This other) { return this + other; }
    This sub(This other) { return this - other; }
    This mul(This other) { return this * other; }
    This div(This other) { return this / other; }
    This mod(This other) { return this % other; }
    This neg() { return -this; }
}

extension<T : __Integers> T : ILogical
{
    This shl(int count) { return this << count; }
    This shr(int count) { return this >> count; }
    This bitAnd(This other) { return this & other; }
    This bitOr(This other) { return this | other; }
    This bitXor(This other) { return this ^ other; }
    This bitNot() { return ~this; }
    This and(This other) { return T(this && other); }
    This or(This other) { return T(this || other); }
    This not() { return T(!this); }
}

extension<T : __BuiltinIntegerType> T : IInteger
{
    int toInt() { return int(this); }
    int64_t toInt64() { return int64_t(this); }
    uint toUInt() { return uint(this); }
    uint64_t toUInt64() { return uint64_t(this); }
}

extension<T : __Floats> T : IFloat, IDifferentiableArithmetic
{
    float toFloat() { return __cast<float>(this); }
    This scale<S : __BuiltinFloatingPointType>(S factor) { return this * T(factor); }
}

extension<T : __BuiltinFloatingPointType> T
{
    static This getPi() { return T(3.14159265358979323846lf); }
}

// The largest `float` serves the integers too, since a cast saturates.
extension<T : __BuiltinArithmeticType> T : IRangedValue
{
    static const This maxValue =
        T(0.5) == T(0) || sizeof(T) == 4 ? T(3.4028234663852886e38lf)
        : sizeof(T) == 2 ? T(65504) : T(1.7976931348623157e308lf);
    static const This minValue = T(0.5) != T(0) ? -maxValue : T(-3.4028234663852886e38lf);
}

extension<T, let N : int> T[N] : IArray<T>, IRWArray<T>
{
    int getCount() { return N; }
}

extension<T, let N : int> vector<T, N> : IArray<T>, IRWArray<T>
{
    typealias Element = T;
    static const int elementCount = N;
    int getCount() { return N; }
}

extension<T, let R : int, let C : int> matrix<T, R, C> : IArray<vector<T, C>>, IRWArray<vector<T, C>>
{
    int getCount() { return R; }
}
