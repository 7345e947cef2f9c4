// The signed distance to a tilted ring that melts into a ball. Its gradient is the surface's normal.
uniform float softness;

[Differentiable]
float ring(float3 p)
{
    float3 tilted = float3(p.x, 0.8 * p.y + 0.6 * p.z, 0.8 * p.z - 0.6 * p.y);
    float torus = length(float2(length(tilted.xz) - 0.8, tilted.y)) - 0.22;
    float ball = length(p - float3(0.55, 0.1, -0.55)) - 0.42;
    return -softness * log(exp(-torus / softness) + exp(-ball / softness));
}
