// A ball whose colour, roughness and bumps come from textures. The textures are tensors that all pixels share.
import slangpy;

static const float PI = 3.14159265;
static const float3 BACKGROUND = float3(0.08, 0.09, 0.11);

[Differentiable]
float3 sample(DiffTensor<float3, 2> texels, no_diff float2 uv)
{
    int2 size = int2(texels.shape[1], texels.shape[0]);
    float2 position = uv * float2(size) - 0.5;
    float2 t = frac(position);
    int2 low = clamp(int2(floor(position)), int2(0), size - 1);
    int2 high = clamp(int2(floor(position)) + 1, int2(0), size - 1);
    float3 top = lerp(texels[low.y, low.x], texels[low.y, high.x], t.x);
    float3 bottom = lerp(texels[high.y, low.x], texels[high.y, high.x], t.x);
    return lerp(top, bottom, t.y);
}

// The GGX highlight of a glaze, seen along the z axis.
[Differentiable]
float highlight(float3 normal, float roughness, no_diff float3 light)
{
    float alignment = dot(normal, normalize(light + float3(0.0, 0.0, 1.0)));
    float a2 = pow(roughness, 4.0);
    float lobe = alignment * alignment * (a2 - 1.0) + 1.0;
    return 0.06 * a2 / (PI * lobe * lobe);
}

// A texel of `finish` holds the slope of the surface along x and y, and its roughness.
[Differentiable]
float3 ball(no_diff float2 pixel, no_diff float3 light, DiffTensor<float3, 2> albedo, DiffTensor<float3, 2> finish)
{
    float2 xy = pixel / 0.92;
    if (dot(xy, xy) >= 1.0)
        return BACKGROUND;
    float3 position = float3(xy, sqrt(1.0 - dot(xy, xy)));
    float2 uv = 0.5 + float2(0.5, -0.5) * xy / (1.0 + position.z);

    float3 detail = sample(finish, uv);
    float3 normal = normalize(position - float3(detail.xy, 0.0) * position.z);
    float3 direction = normalize(light);
    float lit = max(dot(normal, direction), 0.0);
    float3 radiance = abs(sample(albedo, uv)) * (0.08 + 1.5 * lit) + lit * highlight(normal, detail.z, direction);
    return sqrt(radiance / (1.0 + 0.6 * radiance) + 1e-3);
}

[Differentiable]
float error(no_diff float2 pixel, no_diff float3 light, DiffTensor<float3, 2> albedo, DiffTensor<float3, 2> finish,
            no_diff float3 observed)
{
    float3 difference = ball(pixel, light, albedo, finish) - observed;
    return dot(difference, difference);
}
