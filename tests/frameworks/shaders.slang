import slangpy;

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
float in_row(DiffTensor<float, 1> row, int i, float x) { return row[i] * row[i] * x; }

[Differentiable]
float counting(TensorView<float> counts, float x)
{
    float count = counts[0];
    counts[0] = count + 1.0;
    return x * count;
}

[Differentiable]
void storing(DiffTensorView<float> target, float x) { target[0] = x * x; }

struct Lamp : IDifferentiable { float power; float2 tint; float unused; }

[Differentiable]
float lit(Lamp lamp, float x) { return lamp.power * lamp.tint.y * x; }

[Differentiable]
float two_lamps(Lamp lamps[2], float x) { return lit(lamps[0], x) + 2.0 * lit(lamps[1], x); }

struct Plain { float k; }

[Differentiable]
float scaled(Plain p, float x) { return p.k * x * x; }

[Differentiable]
Plain wrapped(float x) { return { detach(x) }; }

struct Level : IDifferentiable { DiffTensorView<float> cells; float weight; }

[Differentiable]
float pyramid(Level levels[2], DiffTensorView<float> rows[2], int i)
{
    return levels[0].cells[i] * levels[0].weight + levels[1].cells[i] * levels[1].weight + rows[0][i] * rows[1][i];
}

[Differentiable]
float moved(double now, double start, float speed) { return float(now - start) * speed; }

[Differentiable]
void step(inout float2 position, float2 velocity) { position += position * velocity; }
