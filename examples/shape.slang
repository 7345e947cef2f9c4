// A ray marcher through COUNT coloured balls that melt into one another. Its surface is a fog that is `softness` deep,
// so that an outline has a derivative too.
#ifndef COUNT
#define COUNT 3
#endif

static const float MELT = 20.0;
static const int MOST_STEPS = 64;

struct Ball : IDifferentiable
{
    float3 centre;
    float radius;
    float3 colour;
};

struct Surface : IDifferentiable
{
    float distance;
    float3 normal;
    float3 colour;
};

// A smooth minimum of the distances. Its weights blend the normals and the colours.
[Differentiable]
Surface nearest(float3 p, Ball balls[COUNT])
{
    float total = 1e-15;
    float3 normal = float3(0.0, 1e-15, 0.0), colour = float3(0.0);
    [MaxIters(COUNT)]
    for (int i = 0; i < COUNT; i++)
    {
        float3 offset = p - balls[i].centre;
        float reach = length(offset) + 1e-6;
        float weight = exp(MELT * (balls[i].radius - reach));
        total += weight;
        normal += offset * (weight / reach);
        colour += balls[i].colour * weight;
    }
    return { -log(total) / MELT, normalize(normal / total), colour / total };
}

[Differentiable]
float3 shade(Surface surface, no_diff float3 direction, no_diff float3 light)
{
    float wrapped = 0.5 + 0.5 * dot(surface.normal, light);
    float gloss = pow(max(dot(surface.normal, normalize(light - direction)), 0.0), 32.0);
    return surface.colour * (0.25 + 0.8 * wrapped * wrapped) + 0.25 * gloss;
}

// The camera circles the origin. `angles` are its longitude and latitude.
[Differentiable]
float3 render(no_diff float2 pixel, no_diff float2 angles, no_diff float softness, Ball balls[COUNT])
{
    float3 back = float3(sin(angles.x) * cos(angles.y), sin(angles.y), cos(angles.x) * cos(angles.y));
    float3 right = float3(cos(angles.x), 0.0, -sin(angles.x)), up = cross(back, right);
    float3 direction = normalize(pixel.x * right + pixel.y * up - 4.0 * back);
    float3 light = normalize(0.7 * back + up - 0.6 * right);

    float3 colour = float3(0.0);
    float t = 2.8, transmittance = 1.0, depth = abs(softness);
    [MaxIters(MOST_STEPS)]
    for (int i = 0; i < MOST_STEPS && t < 5.2 && transmittance > 0.01; i++)
    {
        Surface surface = nearest(4.0 * back + t * direction, balls);
        float opacity = 0.5 - 0.5 * tanh(surface.distance / depth);
        colour += transmittance * opacity * shade(surface, direction, light);
        transmittance *= 1.0 - opacity;
        t += max(surface.distance, depth);
    }
    return colour + transmittance * float3(0.08, 0.09, 0.11);
}

[Differentiable]
float error(no_diff float2 pixel, no_diff float2 angles, no_diff float softness, Ball balls[COUNT],
            no_diff float3 observed)
{
    float3 difference = render(pixel, angles, softness, balls) - observed;
    return dot(difference, difference);
}
