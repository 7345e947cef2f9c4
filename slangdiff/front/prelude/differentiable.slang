// Differentiable types and pairs.

interface IDifferentiable
{
    associatedtype Differential : IDifferentiable;
    [Differentiable] static Differential dzero();
    [Differentiable] static Differential dadd(Differential a, Differential b);
}

interface IDifferentiablePtrType
{
    associatedtype Differential : IDifferentiablePtrType;
}

extension<T : __Floats> T : IDifferentiable
{
    typealias Differential = T;
    static T dzero() { return T(0); }
    static T dadd(T a, T b) { return a + b; }
    static T dmul<S : __BuiltinFloatingPointType>(S factor, T a) { return T(factor) * a; }
}

extension<T : IDifferentiable, let N : int> T[N] : IDifferentiable
{
    typealias Differential = T.Differential[N];
    static Differential dzero()
    {
        Differential zero;
        for (int i = 0; i < N; i++)
            zero[i] = T.dzero();
        return zero;
    }
    static Differential dadd(Differential a, Differential b)
    {
        for (int i = 0; i < N; i++)
            a[i] = T.dadd(a[i], b[i]);
        return a;
    }
}

extension<T : IDifferentiablePtrType, let N : int> T[N] : IDifferentiablePtrType
{
    typealias Differential = T.Differential[N];
}

struct DifferentialPair<T : IDifferentiable> : IDifferentiable
{
    typealias Differential = DifferentialPair<T.Differential>;
    typealias DifferentialElementType = T.Differential;
    T p;
    T.Differential d;
    property T v { get { return p; } }
    T getPrimal() { return p; }
    T.Differential getDifferential() { return d; }
}

struct DifferentialPtrPair<T : IDifferentiablePtrType> : IDifferentiablePtrType
{
    typealias Differential = DifferentialPtrPair<T.Differential>;
    T p;
    T.Differential d;
    property T v { get { return p; } }
}

DifferentialPair<T> diffPair<T : IDifferentiable>(T primal, T.Differential derivative) { return {primal, derivative}; }
DifferentialPair<T> diffPair<T : IDifferentiable>(T primal) { return {primal, T.dzero()}; }

void updatePrimal<T : IDifferentiable>(inout DifferentialPair<T> pair, T primal) { pair.p = primal; }
void updateDiff<T : IDifferentiable>(inout DifferentialPair<T> pair, T.Differential derivative) { pair.d = derivative; }
void updatePair<T : IDifferentiable>(inout DifferentialPair<T> pair, T primal, T.Differential derivative)
{
    pair = {primal, derivative};
}

[__op("detach")] T detach<T>(T x);
