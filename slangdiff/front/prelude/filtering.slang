// What every texture is made of: a tensor of texels, and filtering in ordinary, differentiable arithmetic.
//
// A texture has N dimensions, of which the last counts layers if L is 1. If C is 1 it is a cube, whose faces come
// before any layers. An `int4` names a texel along all of those, x first. `abi/textures.py` says what lies where.

interface ITexelElement
{
    associatedtype Element : __BuiltinArithmeticType;
    static const int elementCount;
    __init(Element value);

    // A channel that it lacks is 0, or 1 for alpha.
    [Differentiable] vector<Element, 4> __channels();
    [Differentiable] static This __of(float4 channels);
}

extension<T : __BuiltinArithmeticType> T : ITexelElement
{
    typealias Element = T;
    static const int elementCount = 1;

    vector<T, 4> __channels() { return { this, T(0), T(0), T(1) }; }
    static T __of(float4 channels) { return __cast<T>(channels.x); }
}

extension<T : __BuiltinArithmeticType, let N : int> vector<T, N> : ITexelElement
{
    typealias Element = T;
    static const int elementCount = N;

    vector<T, 4> __channels() { return __padded(this, T(1)); }
    static vector<T, N> __of(float4 channels) { return __cast<vector<T, N>>(channels); }
}

vector<T, 4> __padded<T : __BuiltinArithmeticType, let N : int>(vector<T, N> v, T last = T(0))
{
    return { v[0], N > 1 ? v[1] : T(0), N > 2 ? v[2] : T(0), N > 3 ? v[3] : last };
}

struct __Sampling
{
    static const uint WRAP = 0;
    static const uint CLAMP = 1;
    static const uint MIRROR = 2;
    static const uint BORDER = 3;

    bool isNearest;
    uint3 address;
}

// The last four.
[__intrinsic("sampler_words")] uint4 __sampler_words(StructuredBuffer<uint> words);

// Code for pasting has the target's own textures, which keep their levels apart and have no derivatives.
[__intrinsic("texture_is_native")] bool __is_native<T>(RWStructuredBuffer<T> data);
[__intrinsic("texture_texel")] T __native_texel<T>(RWStructuredBuffer<T> data, int4 at, int level);

// Along one axis: the texels on either side of a position, whether each exists, and how far it is from the first.
struct __Taps : IDifferentiable
{
    int2 index;
    bool2 exists;
    float between;
}

// At a whole `position`, a linear filter has the centre of a texel, and a nearest one its edge.
__Taps __taps(float position, int size, uint address)
{
    let x = clamp(position, -4194304.0, 4194304.0);
    let below = floor(x);
    // Floats take off whole periods exactly, and processors divide them far faster than integers.
    let period = address == __Sampling.WRAP ? size : address == __Sampling.MIRROR ? 2 * size : 0;
    let first = int(below - floor((below + 0.5) * (period > 0 ? 1.0 / period : 0.0)) * period);
    var index = int2(first, first + 1 == period ? 0 : first + 1);
    if (address == __Sampling.MIRROR)
        index = min(index, period - 1 - index);
    let inside = clamp(index, 0, size - 1);
    return { inside, address != __Sampling.BORDER || inside == index, x - below };
}

// Of +x, -x, +y, -y, +z and -z.
int __face<T : __BuiltinArithmeticType>(vector<T, 3> direction)
{
    let size = abs(direction);
    let alongX = direction.x < T(0) ? 1 : 0;
    let alongY = direction.y < T(0) ? 3 : 2;
    let alongZ = direction.z < T(0) ? 5 : 4;
    return size.z >= max(size.x, size.y) ? alongZ : size.y >= size.x ? alongY : alongX;
}

// A direction in the axes of a face: along its rows, down its columns, and out of it.
vector<T, 3> __to_face<T : __BuiltinArithmeticType>(int face, vector<T, 3> d)
{
    let side = T(1 - 2 * (face & 1));
    let onX = vector<T, 3>(-side * d.z, -d.y, side * d.x);
    let onY = vector<T, 3>(d.x, side * d.z, side * d.y);
    let onZ = vector<T, 3>(side * d.x, -d.y, side * d.z);
    return face < 2 ? onX : face < 4 ? onY : onZ;
}

int3 __from_face(int face, int3 p)
{
    let side = 1 - 2 * (face & 1);
    let onX = int3(side * p.z, -p.y, -side * p.x);
    let onY = int3(p.x, side * p.z, side * p.y);
    let onZ = int3(side * p.x, -p.y, side * p.z);
    return face < 2 ? onX : face < 4 ? onY : onZ;
}

// The texel (x, y, face) that lies at `at`, which may be one step over an edge of its face.
int3 __round_the_edge(int3 at, int size)
{
    let centre = 2 * at.xy + 1 - size;  // from the middle of the face, in half texels
    let depth = any(abs(centre) > size) ? size - 1 : size;
    let direction = __from_face(at.z, int3(clamp(centre, -size, size), depth));
    let face = __face(direction);
    return int3(clamp((__to_face(face, direction).xy + size - 1) >> 1, 0, size - 1), clamp(face, 0, 5));
}

// The texels that one lookup blends.
struct __Footprint : IDifferentiable
{
    __Taps x;
    __Taps y;
    __Taps z;
    int face;
    int layer;
    int level;
}

struct __Texels<T : ITexelElement, let N : int, let C : int, let L : int>
{
    static const int FILTERED = N - L;

    RWStructuredBuffer<T> __data;
    RWStructuredBuffer<T> __derivatives;
    StructuredBuffer<uint> __layout;

    int __levels() { return max(int(__layout[17]), 1); }
    int __rows() { return __layout[18]; }

    int __extent(int axis, int level)
    {
        if (axis >= N + C)
            return 1;
        let size = axis == FILTERED - 1 ? __rows() : int(__size(__layout, N + C - 1 - axis));
        return axis < FILTERED && level != 0 ? max(size >> level, 1) : size;
    }
    int4 __extent(int level)
    {
        return { __extent(0, level), __extent(1, level), __extent(2, level), __extent(3, level) };
    }

    int __place(int4 at)
    {
        if (N + C == 1)
            return __offset(__layout, at.x);
        if (N + C == 2)
            return __offset(__layout, at.yx);
        return N + C == 3 ? __offset(__layout, at.zyx) : __offset(__layout, at.wzyx);
    }

    // One that the level has.
    T __texel(int4 at, int level)
    {
        if (__is_native(__data))
            return __native_texel(__data, at, level);
        let start = level == 0 ? 0 : 2 * (__rows() - (__rows() >> level)) + level;
        at[FILTERED - 1] = clamp(at[FILTERED - 1] + start, 0, int(__size(__layout, C + L)) - 1);
        return __load_tracked(__data, __derivatives, __place(at));
    }

    T __texel(int4 at, int level, bool counts)
    {
        let texel = __texel(at, level);
        T zero;
        return counts ? texel : zero;
    }

    T __fetch(int4 at, int level)
    {
        let known = level == 0 ? 0 : clamp(level, 0, __levels() - 1);
        let inside = clamp(at, 0, __extent(known) - 1);
        return __texel(inside, known, all(inside == at) && known == level);
    }

    __Footprint __footprint(__Sampling sampling, float4 location, int4 offset, int level)
    {
        let extent = __extent(level);
        let layer = L == 1 ? clamp(int(round(location[N + C - 1])), 0, extent[N + C - 1] - 1) : 0;
        var face = 0;
        if (C == 1)
        {
            face = __face(location.xyz);
            let seen = __to_face(face, location.xyz);
            location.xy = 0.5 * seen.xy / seen.z + 0.5;
            sampling.address = sampling.isNearest ? __Sampling.CLAMP : __Sampling.BORDER;
        }
        let position = location * extent + (offset - (sampling.isNearest ? 0.0 : 0.5));
        let x = __taps(position.x, extent.x, sampling.address.x);
        let y = __taps(position.y, extent.y, sampling.address.y);
        let z = __taps(position.z, extent.z, sampling.address.z);
        return { x, y, z, face, layer, level };
    }

    // Each of `i`, `j` and `k` is 0 or 1.
    T __tap(__Footprint around, int i, int j, int k)
    {
        var at = int4(around.x.index[i], around.y.index[j], around.z.index[k], 0);
        let exists = bool3(around.x.exists[i], around.y.exists[j] || FILTERED < 2, around.z.exists[k] || FILTERED < 3);
        if (C == 1)
        {
            let beyond = select(exists.xy, 0, 2 * int2(i, j) - 1);
            at.xyz = __round_the_edge(int3(at.xy + beyond, around.face), __extent(0, around.level));
        }
        if (L == 1)
            at[N + C - 1] = around.layer;
        return __texel(at, around.level, C == 1 || all(exists));
    }

    float4 __wide_tap(__Footprint around, int i, int j, int k) { return float4(__tap(around, i, j, k).__channels()); }

    float4 __along_x(__Footprint around, int j, int k)
    {
        return __blend(__wide_tap(around, 0, j, k), __wide_tap(around, 1, j, k), around.x.between);
    }

    float4 __along_y(__Footprint around, int k)
    {
        return __blend(__along_x(around, 0, k), __along_x(around, 1, k), around.y.between);
    }

    // Three faces meet at a corner, so the mean of three texels stands in for the fourth.
    float4 __across_faces(__Footprint around)
    {
        let across = around.x.between;
        let down = around.y.between;
        let weights = float4(1 - across, across, 1 - across, across) * float4(1 - down, 1 - down, down, down);
        let exists = around.x.exists.xyxy || around.y.exists.xxyy;
        let shares = select(exists, weights + dot(select(exists, 0.0, weights), float4(1.0 / 3.0)), 0.0);
        return shares.x * __wide_tap(around, 0, 0, 0) + shares.y * __wide_tap(around, 1, 0, 0)
             + shares.z * __wide_tap(around, 0, 1, 0) + shares.w * __wide_tap(around, 1, 1, 0);
    }

    float4 __blended(__Footprint around)
    {
        if (C == 1)
            return __across_faces(around);
        if (FILTERED == 1)
            return __along_x(around, 0, 0);
        if (FILTERED == 2)
            return __along_y(around, 0);
        return __blend(__along_y(around, 0), __along_y(around, 1), around.z.between);
    }

    // Integers are never blended.
    T __sample(__Sampling sampling, float4 location, float lod, int4 offset)
    {
        sampling.isNearest |= __cast<T.Element>(0.5) == T.Element(0);
        let depth = lod > 0 ? min(lod, float(__levels() - 1)) : 0.0;
        let level = lod > 0 ? int(sampling.isNearest ? ceil(depth - 0.5) : depth) : 0;
        let around = __footprint(sampling, location, offset, level);
        if (sampling.isNearest)
            return __tap(around, 0, 0, 0);
        var blended = __blended(around);
        if (lod > 0 && level + 1 < __levels())
            blended = __blend(blended, __blended(__footprint(sampling, location, offset, level + 1)), depth - level);
        return T.__of(blended);
    }

    // The level at which the longer of two steps spans one texel.
    float __lod(float4 location, float4 first, float4 second)
    {
        return 0.5 * log2(max(__squared_span(location, first), __squared_span(location, second)));
    }

    float __squared_span(float4 location, float4 step)
    {
        if (C == 1)
        {
            let face = __face(location.xyz);
            let seen = __to_face(face, location.xyz);
            let moved = __to_face(face, step.xyz);
            step = float4(0.5 * (moved.xy - seen.xy * (moved.z / seen.z)) / seen.z, 0, 0);
        }
        let span = step * __extent(0);
        return dot(span, span);
    }

    // The four that a linear filter would blend, anticlockwise from the first column of the second row.
    vector<T.Element, 4> __gather(__Sampling sampling, float4 location, int4 offset, int channel)
    {
        sampling.isNearest = false;
        let around = __footprint(sampling, location, offset, 0);
        return {
            __tap(around, 0, 1, 0).__channels()[channel], __tap(around, 1, 1, 0).__channels()[channel],
            __tap(around, 1, 0, 0).__channels()[channel], __tap(around, 0, 0, 0).__channels()[channel] };
    }

    I __dimension<I>(int axis, uint level)
    {
        return __cast<I>(level == 0 || level < __levels() ? __extent(axis < 2 ? axis : axis + C, level) : 0);
    }
}

// Unlike `lerp`, it gives either end exactly.
float4 __blend(float4 first, float4 second, float between) { return (1 - between) * first + between * second; }
