// A material system: one interface, four materials, and dynamic dispatch in both modes.
static const float PI = 3.14159265;

interface IMaterial : IDifferentiable
{
    // The light reflected towards `view` for each unit that arrives from `light`. All three vectors have length one.
    [Differentiable]
    float3 reflectance(float3 normal, no_diff float3 view, no_diff float3 light);

    [Differentiable]
    float3 emission() { return float3(0.0); }
}

struct Matte : IMaterial
{
    float3 albedo;

    [Differentiable]
    float3 reflectance(float3 normal, no_diff float3 view, no_diff float3 light) { return albedo / PI; }
}

// GGX microfacets with Schlick's Fresnel term.
struct Metal : IMaterial
{
    float3 tint;
    float roughness;

    [Differentiable]
    float3 reflectance(float3 normal, no_diff float3 view, no_diff float3 light)
    {
        float3 halfway = normalize(view + light);
        float a2 = 0.01 + roughness * roughness;
        float nh = dot(normal, halfway);
        float lobe = nh * nh * (a2 - 1.0) + 1.0;
        float vh = dot(view, halfway);
        float3 fresnel = lerp(tint, float3(1.0), float3(pow(1.0 - vh, 5.0)));
        return fresnel * a2 / (4.0 * PI * lobe * lobe * max(vh * vh, 0.01));
    }
}

// Any material under a clear coat, which may glow.
struct Coated<Base : IMaterial> : IMaterial
{
    Base base;
    float coverage;
    float3 glow;

    [Differentiable]
    float3 reflectance(float3 normal, no_diff float3 view, no_diff float3 light)
    {
        Metal coat = { float3(0.04), 0.3 };
        return lerp(base.reflectance(normal, view, light), coat.reflectance(normal, view, light), float3(coverage));
    }

    [Differentiable]
    override float3 emission() { return glow * glow; }
}

// A table of measurements. It is flat within each bin, so its derivative really is zero, and its body is never examined.
struct Measured : IMaterial
{
    [TreatAsDifferentiable]
    float3 reflectance(float3 normal, no_diff float3 view, no_diff float3 light)
    {
        static const float3 bins[4] = {
            float3(0.31, 0.12, 0.05), float3(0.26, 0.11, 0.05), float3(0.20, 0.09, 0.04), float3(0.17, 0.08, 0.04)
        };
        return bins[min(int(4.0 * abs(dot(normal, view))), 3)];
    }
}

[Differentiable]
IMaterial material(int kind, float3 colour, float finish)
{
    Matte matte = { colour };
    switch (kind & 3)
    {
    case 0:
        return matte;
    case 1:
        Metal metal = { colour, finish };
        return metal;
    case 2:
        Coated<Matte> coated = { matte, finish, 0.1 * colour };
        return coated;
    default:
        Measured measured = {};
        return measured;
    }
}

[Differentiable]
float3 shade(int kind, float3 colour, float finish, float3 normal, no_diff float3 view, no_diff float3 light)
{
    IMaterial surface = material(kind, colour, finish);
    float3 n = normalize(normal);
    float3 l = normalize(light);
    return surface.emission() + surface.reflectance(n, normalize(view), l) * max(dot(n, l), 0.0);
}
