[Differentiable]
float3 shade(float3 albedo, float light, no_diff float gain) { return gain * albedo * sin(light); }

// A loop that ends early, a shared array, and a result that is not a scalar.
[Differentiable]
double2 orbit(double2 start, double weights[3])
{
    double2 p = start;
    for (int i = 0; i < 3; i++)
    {
        if (p.x > 5.0) break;
        p = double2(p.x * p.y + weights[i], sin(p.x) * weights[i]);
    }
    return p;
}

struct Ray : IDifferentiable { double2 origin; double speed; int bounces; }

// Every kind of result.
[Differentiable]
Ray advance(Ray ray, inout double trail[2], out double squares[2], out bool is_fast)
{
    for (int i = 0; i < 2; i++)
    {
        squares[i] = trail[i] * trail[i] * ray.speed;
        trail[i] *= ray.origin[i];
    }
    is_fast = ray.speed > 0.5;
    return { ray.origin * ray.speed, ray.speed * ray.speed, ray.bounces + 1 };
}

[Differentiable]
float poly(float x, float c[3]) { return c[0] + x * (c[1] + x * x * c[2]); }

float plain(float x) { return 2.0 * x; }

[ForwardDifferentiable]
float forward_only(float x) { return x * x; }

uniform float exposure;
StructuredBuffer<float> table;
RWStructuredBuffer<float> cells;

[Differentiable]
float exposed(float x, int i) { return x * exposure * table[i]; }

[Differentiable]
float noting(float x, int i)
{
    cells[i] = detach(x);
    return x * x;
}

[Differentiable]
float reading(float x, int i) { return x * cells[i]; }

[numthreads(4, 1, 1)]
void fill(uint3 id : SV_DispatchThreadID) { cells[id.x] = exposure * id.x; }

[Differentiable]
double gather(DiffTensorView<double> grid, int i, double x) { return grid[i, 0] * sin(x * grid[i, 1]); }

[Differentiable]
float look_up(DiffTensorView<float> row, int i, float x) { return row[i] * row[i] * x; }

[Differentiable]
float counting(TensorView<float> counts, float x)
{
    float count = counts[0];
    counts[0] = count + 1.0;
    return x * count;
}

[Differentiable]
void storing(DiffTensorView<float> target, float x) { target[0] = x * x; }
