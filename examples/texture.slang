// A ball whose colour, roughness and bumps come from textures. Their lookups need no custom derivative.

static const float PI = 3.14159265;
static const float3 BACKGROUND = float3(0.08, 0.09, 0.11);

SamplerState filtering;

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
float3 ball(no_diff float2 pixel, no_diff float3 light, Texture2D<float3> albedo, Texture2D<float3> finish)
{
    float2 xy = pixel / 0.92;
    if (dot(xy, xy) >= 1.0)
        return BACKGROUND;
    float3 position = float3(xy, sqrt(1.0 - dot(xy, xy)));
    float2 uv = 0.5 + float2(0.5, -0.5) * xy / (1.0 + position.z);

    float3 detail = finish.Sample(filtering, uv);
    float3 normal = normalize(position - float3(detail.xy, 0.0) * position.z);
    float3 direction = normalize(light);
    float lit = max(dot(normal, direction), 0.0);
    float3 colour = abs(albedo.Sample(filtering, uv));
    float3 radiance = colour * (0.08 + 1.5 * lit) + lit * highlight(normal, detail.z, direction);
    return sqrt(radiance / (1.0 + 0.6 * radiance) + 1e-3);
}

[Differentiable]
float error(no_diff float2 pixel, no_diff float3 light, Texture2D<float3> albedo, Texture2D<float3> finish,
            no_diff float3 observed)
{
    float3 difference = ball(pixel, light, albedo, finish) - observed;
    return dot(difference, difference);
}
