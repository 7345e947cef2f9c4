// GLSL's lookups, on the textures that bring their own sampler. `filtering.slang` explains N, C and L.

typealias __IntSampler2D = Sampler2D<int4>;
typealias __UintSampler2D = Sampler2D<uint4>;
typealias __IntSampler3D = Sampler3D<int4>;
typealias __UintSampler3D = Sampler3D<uint4>;

[__tracks]
T __glsl_texture<T : ITexelElement, let N : int, let C : int, let L : int>(
    __Combined<T, N, C, L> sampler, vector<float, N + C> P, float lod = 0)
{
    return sampler.SampleLevel(P, lod);
}

[__tracks]
T __glsl_textureOffset<T : ITexelElement, let N : int, let L : int>(
    __Combined<T, N, 0, L> sampler, vector<float, N> P, vector<int, N - L> offset, float bias = 0)
{
    return sampler.SampleLevel(P, bias, offset);
}

[__tracks]
T __glsl_textureLodOffset<T : ITexelElement, let N : int, let L : int>(
    __Combined<T, N, 0, L> sampler, vector<float, N> P, float lod, vector<int, N - L> offset)
{
    return sampler.SampleLevel(P, lod, offset);
}

[__tracks]
T __glsl_textureProj<T : ITexelElement, let N : int, let M : int>(
    __Combined<T, N, 0, 0> sampler, vector<float, M> P, float lod = 0)
{
    return sampler.SampleLevel(__cast<vector<float, N>>(P) / P[M - 1], lod);
}

[__tracks]
T __glsl_textureGrad<T : ITexelElement, let N : int, let C : int, let L : int>(
    __Combined<T, N, C, L> sampler, vector<float, N + C> P, vector<float, N + C - L> dPdx,
    vector<float, N + C - L> dPdy, vector<int, N - L> offset = 0)
{
    return sampler.SampleGrad(P, dPdx, dPdy, offset);
}

[__tracks]
vector<T.Element, 4> __glsl_textureGather<T : ITexelElement, let N : int, let C : int, let L : int>(
    __Combined<T, N, C, L> sampler, vector<float, N + C> P, int comp = 0)
{
    return sampler.__gather(sampler.__own.__sampling(), __padded(P), int4(0), comp);
}

[__tracks]
T __glsl_texelFetch<T : ITexelElement, let N : int, let L : int>(
    __Combined<T, N, 0, L> sampler, vector<int, N> P, int lod, vector<int, N - L> offset = 0)
{
    return sampler.__fetch(__padded(P) + __padded(offset), lod);
}

vector<int, N> __glsl_textureSize<T : ITexelElement, let N : int, let C : int, let L : int>(
    __Combined<T, N, C, L> sampler, int lod)
{
    vector<int, N> size;
    for (int axis = 0; axis < N; axis++)
        size[axis] = sampler.__dimension<int>(axis, uint(lod));
    return size;
}

int __glsl_textureQueryLevels<T : ITexelElement, let N : int, let C : int, let L : int>(__Combined<T, N, C, L> sampler)
{
    return sampler.__levels();
}
