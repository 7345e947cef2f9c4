// One of each kind of thing that a host binds.
struct Ray : IDifferentiable { float3 origin; no_diff int depth; }
struct Cell { uint8_t flag; float weight; }

uniform float2x2 basis;
StructuredBuffer<float2> table;
RWStructuredBuffer<Cell> cells;

[Differentiable]
float shade(Ray ray, float gains[2], inout float2 uv, out bool lit)
{
    float sum = table[ray.depth].y;
    for (int i = 0; i < ray.depth / 2; i++)
        sum = exp(sum * gains[i % 2]) + atan2(ray.origin.x, uv.y);
    uv = mul(basis, uv);
    lit = sum > 0;
    return sum;
}

[Differentiable] float fetch(DiffTensorView t, int i) { return t[i]; }

[numthreads(8, 1, 1)]
void update(uint3 id : SV_DispatchThreadID, uniform float amount)
{
    cells[id.x].weight *= float(pow(double(amount), double(id.x)));
}
