// One of each thing that GLSL has and Slang has not. The fuzzer damages this file at random.
#version 330 core
#define TURN(a) mat2(cos(a + vec4(0, 11, 33, 0)))
precision highp float;

layout(location = 0) out vec4 colour;
layout(std140) uniform Scene { float gain; mat3 view; } scene;
layout(std430) readonly buffer Table { float table[]; };
uniform sampler2D picture;
in vec2 uv;

struct Hit { float t; int id; vec2 st[2]; } nearest;
const float WEIGHTS[] = float[](0.25, 0.5, 0.25);
const int[2] SIZES = int[2](1, 0xFFFFFFFF);
float glow = scene.gain * 2., trail[3];

bool trace(const in vec2 p, out Hit hit);

float map(vec2 p)
{
    p *= TURN(0.3);
    glow += 1. / (1. + dot(p, p));
    return length(mod(p, 2.) - 1.) * sign(p.s);
}

void main()
{
    if (dFdx(uv.x) > 1.) discard;
    colour = texture(picture, uv) + gl_FragCoord;
}

bool trace(const in vec2 p, out Hit hit)
{
    hit = Hit(0., SIZES[0], vec2[](p, p.ts));
    for (float i = 0.; i < 3.; i++)
        i > 1. ^^ p == vec2(0) ? hit.t += map(p + hit.t) : trail[int(i)] = hit.t;
    return hit != nearest;
}

vec3 shade(highp vec2 p, inout float depth)
{
    mat3 m = inverse(mat3(mat2(2.)) + scene.view) * outerProduct(vec3(p, 1), vec3(depth, p));
    for (int i = 0; i < WEIGHTS.length(); ++i)
        switch (i) {
        case 0: depth *= WEIGHTS[i]; break;
        default: depth += trace(p, nearest) ? nearest.t : table[i];
        }
    return mix(m * vec3(glow, trail[0], atan(p.y, p.x)), vec3(depth), lessThan(m[0], vec3(0)));
}
