// What `import slangpy` means to the C++ baseline: a tensor of two axes over plain pointers. Each thread has a gradient
// of its own, so where slangpy's tensor needs an atomic this one just adds. It checks no bounds.
module slangpy;

public struct DiffTensor<T : IDifferentiable, let D : int>
{
    public T* values;
    public T.Differential* gradient;
    public uint shape[D];

    public __subscript(int row, int column) -> T
    {
        [Differentiable] get { return load(row * shape[1] + column); }
    }

    [BackwardDerivative(scatter)]
    T load(int offset) { return values[offset]; }

    void scatter(int offset, T.Differential adjoint) { gradient[offset] = T.dadd(gradient[offset], adjoint); }
}
