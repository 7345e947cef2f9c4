// Flat, opaque triangles, with nothing smoothed. Only `averaged` gives their corners a gradient.

#ifndef COUNT
#define COUNT 80
#endif

struct Triangle : IDifferentiable
{
    float2 corners[3];
    float3 colour;
}

bool isLeft(float2 pixel, float2 from, float2 to)
{
    return (to.x - from.x) * (pixel.y - from.y) > (to.y - from.y) * (pixel.x - from.x);
}

// The first triangle is in front.
[Differentiable]
float3 paint(no_diff float2 pixel, Triangle triangles[COUNT])
{
    for (int k = 0; k < COUNT; k++)
    {
        let a = triangles[k].corners[0];
        let b = triangles[k].corners[1];
        let c = triangles[k].corners[2];
        if (isLeft(pixel, a, b) && isLeft(pixel, b, c) && isLeft(pixel, c, a))
            return triangles[k].colour;
    }
    return float3(0.25, 0.15, 0.35);
}

[Differentiable]
float error(no_diff float2 pixel, Triangle triangles[COUNT], no_diff float3 wanted)
{
    let difference = paint(pixel, triangles) - wanted;
    return dot(difference, difference);
}
