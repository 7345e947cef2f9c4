// How bright a point is at some distance from a lamp in fog.
[Differentiable]
float glow(float distance, float power, float fog)
{
    return power * exp(-fog * distance) / (1.0 + distance * distance);
}
