// Fitting a texture: the squared error of one bilinear lookup. Little arithmetic; the cost is in gathering four texels,
// and in scattering their gradients into a tensor that the whole batch shares.
import slangpy;

[Differentiable]
float3 lookUp(DiffTensor<float3, 2> texels, float2 uv)
{
    int2 size = int2(texels.shape[1], texels.shape[0]);
    float2 position = uv * float2(size) - 0.5;
    float2 corner = no_diff floor(position);
    float2 t = position - corner;
    int2 low = clamp(int2(corner), int2(0), size - 1);
    int2 high = clamp(int2(corner) + 1, int2(0), size - 1);
    float3 top = lerp(texels[low.y, low.x], texels[low.y, high.x], t.x);
    float3 bottom = lerp(texels[high.y, low.x], texels[high.y, high.x], t.x);
    return lerp(top, bottom, t.y);
}

[Differentiable]
float bilinear(DiffTensor<float3, 2> texels, no_diff float2 uv, no_diff float3 target)
{
    float3 error = lookUp(texels, uv) - target;
    return dot(error, error);
}
