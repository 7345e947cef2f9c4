// A flat disc. Its ordinary derivative by the centre and the radius is zero at every point.
[Differentiable]
float disc(float2 p, float2 centre, float radius)
{
    return length(p - centre) < radius ? 1.0 : 0.0;
}
