// A Shadertoy program whose constants are first guesses. `slangdiff fit` moves them to match sunset.png.

const vec3 ZENITH = vec3(0.5, 0.5, 0.5);
const vec3 HORIZON = vec3(0.7, 0.7, 0.7);
const vec3 LAND = vec3(0.3, 0.3, 0.3);
const vec2 SUN = vec2(0.0, 0.7);
#define RADIUS 0.06
#define GLOW 0.2
#define RELIEF 0.02
#define HAZE 0.5

float ridge(float x)
{
    float height = 0., size = 1.;
    for (int i = 0; i < 5; i++) {
        height += size * sin(x + 2. * sin(0.6 * x));
        x = 2.1 * x + 1.7;
        size *= 0.42;
    }
    return height;
}

void mainImage(out vec4 fragColor, in vec2 fragCoord)
{
    vec2 p = (fragCoord - vec2(0.5 * iResolution.x, 0.)) / iResolution.y;
    float d = distance(p, SUN);
    vec3 colour = mix(HORIZON, ZENITH, smoothstep(0.3, 1., p.y));
    colour += vec3(1., 0.7, 0.3) * GLOW * exp(-4. * d);
    colour = mix(vec3(1., 0.96, 0.8), colour, smoothstep(-0.01, 0.01, d - RADIUS));

    for (float layer = 3.; layer >= 0.; layer--) {
        float top = 0.12 + 0.1 * layer + RELIEF * ridge((2. + layer) * p.x + 5. * layer);
        vec3 hill = mix(LAND, HORIZON, 1. - exp(-HAZE * layer));
        colour = mix(hill, colour, smoothstep(-0.006, 0.006, p.y - top));
    }
    fragColor = vec4(colour, 1.);
}
