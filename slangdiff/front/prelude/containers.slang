// Optional values, buffers, and values seen as bytes.

// The checker knows the order of the fields. When there is no value, `value` is zero.
struct Optional<T>
{
    bool hasValue;
    T value;
    __init() {}
    __init(T held) { hasValue = true; value = held; }
}

extension<T : IDifferentiable> Optional<T> : IDifferentiable
{
    typealias Differential = Optional<T.Differential>;
    static Differential dzero() { return none; }
    static Differential dadd(Differential a, Differential b)
    {
        if (!a.hasValue)
            return b;
        if (!b.hasValue)
            return a;
        return T.dadd(a.value, b.value);
    }
}

struct Conditional<T, let hasValue : bool>
{
    T storage[int(hasValue)];
    __implicit_conversion(200) __init(T value) { set(value); }
    Optional<T> get()
    {
        if (hasValue)
            return storage[0];
        return none;
    }
    [mutating] void set(T value)
    {
        if (hasValue)
            storage[0] = value;
    }
}

extension<T : IDifferentiable, let hasValue : bool> Conditional<T, hasValue> : IDifferentiable
{
    typealias Differential = Conditional<T.Differential, hasValue>;
}

// For the last argument of `matrix`.
static const int kRowMajorMatrixLayout = 1;
static const int kColumnMajorMatrixLayout = 2;

// The layouts that agree with ours, for the second argument of a buffer's type.
struct DefaultDataLayout {}
struct ScalarDataLayout {}
struct CDataLayout {}

[__intrinsic("buffer_length")] uint __length<B>(B buffer);
[__intrinsic("buffer_stride")] uint __stride_of<B>(B buffer);

extension<T> StructuredBuffer<T> : IArray<T>
{
    T Load(int index) { return this[index]; }
    int getCount() { return int(__length(this)); }
    void GetDimensions(out uint count, out uint stride) { count = __length(this); stride = __stride_of(this); }
}

extension<T> RWStructuredBuffer<T> : IArray<T>, IRWArray<T>
{
    T Load(int index) { return this[index]; }
    int getCount() { return int(__length(this)); }
    void GetDimensions(out uint count, out uint stride) { count = __length(this); stride = __stride_of(this); }
}

[__intrinsic("reinterpret")] T reinterpret<T, U>(U value);
[__intrinsic("reinterpret")] T bit_cast<T, U>(U value);
[__intrinsic("dynamic_object")] T createDynamicObject<T, U>(uint id, U data);
T createDynamicObject<T>(uint id) { return createDynamicObject<T>(id, 0u); }

// The first scalar of a scalar, enum, vector or matrix, cast to T.
[__op("cast")] T __cast<T, U>(U value);
[__intrinsic("assume")] T __slang_noop_cast<T, U>(U value);
[__op("cast")] T __realCast<T : __BuiltinRealType, U : __BuiltinArithmeticType>(U value);
[__op("cast")] T __floatCast<T : __BuiltinFloatingPointType, U : __BuiltinArithmeticType>(U value);
[__op("cast")] T floatCast<T : __BuiltinFloatingPointType, U : __BuiltinFloatingPointType>(U value);
[__op("cast")] T __intCast<T : __BuiltinIntegerType, U : __BuiltinType>(U value);
[__op("cast")] T __int_cast<T : __BuiltinArithmeticType, U : __BuiltinIntegerType>(U value);
[__op("cast")] T __arithmetic_cast<T : __BuiltinArithmeticType, U : __BuiltinArithmeticType>(U value);

T[N] makeArrayFromElement<T, let N : int>(T element)
{
    T result[N];
    for (int i = 0; i < N; i++)
        result[i] = element;
    return result;
}

T NonUniformResourceIndex<T>(T index) { return index; }
T asDynamicUniform<T>(T value) { return value; }
T workgroupUniformLoad<T>(T value) { return value; }
void debugBreak() {}
void unmodified<T>(inout T value) {}
void unused<T>(T value) {}
