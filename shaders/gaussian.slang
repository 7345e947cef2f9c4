// The first stage of 3D Gaussian splatting: one Gaussian is projected to the screen and coloured by spherical harmonics
// of degree 3. Small matrices, a struct as the result, and 58 numbers in and out for each element.
struct Splat : IDifferentiable
{
    float2 centre;
    float3 conic;
    float3 colour;
};

static const float SH0 = 0.28209479;
static const float SH1 = 0.48860251;
static const float SH2[5] = { 1.09254843, -1.09254843, 0.31539157, -1.09254843, 0.54627422 };
static const float SH3[7] = { -0.59004359, 2.89061144, -0.45704580, 0.37317633, -0.45704580, 1.44530572, -0.59004359 };

[Differentiable]
float3x3 rotationMatrix(float4 quaternion)
{
    float4 q = normalize(quaternion);
    return float3x3(
        1.0 - 2.0 * (q.y * q.y + q.z * q.z), 2.0 * (q.x * q.y - q.w * q.z), 2.0 * (q.x * q.z + q.w * q.y),
        2.0 * (q.x * q.y + q.w * q.z), 1.0 - 2.0 * (q.x * q.x + q.z * q.z), 2.0 * (q.y * q.z - q.w * q.x),
        2.0 * (q.x * q.z - q.w * q.y), 2.0 * (q.y * q.z + q.w * q.x), 1.0 - 2.0 * (q.x * q.x + q.y * q.y));
}

[Differentiable]
float3 radiance(float3 sh[16], float3 direction)
{
    float x = direction.x, y = direction.y, z = direction.z;
    float xx = x * x, yy = y * y, zz = z * z;
    float3 colour = SH0 * sh[0] - SH1 * y * sh[1] + SH1 * z * sh[2] - SH1 * x * sh[3];
    colour += SH2[0] * x * y * sh[4]
            + SH2[1] * y * z * sh[5]
            + SH2[2] * (2.0 * zz - xx - yy) * sh[6]
            + SH2[3] * x * z * sh[7]
            + SH2[4] * (xx - yy) * sh[8];
    colour += SH3[0] * y * (3.0 * xx - yy) * sh[9]
            + SH3[1] * x * y * z * sh[10]
            + SH3[2] * y * (4.0 * zz - xx - yy) * sh[11]
            + SH3[3] * z * (2.0 * zz - 3.0 * xx - 3.0 * yy) * sh[12]
            + SH3[4] * x * (4.0 * zz - xx - yy) * sh[13]
            + SH3[5] * z * (xx - yy) * sh[14]
            + SH3[6] * x * (xx - 3.0 * yy) * sh[15];
    return max(colour + 0.5, 0.0);
}

[Differentiable]
Splat gaussian(float3 mean, float3 scale, float4 quaternion, float3 sh[16],
               no_diff float3x3 view, no_diff float3 eye, no_diff float2 focal)
{
    Splat splat = { float2(0.0), float3(0.0), float3(0.0) };
    float3 p = mul(view, mean - eye);
    if (p.z < 0.2)
        return splat;

    float3x3 stretch = float3x3(scale.x, 0.0, 0.0, 0.0, scale.y, 0.0, 0.0, 0.0, scale.z);
    float3x3 axes = mul(rotationMatrix(quaternion), stretch);
    float3x3 covariance = mul(axes, transpose(axes));

    float2x3 jacobian = float2x3(focal.x / p.z, 0.0, -focal.x * p.x / (p.z * p.z),
                                 0.0, focal.y / p.z, -focal.y * p.y / (p.z * p.z));
    float2x3 toScreen = mul(jacobian, view);
    float2x2 footprint = mul(mul(toScreen, covariance), transpose(toScreen));

    // The blur keeps a distant Gaussian about a pixel wide.
    float a = footprint[0][0] + 0.3, b = footprint[0][1], c = footprint[1][1] + 0.3;
    splat.centre = focal * p.xy / p.z;
    splat.conic = float3(c, -b, a) / (a * c - b * b);
    splat.colour = radiance(sh, normalize(mean - eye));
    return splat;
}
