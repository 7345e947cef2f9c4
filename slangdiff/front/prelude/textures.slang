// Textures and samplers, with Slang's methods. `filtering.slang` does the work, and explains N, C and L.

// The host binds it as a uniform.
struct SamplerState
{
    StructuredBuffer<uint> __state;

    __Sampling __sampling()
    {
        let words = __sampler_words(__state);
        return { words.x != 0, words.yzw };
    }
}

extension<T : ITexelElement> __Texels<T, 1, 0, 0>
{
    void GetDimensions<I : __BuiltinArithmeticType>(out I width) { width = __dimension<I>(0, 0); }
    void GetDimensions<I : __BuiltinArithmeticType, J>(uint level, out I width, out J levels)
    {
        width = __dimension<I>(0, level);
        levels = __cast<J>(__levels());
    }
}

extension<T : ITexelElement, let C : int, let L : int> __Texels<T, 2, C, L>
{
    void GetDimensions<I : __BuiltinArithmeticType>(out I width, out I height)
    {
        int levels;
        GetDimensions(0, width, height, levels);
    }
    void GetDimensions<I : __BuiltinArithmeticType, J>(uint level, out I width, out I height, out J levels)
    {
        width = __dimension<I>(0, level);
        height = __dimension<I>(1, level);
        levels = __cast<J>(__levels());
    }
}

extension<T : ITexelElement, let C : int, let L : int> __Texels<T, 3, C, L>
{
    void GetDimensions<I : __BuiltinArithmeticType>(out I width, out I height, out I depth)
    {
        int levels;
        GetDimensions(0, width, height, depth, levels);
    }
    void GetDimensions<I : __BuiltinArithmeticType, J>(uint level, out I width, out I height, out I depth, out J levels)
    {
        width = __dimension<I>(0, level);
        height = __dimension<I>(1, level);
        depth = __dimension<I>(2, level);
        levels = __cast<J>(__levels());
    }
}

struct __Mipped<T : ITexelElement, let N : int, let C : int, let L : int> : __Texels<T, N, C, L>
{
    // The last component is the level.
    [__tracks] T Load(vector<int, N + 1> location, vector<int, N - L> offset = 0)
    {
        return __fetch(__padded(__cast<vector<int, N>>(location)) + __padded(offset), location[N]);
    }
    __subscript(vector<uint, N> location) -> T { [__tracks] get { return __fetch(int4(__padded(location)), 0); } }
}

struct __Texture<T : ITexelElement, let N : int, let C : int, let L : int> : __Mipped<T, N, C, L>
{
    [__tracks] T Sample(SamplerState s, vector<float, N + C> location, vector<int, N - L> offset = 0, float least = 0)
    {
        return __sample(s.__sampling(), __padded(location), least, __padded(offset));
    }
    [__tracks] T SampleLevel(SamplerState s, vector<float, N + C> location, float level, vector<int, N - L> offset = 0)
    {
        return __sample(s.__sampling(), __padded(location), level, __padded(offset));
    }
    [__tracks] T SampleBias(SamplerState s, vector<float, N + C> location, float bias, vector<int, N - L> offset = 0)
    {
        return __sample(s.__sampling(), __padded(location), bias, __padded(offset));
    }
    [__tracks] T SampleGrad(
        SamplerState s, vector<float, N + C> location, vector<float, N + C - L> dx, vector<float, N + C - L> dy,
        vector<int, N - L> offset = 0)
    {
        let level = __lod(__padded(location), __padded(dx), __padded(dy));
        return __sample(s.__sampling(), __padded(location), level, __padded(offset));
    }

    [__tracks] vector<T.Element, 4> Gather(SamplerState s, vector<float, N + C> location, int2 offset = 0)
    {
        return __gather(s.__sampling(), __padded(location), __padded(offset), 0);
    }
    [__tracks] vector<T.Element, 4> GatherRed(SamplerState s, vector<float, N + C> location, int2 offset = 0)
    {
        return __gather(s.__sampling(), __padded(location), __padded(offset), 0);
    }
    [__tracks] vector<T.Element, 4> GatherGreen(SamplerState s, vector<float, N + C> location, int2 offset = 0)
    {
        return __gather(s.__sampling(), __padded(location), __padded(offset), 1);
    }
    [__tracks] vector<T.Element, 4> GatherBlue(SamplerState s, vector<float, N + C> location, int2 offset = 0)
    {
        return __gather(s.__sampling(), __padded(location), __padded(offset), 2);
    }
    [__tracks] vector<T.Element, 4> GatherAlpha(SamplerState s, vector<float, N + C> location, int2 offset = 0)
    {
        return __gather(s.__sampling(), __padded(location), __padded(offset), 3);
    }
}

// A texture that brings its own sampler.
struct __Combined<T : ITexelElement, let N : int, let C : int, let L : int> : __Mipped<T, N, C, L>
{
    SamplerState __own;

    [__tracks] T Sample(vector<float, N + C> location, vector<int, N - L> offset = 0, float least = 0)
    {
        return __sample(__own.__sampling(), __padded(location), least, __padded(offset));
    }
    [__tracks] T SampleLevel(vector<float, N + C> location, float level, vector<int, N - L> offset = 0)
    {
        return __sample(__own.__sampling(), __padded(location), level, __padded(offset));
    }
    [__tracks] T SampleBias(vector<float, N + C> location, float bias, vector<int, N - L> offset = 0)
    {
        return __sample(__own.__sampling(), __padded(location), bias, __padded(offset));
    }
    [__tracks] T SampleGrad(
        vector<float, N + C> location, vector<float, N + C - L> dx, vector<float, N + C - L> dy,
        vector<int, N - L> offset = 0)
    {
        let level = __lod(__padded(location), __padded(dx), __padded(dy));
        return __sample(__own.__sampling(), __padded(location), level, __padded(offset));
    }

    [__tracks] vector<T.Element, 4> Gather(vector<float, N + C> location, int2 offset = 0)
    {
        return __gather(__own.__sampling(), __padded(location), __padded(offset), 0);
    }
    [__tracks] vector<T.Element, 4> GatherRed(vector<float, N + C> location, int2 offset = 0)
    {
        return __gather(__own.__sampling(), __padded(location), __padded(offset), 0);
    }
    [__tracks] vector<T.Element, 4> GatherGreen(vector<float, N + C> location, int2 offset = 0)
    {
        return __gather(__own.__sampling(), __padded(location), __padded(offset), 1);
    }
    [__tracks] vector<T.Element, 4> GatherBlue(vector<float, N + C> location, int2 offset = 0)
    {
        return __gather(__own.__sampling(), __padded(location), __padded(offset), 2);
    }
    [__tracks] vector<T.Element, 4> GatherAlpha(vector<float, N + C> location, int2 offset = 0)
    {
        return __gather(__own.__sampling(), __padded(location), __padded(offset), 3);
    }
}

struct __Writable<T : ITexelElement, let N : int, let L : int> : __Texels<T, N, 0, L>
{
    RWStructuredBuffer<T> __buffer() { return __data; }
    int __index(vector<uint, N> location) { return __place(int4(__padded(location))); }

    [__tracks] T Load(vector<int, N> location) { return __load_tracked(__data, __derivatives, __index(location)); }
    [__tracks] void Store(vector<uint, N> location, T texel)
    {
        __track(__data, __derivatives);
        __store(__data, __index(location), texel);
    }
    __subscript(vector<uint, N> location) -> T
    {
        [__tracks] get { return Load(vector<int, N>(location)); }
        [__tracks] [nonmutating] set { Store(location, newValue); }
    }
}

[__tensor]
struct Texture1D<T : ITexelElement = float4> : __Texture<T, 1, 0, 0> {}
[__tensor]
struct Texture1DArray<T : ITexelElement = float4> : __Texture<T, 2, 0, 1> {}
[__tensor]
struct Texture2D<T : ITexelElement = float4> : __Texture<T, 2, 0, 0> {}
[__tensor]
struct Texture2DArray<T : ITexelElement = float4> : __Texture<T, 3, 0, 1> {}
[__tensor]
struct Texture3D<T : ITexelElement = float4> : __Texture<T, 3, 0, 0> {}
[__tensor]
struct TextureCube<T : ITexelElement = float4> : __Texture<T, 2, 1, 0> {}
[__tensor]
struct TextureCubeArray<T : ITexelElement = float4> : __Texture<T, 3, 1, 1> {}

[__tensor]
struct Sampler1D<T : ITexelElement = float4> : __Combined<T, 1, 0, 0> {}
[__tensor]
struct Sampler1DArray<T : ITexelElement = float4> : __Combined<T, 2, 0, 1> {}
[__tensor]
struct Sampler2D<T : ITexelElement = float4> : __Combined<T, 2, 0, 0> {}
[__tensor]
struct Sampler2DArray<T : ITexelElement = float4> : __Combined<T, 3, 0, 1> {}
[__tensor]
struct Sampler3D<T : ITexelElement = float4> : __Combined<T, 3, 0, 0> {}
[__tensor]
struct SamplerCube<T : ITexelElement = float4> : __Combined<T, 2, 1, 0> {}
[__tensor]
struct SamplerCubeArray<T : ITexelElement = float4> : __Combined<T, 3, 1, 1> {}

// S and F, the number of samples and the format, mean nothing for an array.
[__tensor]
struct RWTexture1D<T : ITexelElement = float4, let S : int = 0, let F : int = 0> : __Writable<T, 1, 0> {}
[__tensor]
struct RWTexture1DArray<T : ITexelElement = float4, let S : int = 0, let F : int = 0> : __Writable<T, 2, 1> {}
[__tensor]
struct RWTexture2D<T : ITexelElement = float4, let S : int = 0, let F : int = 0> : __Writable<T, 2, 0> {}
[__tensor]
struct RWTexture2DArray<T : ITexelElement = float4, let S : int = 0, let F : int = 0> : __Writable<T, 3, 1> {}
[__tensor]
struct RWTexture3D<T : ITexelElement = float4, let S : int = 0, let F : int = 0> : __Writable<T, 3, 0> {}

[__tensor]
struct WTexture1D<T : ITexelElement = float4, let S : int = 0, let F : int = 0> : __Writable<T, 1, 0> {}
[__tensor]
struct WTexture1DArray<T : ITexelElement = float4, let S : int = 0, let F : int = 0> : __Writable<T, 2, 1> {}
[__tensor]
struct WTexture2D<T : ITexelElement = float4, let S : int = 0, let F : int = 0> : __Writable<T, 2, 0> {}
[__tensor]
struct WTexture2DArray<T : ITexelElement = float4, let S : int = 0, let F : int = 0> : __Writable<T, 3, 1> {}
[__tensor]
struct WTexture3D<T : ITexelElement = float4, let S : int = 0, let F : int = 0> : __Writable<T, 3, 0> {}
