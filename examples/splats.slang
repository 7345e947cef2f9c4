// An image painted with COUNT elliptical Gaussians, each laid over those before it. All pixels share them.
#ifndef COUNT
#define COUNT 16
#endif

struct Splat : IDifferentiable
{
    float2 centre;
    float2 logSize;
    float angle;
    float3 colour;
    float opacity;
};

// Takes an offset from the centre to where the splat is a unit disc. It is found once per splat, and not per pixel.
struct Ellipse : IDifferentiable
{
    float2 centre;
    float2x2 toDisc;
    float4 paint;
};

[Differentiable]
Ellipse prepare(Splat splat)
{
    float c = cos(splat.angle), s = sin(splat.angle);
    float2 k = exp(-splat.logSize);
    return { splat.centre, float2x2(k.x * c, k.x * s, -k.y * s, k.y * c), float4(splat.colour, splat.opacity) };
}

[Differentiable]
float3 paint(no_diff float2 pixel, Ellipse ellipses[COUNT])
{
    const float REACH = 3.0;
    float3 colour = float3(0.08, 0.09, 0.11);
    [MaxIters(COUNT)]
    for (int i = 0; i < COUNT; i++)
    {
        float2 offset = mul(ellipses[i].toDisc, pixel - ellipses[i].centre);
        float squared = dot(offset, offset);
        if (squared > REACH * REACH)
            continue;
        float weight = exp(-0.5 * squared) - exp(-0.5 * REACH * REACH);
        colour = lerp(colour, ellipses[i].paint.rgb, float3(weight * ellipses[i].paint.a));
    }
    return colour;
}

[Differentiable]
float error(no_diff float2 pixel, Ellipse ellipses[COUNT], no_diff float3 observed)
{
    float3 difference = paint(pixel, ellipses) - observed;
    return dot(difference, difference);
}
