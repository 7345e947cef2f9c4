[Differentiable]
float side(float2 a, float2 b, float2 p) { return (b.x - a.x) * (p.y - a.y) - (b.y - a.y) * (p.x - a.x); }

// One shaded triangle in front of another: `t` has the corners of both.
[Differentiable]
float triangles(float2 p, float t[12])
{
    for (int k = 0; k < 2; k++)
    {
        float2 a = float2(t[6 * k], t[6 * k + 1]);
        float2 b = float2(t[6 * k + 2], t[6 * k + 3]);
        float2 c = float2(t[6 * k + 4], t[6 * k + 5]);
        if (side(a, b, p) > 0 && side(b, c, p) > 0 && side(c, a, p) > 0)
            return 1.0 - 0.5 * k + 0.1 * side(a, b, p);
    }
    return 0.0;
}

// A ray-marched ball, whose outline is where the loop stops finding a hit: `t` has its centre and radius.
[Differentiable]
float marchedBall(float2 p, float t[4])
{
    float3 centre = float3(t[0], t[1], t[2]), ray = normalize(float3(p, 2.0));
    float along = 0.0;
    for (int i = 0; i < 200 && along < 6.0; i++)
    {
        float3 at = float3(0, 0, -3) + along * ray;
        float gap = length(at - centre) - t[3];
        if (gap < 1e-3)
            return 0.7 + 0.2 * (at.y - centre.y);
        along += gap;
    }
    return 0.1;
}
