// The tensors of `import slangpy`, with the methods of both its present and its earlier releases.
//
// What slangpy declares as interfaces are base structs here, so that a parameter of such a type takes an array as any
// other tensor does. An index that is a vector runs from the last axis to the first: `int2(x, y)` is `[y, x]`.
// [__graded] marks the types whose derivatives slangpy itself keeps, and which must therefore never lose one.

int[D] __axes<I : __BuiltinIntegerType, let D : int>(vector<I, D> position)
{
    int index[D];
    for (int k = 0; k < D; k++)
        index[k] = __cast<int>(position[D - 1 - k]);
    return index;
}

[__tensor]
struct ITensor<T, let D : int>
{
    RWStructuredBuffer<T> __data;
    RWStructuredBuffer<T> __derivatives;
    StructuredBuffer<uint> __layout;

    property uint[D] shape
    {
        get
        {
            uint sizes[D];
            for (int k = 0; k < D; k++)
                sizes[k] = __size(__layout, k);
            return sizes;
        }
    }
    property uint[D] _shape { get { return shape; } }
    property RWTensor<T, D> _primal { get { return __view<RWTensor<T, D>>(__data); } }
    property RWTensor<T, D> primal { get { return _primal; } }
    property AtomicTensor<T, D> _grad_out { get { return __view<AtomicTensor<T, D>>(__derivatives); } }
    property AtomicTensor<T, D> d_out { get { return _grad_out; } }
    property Tensor<T, D> _grad_in { get { return __view<Tensor<T, D>>(__derivatives); } }
    property Tensor<T, D> d_in { get { return _grad_in; } }

    V __view<V>(RWStructuredBuffer<T> data) { return __tensor_over<V>(data, __layout); }
    T __get<I>(I index) { return __load_tracked(__data, __derivatives, __offset(__layout, index)); }

    [__tracks] T load(int index[D]) { return __get(index); }
    [__tracks] T load(uint index[D]) { return __get(index); }
    [__tracks] T load<I : __BuiltinIntegerType>(vector<I, D> position) { return __get(__axes(position)); }
    [__tracks] T load() { return __get(0); }
    [__tracks] T load(int i) { return __get(__whole<D>(makeArray(i))); }
    [__tracks] T load(int i, int j) { return __get(__whole<D>(makeArray(i, j))); }
    [__tracks] T load(int i, int j, int k) { return __get(__whole<D>(makeArray(i, j, k))); }
    [__tracks] T load(int i, int j, int k, int l) { return __get(__whole<D>(makeArray(i, j, k, l))); }
    [__tracks] T load_once(int index[D]) { return load(index); }
    [__tracks] T load_once<I : __BuiltinIntegerType>(vector<I, D> position) { return load(position); }
    [__tracks] T load_uniform(int index[D]) { return load(index); }
    [__tracks] T load_uniform<I : __BuiltinIntegerType>(vector<I, D> position) { return load(position); }
    [__tracks] T get(int index[D]) { return load(index); }
    [__tracks] T get(uint index[D]) { return load(index); }
    [__tracks] T getv(vector<uint, D> position) { return load(position); }
    [__tracks] T getv(vector<int, D> position) { return load(position); }

    __subscript(int index[D]) -> T { [__tracks] get { return load(index); } }
    __subscript(uint index[D]) -> T { [__tracks] get { return load(index); } }
    __subscript<I : __BuiltinIntegerType>(vector<I, D> position) -> T { [__tracks] get { return load(position); } }
    __subscript(int i) -> T { [__tracks] get { return load(i); } }
    __subscript(int i, int j) -> T { [__tracks] get { return load(i, j); } }
    __subscript(int i, int j, int k) -> T { [__tracks] get { return load(i, j, k); } }
    __subscript(int i, int j, int k, int l) -> T { [__tracks] get { return load(i, j, k, l); } }
}

extension<T : __Floats> ITensor<T, 2>
{
    // Bilinear and clamped. As in slangpy, the value of a texel lies at its corner.
    [__tracks] T sample(float2 uv)
    {
        let last = int2(shape[1], shape[0]) - 1;
        let position = uv * (last + 1);
        let low = clamp(int2(position), 0, last);
        let high = min(int2(position) + 1, last);
        let across = T(frac(position.x));
        let above = lerp(load(low), load(low.y, high.x), across);
        return lerp(above, lerp(load(high.y, low.x), load(high), across), T(frac(position.y)));
    }
}

// Here any tensor can be added to, so this asks nothing of a type.
interface IAtomicAddable {}
extension<T : __Numbers> T : IAtomicAddable {}
extension<T : IAtomicAddable, let N : int> T[N] : IAtomicAddable {}

// A tensor of the type V, with no derivatives.
[__intrinsic("tensor_over")] V __tensor_over<V, T>(RWStructuredBuffer<T> data, StructuredBuffer<uint> layout);

int[N] __whole<let D : int, let N : int>(int index[N])
{
    static_assert(N == D, "a tensor takes one index for each of its axes");
    return index;
}

[__tensor]
struct IRWTensor<T, let D : int> : ITensor<T, D>
{
    void __set<I>(I index, T value)
    {
        __track(__data, __derivatives);
        __store(__data, __offset(__layout, index), value);
    }
    void __add<I>(I index, T value)
    {
        __track(__data, __derivatives);
        __accumulate(__data, __offset(__layout, index), value);
    }

    [__tracks] void store(int index[D], T value) { __set(index, value); }
    [__tracks] void store(uint index[D], T value) { __set(index, value); }
    [__tracks] void store<I : __BuiltinIntegerType>(vector<I, D> position, T value) { __set(__axes(position), value); }
    [__tracks] void store(T value) { __set(0, value); }
    [__tracks] void store(int i, T value) { __set(__whole<D>(makeArray(i)), value); }
    [__tracks] void store(int i, int j, T value) { __set(__whole<D>(makeArray(i, j)), value); }
    [__tracks] void store(int i, int j, int k, T value) { __set(__whole<D>(makeArray(i, j, k)), value); }
    [__tracks] void store(int i, int j, int k, int l, T value) { __set(__whole<D>(makeArray(i, j, k, l)), value); }
    [__tracks] void set(int index[D], T value) { store(index, value); }
    [__tracks] void set(uint index[D], T value) { store(index, value); }
    [__tracks] void setv(vector<uint, D> position, T value) { store(position, value); }
    [__tracks] void setv(vector<int, D> position, T value) { store(position, value); }

    [__tracks] void add(int index[D], T value) { __add(index, value); }
    [__tracks] void add(uint index[D], T value) { __add(index, value); }
    [__tracks] void add<I : __BuiltinIntegerType>(vector<I, D> position, T value) { __add(__axes(position), value); }
    [__tracks] void add(int i, T value) { __add(__whole<D>(makeArray(i)), value); }
    [__tracks] void add(int i, int j, T value) { __add(__whole<D>(makeArray(i, j)), value); }
    [__tracks] void add(int i, int j, int k, T value) { __add(__whole<D>(makeArray(i, j, k)), value); }
    [__tracks] void add(int i, int j, int k, int l, T value) { __add(__whole<D>(makeArray(i, j, k, l)), value); }

    __subscript(int index[D]) -> T
    {
        [__tracks] get { return load(index); }
        [__tracks] [nonmutating] set { store(index, newValue); }
    }
    __subscript(uint index[D]) -> T
    {
        [__tracks] get { return load(index); }
        [__tracks] [nonmutating] set { store(index, newValue); }
    }
    __subscript<I : __BuiltinIntegerType>(vector<I, D> position) -> T
    {
        [__tracks] get { return load(position); }
        [__tracks] [nonmutating] set { store(position, newValue); }
    }
    __subscript(int i) -> T
    {
        [__tracks] get { return load(i); }
        [__tracks] [nonmutating] set { store(i, newValue); }
    }
    __subscript(int i, int j) -> T
    {
        [__tracks] get { return load(i, j); }
        [__tracks] [nonmutating] set { store(i, j, newValue); }
    }
    __subscript(int i, int j, int k) -> T
    {
        [__tracks] get { return load(i, j, k); }
        [__tracks] [nonmutating] set { store(i, j, k, newValue); }
    }
    __subscript(int i, int j, int k, int l) -> T
    {
        [__tracks] get { return load(i, j, k, l); }
        [__tracks] [nonmutating] set { store(i, j, k, l, newValue); }
    }
}

// In the releases that have `set` and `setv`, they add.
[__tensor]
struct AtomicTensor<T, let D : int> : IRWTensor<T, D>
{
    [__tracks] void set(int index[D], T value) { add(index, value); }
    [__tracks] void set(uint index[D], T value) { add(index, value); }
    [__tracks] void setv(vector<uint, D> position, T value) { add(position, value); }
    [__tracks] void setv(vector<int, D> position, T value) { add(position, value); }
}

[__tensor]
struct Tensor<T, let D : int> : ITensor<T, D> {}
[__tensor]
struct RWTensor<T, let D : int> : IRWTensor<T, D> {}
[__tensor]
struct WTensor<T, let D : int> : IRWTensor<T, D> {}

[__tensor] [__graded]
struct IDiffTensor<T, let D : int> : ITensor<T, D> {}
[__tensor] [__graded]
struct IRWDiffTensor<T, let D : int> : IRWTensor<T, D> {}
[__tensor] [__graded]
struct DiffTensor<T, let D : int> : IDiffTensor<T, D> {}
[__tensor] [__graded]
struct WDiffTensor<T, let D : int> : IRWDiffTensor<T, D> {}
[__tensor] [__graded]
struct RWDiffTensor<T, let D : int> : IRWDiffTensor<T, D> {}

typealias IWTensor<T, let D : int> = IRWTensor<T, D>;
typealias IWDiffTensor<T, let D : int> = IRWDiffTensor<T, D>;
typealias GradOutTensor<T, let D : int> = DiffTensor<T, D>;
typealias GradInTensor<T, let D : int> = WDiffTensor<T, D>;
typealias GradInOutTensor<T, let D : int> = RWDiffTensor<T, D>;
typealias PrimalTensor<T, let D : int> = DiffTensor<T, D>;
typealias WPrimalTensor<T, let D : int> = WDiffTensor<T, D>;
typealias RWPrimalTensor<T, let D : int> = RWDiffTensor<T, D>;
typealias NDBuffer<T, let D : int> = Tensor<T, D>;
typealias RWNDBuffer<T, let D : int> = RWTensor<T, D>;
