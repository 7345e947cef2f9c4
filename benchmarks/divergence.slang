// Loops whose length differs between neighbouring elements.

// With a count of 3 for most elements and 1,000 for a few, a vector mostly works for one lane.
[Differentiable]
float longTail(float x, int count)
{
    float y = x;
    for (int i = 0; i < count; i++)
        y = 0.99 * y + 0.01 * x * y / (1.0 + y * y);
    return y;
}

struct Ball : IDifferentiable
{
    no_diff float4 sphere;
    float3 albedo;
    float3 glow;
    float roughness;
}

float random(inout uint state)
{
    state = state * 1664525u + 1013904223u;
    return float((state ^ (state >> 15)) >> 8) / 16777216.0;
}

// A path among balls of three materials, which ends at each bounce with the chance `1 - survival`.
[Differentiable]
float3 path(no_diff float2 pixel, uint seed, Ball balls[8], no_diff float survival)
{
    float3 light = 0.0, through = 1.0;
    float3 from = float3(0.0, 0.0, -3.0), ray = normalize(float3(pixel, 1.5));
    for (int bounce = 0; bounce < 64; bounce++)
    {
        float nearest = 1e9;
        int hit = -1;
        for (int i = 0; i < 8; i++)
        {
            float3 offset = from - balls[i].sphere.xyz;
            float middle = -dot(offset, ray);
            float square = middle * middle - dot(offset, offset) + balls[i].sphere.w * balls[i].sphere.w;
            if (square <= 0.0)
                continue;
            float along = middle - sqrt(square) > 1e-3 ? middle - sqrt(square) : middle + sqrt(square);
            if (along > 1e-3 && along < nearest)
            {
                nearest = along;
                hit = i;
            }
        }
        if (hit < 0)
            break;
        Ball ball = balls[hit];
        light += through * ball.glow;
        from += nearest * ray;
        float3 normal = normalize(from - ball.sphere.xyz);
        normal = faceforward(normal, ray, normal);
        switch (hit % 3)
        {
        case 0:
            float z = 2.0 * random(seed) - 1.0, turn = 6.2831853 * random(seed);
            ray = normalize(1.001 * normal + float3(sqrt(1.0 - z * z) * float2(cos(turn), sin(turn)), z));
            through *= ball.albedo;
            break;
        case 1:
            ray = reflect(ray, normal);
            through *= lerp(ball.albedo, 1.0, pow(1.001 - dot(ray, normal), 2.0 + ball.roughness));
            break;
        default:
            ray = refract(ray, normal, 0.75);
            through *= exp(-0.1 * nearest * ball.albedo);
        }
        if (random(seed) > survival)
            break;
        through /= survival;
    }
    return light;
}
