// Cooperative vectors. Each thread does its own products, as plain nests of loops, and the "optimal" layouts are dense
// rows. The functions that work component by component are in `families.py`. One that [__stores] puts
// its other arguments in its buffer.

enum CoopVecMatrixLayout { RowMajor, ColumnMajor, InferencingOptimal, TrainingOptimal }

enum CoopVecComponentType
{
    FloatE4M3, FloatE5M2, Float16, Float32, Float64,
    SignedInt8, SignedInt16, SignedInt32, SignedInt64, SignedInt8Packed,
    UnsignedInt8, UnsignedInt16, UnsignedInt32, UnsignedInt64, UnsignedInt8Packed
}

interface ICoopElement {}
extension<T : __BuiltinArithmeticType> T : ICoopElement {}

typealias int8_t4_packed = uint;
typealias uint8_t4_packed = uint;

// Memory as an array of `R` that starts `offset` bytes in, whatever type it was declared with.
interface __IReadable
{
    R __read<R>(uint offset, int index);
}

interface __IWritable : __IReadable
{
    void __write<R>(uint offset, int index, R value);
    void __add<R : __BuiltinArithmeticType>(uint offset, int index, R value);
}

R __read_as<R, E, B>(B memory, uint offset, int index) where B : IArray<E>
{
    if (R is E)
        return __slang_noop_cast<R>(memory[int(offset / sizeof(E)) + index]);
    let address = offset + index * sizeof(R);
    E whole[(sizeof(R) + sizeof(E) - 1) / sizeof(E)];
    for (int i = 0; i < (sizeof(R) + sizeof(E) - 1) / sizeof(E); i++)
        whole[i] = memory[address / sizeof(E) + i];
    return reinterpret<R[(sizeof(E) + sizeof(R) - 1) / sizeof(R)]>(whole)[address % sizeof(E) / sizeof(R)];
}

extension<E> Ptr<E, Access.Read> : __IReadable
{
    R __read<R>(uint offset, int index) { return ((R*)((uint8_t*)this + offset))[index]; }
}

extension<E> Ptr<E> : __IReadable, __IWritable
{
    R __read<R>(uint offset, int index) { return ((R*)((uint8_t*)this + offset))[index]; }
    void __write<R>(uint offset, int index, R value) { ((R*)((uint8_t*)this + offset))[index] = value; }
    void __add<R : __BuiltinArithmeticType>(uint offset, int index, R value)
    {
        __atomic_add(((R*)((uint8_t*)this + offset))[index], value);
    }
}

extension<E> StructuredBuffer<E> : __IReadable
{
    R __read<R>(uint offset, int index) { return __read_as<R, E>(this, offset, index); }
}

extension<E> RWStructuredBuffer<E> : __IReadable, __IWritable
{
    R __read<R>(uint offset, int index) { return __read_as<R, E>(this, offset, index); }

    void __write<R>(uint offset, int index, R value)
    {
        if (sizeof(R) < sizeof(E))
            return __update(offset + index * sizeof(R), value, false);
        let parts = reinterpret<E[(sizeof(R) + sizeof(E) - 1) / sizeof(E)]>(value);
        for (int i = 0; i < (sizeof(R) + sizeof(E) - 1) / sizeof(E); i++)
            this[(offset + index * sizeof(R)) / sizeof(E) + i] = parts[i];
    }

    void __add<R : __BuiltinArithmeticType>(uint offset, int index, R value)
    {
        if (R is E)
            __atomic_add(this[int(offset / sizeof(E)) + index], __slang_noop_cast<E>(value));
        else
            __update(offset + index * sizeof(R), value, true);
    }

    // Part of an element, whose other parts other threads may be changing.
    void __update<R>(uint address, R value, constexpr bool adds)
    {
        static_assert(sizeof(E) == 4 && sizeof(R) <= 4, "declare this buffer with the type of the vector's components");
        uint expected, found = 0;
        do
        {
            expected = found;
            var parts = reinterpret<R[(3 + sizeof(R)) / sizeof(R)]>(expected);
            let part = address % 4 / sizeof(R);
            parts[part] = adds ? __plus(parts[part], value) : value;
            found = reinterpret<uint>(
                __atomic_compare_exchange(this[address / 4], reinterpret<E>(expected), reinterpret<E>(parts)));
        } while (found != expected);
    }
}

[__op("add")] T __plus<T>(T x, T y);

// A component that is stored as `type`.
T __component<T : __BuiltinArithmeticType, B : __IReadable>(
    B memory, uint offset, int index, constexpr CoopVecComponentType type)
{
    switch (type)
    {
    case CoopVecComponentType.Float16: return T(memory.__read<half>(offset, index));
    case CoopVecComponentType.Float32: return T(memory.__read<float>(offset, index));
    case CoopVecComponentType.Float64: return T(memory.__read<double>(offset, index));
    case CoopVecComponentType.SignedInt8:
    case CoopVecComponentType.SignedInt8Packed: return T(memory.__read<int8_t>(offset, index));
    case CoopVecComponentType.SignedInt16: return T(memory.__read<int16_t>(offset, index));
    case CoopVecComponentType.SignedInt32: return T(memory.__read<int>(offset, index));
    case CoopVecComponentType.SignedInt64: return T(memory.__read<int64_t>(offset, index));
    case CoopVecComponentType.UnsignedInt8:
    case CoopVecComponentType.UnsignedInt8Packed: return T(memory.__read<uint8_t>(offset, index));
    case CoopVecComponentType.UnsignedInt16: return T(memory.__read<uint16_t>(offset, index));
    case CoopVecComponentType.UnsignedInt32: return T(memory.__read<uint>(offset, index));
    case CoopVecComponentType.UnsignedInt64: return T(memory.__read<uint64_t>(offset, index));
    default: return __eight_bit_float();
    }
}

int __component_size(constexpr CoopVecComponentType type)
{
    switch (type)
    {
    case CoopVecComponentType.Float16:
    case CoopVecComponentType.SignedInt16:
    case CoopVecComponentType.UnsignedInt16: return 2;
    case CoopVecComponentType.Float32:
    case CoopVecComponentType.SignedInt32:
    case CoopVecComponentType.UnsignedInt32: return 4;
    case CoopVecComponentType.Float64:
    case CoopVecComponentType.SignedInt64:
    case CoopVecComponentType.UnsignedInt64: return 8;
    default: return 1;
    }
}

// Component `index` of the vector that a product is given, once it has been converted to `type` or unpacked from it.
T __operand<T : __BuiltinArithmeticType, U : __BuiltinArithmeticType, let N : int>(
    vector<U, N> input, int index, constexpr CoopVecComponentType type)
{
    switch (type)
    {
    case CoopVecComponentType.SignedInt8Packed: return T(int8_t(uint(input[index / 4]) >> index % 4 * 8));
    case CoopVecComponentType.UnsignedInt8Packed: return T(uint8_t(uint(input[index / 4]) >> index % 4 * 8));
    case CoopVecComponentType.SignedInt8: return T(clamp(round(float(input[index])), -128, 127));
    case CoopVecComponentType.UnsignedInt8: return T(clamp(round(float(input[index])), 0, 255));
    case CoopVecComponentType.Float16: return T(half(input[index]));
    case CoopVecComponentType.FloatE4M3:
    case CoopVecComponentType.FloatE5M2: return __eight_bit_float();
    default: return T(input[index]);
    }
}

// How far apart, in components, the rows and the columns of a matrix are.
int2 __matrix_steps(
    int2 size, constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride,
    constexpr CoopVecComponentType type)
{
    let isByRow = (layout != CoopVecMatrixLayout.ColumnMajor) != transpose;
    let isDense = layout == CoopVecMatrixLayout.InferencingOptimal || layout == CoopVecMatrixLayout.TrainingOptimal;
    let step = isDense ? (isByRow ? size.y : size.x) : int(stride) / __component_size(type);
    return isByRow ? int2(step, 1) : int2(1, step);
}

[__as_its_field]
struct CoopVec<T : __BuiltinArithmeticType, let N : int> : IArray<T>, IRWArray<T>, IArithmetic
{
    vector<T, N> __all;

    __init() {}
    __implicit_conversion(200) __init(T value) { __all = value; }
    __init(int value) { __all = T(value); }
    __init<U : __BuiltinArithmeticType>(CoopVec<U, N> other) { __all = vector<T, N>(other.__all); }
    __init<U : __BuiltinArithmeticType, each V : __BuiltinArithmeticType>(U first, expand each V rest)
    {
        static_assert(countof(V) == 0 || countof(V) == N - 1, "a `CoopVec` takes one value, or one for each component");
        int i = 1;
        __all = T(first);
        expand __all[i++] = T(each rest);
    }

    int getCount() { return N; }
    __subscript(int index) -> T
    {
        get { return __all[index]; }
        set { __all[index] = newValue; }
    }
    [mutating] void fill(T value) { __all = value; }
    [mutating] void copyFrom<U : __BuiltinArithmeticType>(CoopVec<U, N> other) { __all = vector<T, N>(other.__all); }

    This add(This other) { return __cooperative(__all + other.__all); }
    This sub(This other) { return __cooperative(__all - other.__all); }
    This mul(This other) { return __cooperative(__all * other.__all); }
    This div(This other) { return __cooperative(__all / other.__all); }
    This mod(This other) { return __cooperative(__all % other.__all); }
    This neg() { return __cooperative(-__all); }

    // Two are ordered by the first components that differ.
    bool equals(This other) { return all(__all == other.__all); }
    bool lessThanOrEquals(This other) { return !other.lessThan(this); }
    bool lessThan(This other)
    {
        for (int i = 0; i < N; i++)
            if (__all[i] != other.__all[i])
                return __all[i] < other.__all[i];
        return false;
    }

    static This load<B : __IReadable>(B memory, int offset = 0)
    {
        vector<T, N> result;
        for (int i = 0; i < N; i++)
            result[i] = memory.__read<T>(offset, i);
        return __cooperative(result);
    }
    static This load<let M : int>(T data[M], int offset = 0) { return loadAny(data, offset); }
    static This loadAny<E, let M : int>(E data[M], int offset = 0)
    {
        vector<T, N> result;
        for (int i = 0; i < N; i++)
            result[i] = __read_as<T, E>(data, offset, i);
        return __cooperative(result);
    }

    [__opaque] [__stores] void store<B : __IWritable>(B memory, int offset = 0)
    {
        for (int i = 0; i < N; i++)
            memory.__write(offset, i, __all[i]);
    }
    [__opaque] [__stores] void storeCoherent(T* memory, int offset = 0, MemoryScope scope = MemoryScope.Device)
    {
        store(memory, offset);
    }
    // These write to the array itself, and leave the rest of it to other threads.
    [__intrinsic("store_into")] void store<let M : int>(inout T data[M], int offset = 0);
    [__intrinsic("store_into")] void storeAny<E, let M : int>(inout E data[M], int offset = 0);

    [mutating] void matMulAccum<U : __BuiltinArithmeticType, let K : int, B : __IReadable>(
        CoopVec<U, K> input, constexpr CoopVecComponentType inputType,
        B matrix, int matrixOffset, constexpr CoopVecComponentType matrixType,
        constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride)
    {
        this += coopVecMatMul<T, N>(input, inputType, matrix, matrixOffset, matrixType, layout, transpose, stride);
    }
    [mutating] void matMulAccumPacked<U : __BuiltinArithmeticType, let K : int, B : __IReadable>(
        CoopVec<U, K> input, constexpr CoopVecComponentType inputType, constexpr int count,
        B matrix, int matrixOffset, constexpr CoopVecComponentType matrixType,
        constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride)
    {
        this += coopVecMatMulPacked<T, N>(
            input, inputType, count, matrix, matrixOffset, matrixType, layout, transpose, stride);
    }
    [mutating] void matMulAddAccum<U : __BuiltinArithmeticType, let K : int, B : __IReadable, C : __IReadable>(
        CoopVec<U, K> input, constexpr CoopVecComponentType inputType,
        B matrix, int matrixOffset, constexpr CoopVecComponentType matrixType,
        C bias, int biasOffset, constexpr CoopVecComponentType biasType,
        constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride)
    {
        this += coopVecMatMulAdd<T, N>(
            input, inputType, matrix, matrixOffset, matrixType, bias, biasOffset, biasType, layout, transpose, stride);
    }
    [mutating] void matMulAddAccumPacked<U : __BuiltinArithmeticType, let K : int, B : __IReadable, C : __IReadable>(
        CoopVec<U, K> input, constexpr CoopVecComponentType inputType, constexpr int count,
        B matrix, int matrixOffset, constexpr CoopVecComponentType matrixType,
        C bias, int biasOffset, constexpr CoopVecComponentType biasType,
        constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride)
    {
        this += coopVecMatMulAddPacked<T, N>(
            input, inputType, count, matrix, matrixOffset, matrixType, bias, biasOffset, biasType, layout, transpose,
            stride);
    }
}

extension<T : __BuiltinFloatingPointType, let N : int> CoopVec<T, N> : IDifferentiable
{
    typealias Differential = CoopVec<T, N>;
    static Differential dzero() { return {}; }
    static Differential dadd(Differential a, Differential b) { return a + b; }
}

// It has the leaves of its components, so nothing is copied.
[__intrinsic("wrap")] CoopVec<T, N> __cooperative<T : __BuiltinArithmeticType, let N : int>(vector<T, N> components);

CoopVec<T, N> coopVecLoad<let N : int, T : __BuiltinArithmeticType>(StructuredBuffer<T> buffer, int offset = 0)
{
    return CoopVec<T, N>.load(buffer, offset);
}
CoopVec<T, N> coopVecLoad<let N : int, T : __BuiltinArithmeticType>(RWStructuredBuffer<T> buffer, int offset = 0)
{
    return CoopVec<T, N>.load(buffer, offset);
}
CoopVec<T, N> coopVecLoad<let N : int, T : __BuiltinArithmeticType, B : __IReadable>(B memory, int offset = 0)
{
    return CoopVec<T, N>.load(memory, offset);
}
CoopVec<T, N> coopVecLoadGroupshared<let N : int, T : __BuiltinArithmeticType, let M : int>(T data[M], int offset = 0)
{
    return CoopVec<T, N>.loadAny(data, offset);
}

struct __NoBias : __IReadable
{
    R __read<R>(uint offset, int index) { return reinterpret<R>(uint2(0)); }
}

CoopVec<T, M> coopVecMatMulAddPacked<
    T : __BuiltinArithmeticType, let M : int, let K : int, U : __BuiltinArithmeticType,
    B : __IReadable, C : __IReadable>(
    CoopVec<U, K> input, constexpr CoopVecComponentType inputType, constexpr int count,
    B matrix, int matrixOffset, constexpr CoopVecComponentType matrixType,
    C bias, int biasOffset, constexpr CoopVecComponentType biasType,
    constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride)
{
    let steps = __matrix_steps(int2(M, count), layout, transpose, stride, matrixType);
    vector<T, M> result;
    for (int i = 0; i < M; i++)
    {
        var sum = __component<T>(bias, biasOffset, i, biasType);
        for (int j = 0; j < count; j++)
        {
            let weight = __component<T>(matrix, matrixOffset, i * steps.x + j * steps.y, matrixType);
            sum += weight * __operand<T>(input.__all, j, inputType);
        }
        result[i] = sum;
    }
    return __cooperative(result);
}

CoopVec<T, M> coopVecMatMulAdd<
    T : __BuiltinArithmeticType, let M : int, let K : int, U : __BuiltinArithmeticType,
    B : __IReadable, C : __IReadable>(
    CoopVec<U, K> input, constexpr CoopVecComponentType inputType,
    B matrix, int matrixOffset, constexpr CoopVecComponentType matrixType,
    C bias, int biasOffset, constexpr CoopVecComponentType biasType,
    constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride)
{
    return coopVecMatMulAddPacked<T, M>(
        input, inputType, K, matrix, matrixOffset, matrixType, bias, biasOffset, biasType, layout, transpose, stride);
}

CoopVec<T, M> coopVecMatMulPacked<
    T : __BuiltinArithmeticType, let M : int, let K : int, U : __BuiltinArithmeticType, B : __IReadable>(
    CoopVec<U, K> input, constexpr CoopVecComponentType inputType, constexpr int count,
    B matrix, int matrixOffset, constexpr CoopVecComponentType matrixType,
    constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride)
{
    return coopVecMatMulAddPacked<T, M>(
        input, inputType, count, matrix, matrixOffset, matrixType, __NoBias(), 0, CoopVecComponentType.SignedInt32,
        layout, transpose, stride);
}

CoopVec<T, M> coopVecMatMul<
    T : __BuiltinArithmeticType, let M : int, let K : int, U : __BuiltinArithmeticType, B : __IReadable>(
    CoopVec<U, K> input, constexpr CoopVecComponentType inputType,
    B matrix, int matrixOffset, constexpr CoopVecComponentType matrixType,
    constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride)
{
    return coopVecMatMulPacked<T, M>(input, inputType, K, matrix, matrixOffset, matrixType, layout, transpose, stride);
}

[__opaque] [__stores]
void coopVecOuterProductAccumulate<T : __BuiltinArithmeticType, let M : int, let N : int, B : __IWritable>(
    CoopVec<T, M> a, CoopVec<T, N> b, B matrix, int offset, uint stride,
    constexpr CoopVecMatrixLayout layout, constexpr CoopVecComponentType type)
{
    let steps = __matrix_steps(int2(M, N), layout, false, stride, type);
    for (int i = 0; i < M; i++)
        for (int j = 0; j < N; j++)
        {
            let index = i * steps.x + j * steps.y;
            if (type == CoopVecComponentType.Float16)
                matrix.__add(offset, index, half(a.__all[i] * b.__all[j]));
            else if (type == CoopVecComponentType.Float32)
                matrix.__add(offset, index, float(a.__all[i]) * float(b.__all[j]));
            else
                __other_accumulator();
        }
}

[__opaque] [__stores]
void coopVecReduceSumAccumulate<T : __BuiltinArithmeticType, let N : int, B : __IWritable>(
    CoopVec<T, N> terms, B sums, int offset = 0)
{
    for (int i = 0; i < N; i++)
        sums.__add(offset, i, terms.__all[i]);
}

// The forms for pointers, which need no offsets.
CoopVec<T, N> coopVecLoadCoherent<let N : int, T : __BuiltinArithmeticType>(
    Ptr<T, Access.Read> memory, int offset = 0, MemoryScope scope = MemoryScope.Device)
{
    return CoopVec<T, N>.load(memory, offset);
}

CoopVec<T, M> coopVecMatMulAdd<T : __BuiltinArithmeticType, let M : int, let K : int, U : __BuiltinArithmeticType>(
    CoopVec<U, K> input, constexpr CoopVecComponentType inputType,
    Ptr<void, Access.Read> matrix, constexpr CoopVecComponentType matrixType,
    Ptr<void, Access.Read> bias, constexpr CoopVecComponentType biasType,
    constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride)
{
    return coopVecMatMulAdd<T, M>(
        input, inputType, matrix, 0, matrixType, bias, 0, biasType, layout, transpose, stride);
}

CoopVec<T, M> coopVecMatMul<T : __BuiltinArithmeticType, let M : int, let K : int, U : __BuiltinArithmeticType>(
    CoopVec<U, K> input, constexpr CoopVecComponentType inputType,
    Ptr<void, Access.Read> matrix, constexpr CoopVecComponentType matrixType,
    constexpr CoopVecMatrixLayout layout, constexpr bool transpose, uint stride)
{
    return coopVecMatMul<T, M>(input, inputType, matrix, 0, matrixType, layout, transpose, stride);
}

[__opaque] [__stores]
void coopVecOuterProductAccumulate<T : __BuiltinArithmeticType, let M : int, let N : int>(
    CoopVec<T, M> a, CoopVec<T, N> b, void* matrix, uint stride,
    constexpr CoopVecMatrixLayout layout, constexpr CoopVecComponentType type)
{
    coopVecOuterProductAccumulate(a, b, matrix, 0, stride, layout, type);
}
