// One function for each kind of thing that a signature can hold.
struct Ray : IDifferentiable { float3 origin; float length; no_diff int2 input; }
struct Cell { uint8_t flag; int16_t offset; float weight; double total; int64_t serial; }

uniform float3 tint;
uniform float2x3 basis;
uniform float gains[3];
uniform int8_t bias;
uniform bool flip;
StructuredBuffer<float2> table;
RWStructuredBuffer<Cell> cells;
static float carried = 2.0;
static const float steps[4] = { 1.0, -2.0, 1.0 / 0.0, 8.0 };

[Differentiable]
Ray stretch(Ray ray, float k)
{
    ray.origin *= k;
    ray.length += k * k;
    ray.input = ray.input.yx;
    return ray;
}

[Differentiable]
float[3] squares(float2 points[3], int skip)
{
    float sizes[3];
    for (int i = 0; i < 3; i++)
        sizes[i] = i == skip ? 0.0 : dot(points[i], points[i]);
    return sizes;
}

[Differentiable]
float2 apply(float2x3 m, float3 v, inout float2x2 history, out float3 row)
{
    history[0][1] += v.x;
    row = m[1];
    return mul(m, v);
}

int2x2 choose(bool2 which, int2x2 m, out bool3 signs, inout int grid[2][3])
{
    signs = bool3(which.y, m[0][1] < 0, true);
    grid[1][m[0][0]] = 7;
    return which.x ? m : transpose(m);
}

[Differentiable] float lum(float grey) { return 3.0 * grey; }
[Differentiable] float lum(float3 colour) { return colour.r * colour.g; }

[Differentiable]
float shade(float x, int i)
{
    carried += detach(x);
    float y = carried * gains[i] * tint.z + basis[1][2] + table[i].y + bias + steps[i];
    return flip ? -y : y;
}

[Differentiable]
float filter(float kernel, float output, float gl_Position, float vec3, float local)
{
    float sample = kernel * output, M_PI = gl_Position * vec3;
    return sample * local + M_PI * sample;
}

[Differentiable] float filter_bwd(float x) { return 5.0 * x; }

uint16_t widths(int8_t a, uint16_t b, double c, int64_t d, out double e, out int8_t f)
{
    e = c + double(d >> 40);
    f = a * int8_t(2);
    return b + uint16_t(60000);
}

[numthreads(8, 1, 1)]
void update(uint3 id : SV_DispatchThreadID, uniform float amount)
{
    cells[id.x].flag += uint8_t(200);
    cells[id.x].offset -= int16_t(300);
    cells[id.x].weight *= amount;
    cells[id.x].total += 1e-10L;
    cells[id.x].serial <<= 33;
}
