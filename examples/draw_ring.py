"""Draws a signed-distance shape in a fragment shader, lit with the normals that its backward derivative gives.

slangdiff translate examples/ring.slang -t glsl --profile es300 -o ring.glsl --reflect ring.json
python examples/draw_ring.py ring.glsl ring.json ring.png
"""

import json
import sys
from pathlib import Path
from string import Template

import moderngl
from PIL import Image

SIZE = 384

VERTEX = """#version 300 es
out vec2 pixel;
void main()
{
    pixel = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4.0 - 1.0;  // one triangle covers the picture
    gl_Position = vec4(pixel, 0.0, 1.0);
}
"""

FRAGMENT = Template("""#version 300 es
$translated
in vec2 pixel;
out vec4 colour;

void main()
{
    vec3 ray = normalize(vec3(pixel, 3.0)), p = vec3(0.0, 0.0, -4.0);
    for (int i = 0; i < 96 && p.z < 2.0; i++)
        p += $primal(p) * ray;

    $pair point = $pair(p, vec3(0.0));
    $bwd(point, 1.0);
    vec3 normal = normalize(point.d), light = normalize(vec3(-0.5, 0.7, -0.6));

    float gloss = pow(max(dot(normal, normalize(light - ray)), 0.0), 60.0);
    vec3 lit = vec3(0.9, 0.3, 0.1) * (0.06 + max(dot(normal, light), 0.0)) + 0.6 * gloss;
    colour = vec4(sqrt(p.z < 2.0 ? lit : vec3(0.01, 0.015, 0.03)), 1.0);
}
""")


def draw(translated: str, reflection: dict) -> Image.Image:
    names = {function["mode"]: function["name"] for function in reflection["functions"]}
    structs = {struct["source_name"]: struct["name"] for struct in reflection["structs"]}
    uniforms = {variable["path"]: variable["uniform"] for variable in reflection["globals"]}
    fragment = FRAGMENT.substitute(names, translated=translated, pair=structs["DifferentialPair<float3>"])

    context = moderngl.create_context(standalone=True, **{"backend": "egl"} if sys.platform == "linux" else {})
    program = context.program(VERTEX, fragment)
    program[uniforms["softness"]] = 0.08
    screen = context.simple_framebuffer((SIZE, SIZE))
    screen.use()
    context.vertex_array(program, []).render(vertices=3)
    return Image.frombytes("RGB", screen.size, screen.read()).transpose(Image.Transpose.FLIP_TOP_BOTTOM)


def main(code: str, reflection: str, picture: str) -> None:
    draw(Path(code).read_text(), json.loads(Path(reflection).read_text())).save(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:])
