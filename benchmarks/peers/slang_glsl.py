"""Slang's own `bwd_diff`, through slangc's GLSL, on the OpenGL driver that slangdiff uses.

The kernel is written in Slang. Where gradients are shared, a thread takes several elements and sums them in a local
array, with no atomics, and NumPy adds up the threads. As for slangdiff, the time includes copying in and out.
"""

import math
import re
import tempfile
from pathlib import Path

import jinja2
import numpy as np

from benchmarks import slangc
from benchmarks.inputs import Inputs
from benchmarks.peers import Job, Unavailable, shader

GROUP_SIZE = 64
ROUNDS = 16  # elements for each thread, where there are sums

DRIVER = """
{% macro load(p, index) %}
{{ p.element }}({% for c in range(p.width) %}{{ p.name }}_in[{{ p.width }} * ({{ index }}) + {{ c }}]\
{{ ", " if not loop.last }}{% endfor %})
{%- endmacro %}
{% macro store(p, index, value) %}
{% for c in range(p.width) %}
{{ p.name }}_out[{{ p.width }} * ({{ index }}) + {{ c }}] = {{ value }}{{ "[%d]" % c if p.width > 1 }};
{% endfor %}
{% endmacro %}
{% for p in parameters + [cotangent] %}
StructuredBuffer<{{ p.element.rstrip("234") }}> {{ p.name }}_in;
{% endfor %}
{% for p in parameters if p.wanted %}
RWStructuredBuffer<float> {{ p.name }}_out;
{% endfor %}

[shader("compute")]
[numthreads({{ group_size }}, 1, 1)]
void main(uint3 id : SV_DispatchThreadID)
{
    int thread = int(id.x);
    int zero = int(id.z);  // the driver cannot know it, so it does not spend minutes unrolling these loops
{% for p in parameters if p.length %}
    {{ p.element }} {{ p.name }}[{{ p.length }}], {{ p.name }}_sum[{{ p.length }}] = {};
    for (int k = zero; k < {{ p.length }}; k++)
        {{ p.name }}[k] = {{ load(p, "k") }};
{% endfor %}
    for (int turn = zero; turn < {{ rounds }}; turn++)
    {
        int i = (thread / {{ group_size }} * {{ rounds }} + turn) * {{ group_size }} + thread % {{ group_size }};
        if (i >= {{ count }})
            break;
{% for p in parameters %}
{% set value = p.name if p.length else load(p, 0 if p.shared else "i") %}
        var {{ p.name }}_arg = {{ "diffPair(%s)" % value if p.wanted else value }};
{% endfor %}
        bwd_diff({{ name }})({% for p in parameters %}{{ p.name }}_arg, {% endfor %}{{ load(cotangent, "i") }});
{% for p in parameters if p.wanted %}
{% if p.length %}
        for (int k = zero; k < {{ p.length }}; k++)
            {{ p.name }}_sum[k] += {{ p.name }}_arg.d[k];
{% else %}
        {{ store(p, "i", p.name ~ "_arg.d") }}
{% endif %}
{% endfor %}
    }
{% for p in parameters if p.length and p.wanted %}
    for (int k = zero; k < {{ p.length }}; k++)
    {
        {{ store(p, "thread * %d + k" % p.length, p.name ~ "_sum[k]") }}
    }
{% endfor %}
}
"""


def rounds_for(inputs: Inputs) -> int:
    return ROUNDS if set(inputs.wrt) & set(inputs.shared) else 1


def describe(key: str, array: np.ndarray, inputs: Inputs) -> dict[str, object]:
    """The first axis of `array` is the batch, or if it is shared, that of a Slang array."""
    return {
        "name": key,
        "element": ("float" if array.dtype.kind == "f" else "int") + "".join(map(str, array.shape[1:])),
        "width": math.prod(array.shape[1:]),
        "length": len(array) if key in inputs.shared and array.ndim else None,
        "shared": key in inputs.shared,
        "wanted": key in inputs.wrt,
    }


def translate(name: str, inputs: Inputs) -> str:
    """slangc's GLSL. It binds the buffers in the order of their declarations."""
    text = shader(name).read_text() + jinja2.Template(DRIVER, trim_blocks=True).render(
        name=name,
        parameters=[describe(key, array, inputs) for key, array in inputs.args.items()],
        cotangent=describe("cotangent", inputs.cotangent, inputs),
        count=inputs.count,
        rounds=rounds_for(inputs),
        group_size=GROUP_SIZE,
    )
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, f"{name}.slang"), Path(scratch, f"{name}.comp")
        source.write_text(text)
        slangc.run(source, "-target", "glsl", "-entry", "main", "-line-directive-mode", "none", "-o", output)
        # OpenGL drivers lack the extension that these hints need.
        return re.sub(r"#extension GL_EXT_control_flow_attributes.*\n|\[\[\w+\]\]\s*", "", output.read_text())


def prepare(name: str, inputs: Inputs) -> Job:
    import moderngl

    try:
        context = moderngl.create_context(450, standalone=True, backend="egl")
    except Exception as error:
        raise Unavailable(f"there is no headless OpenGL 4.5: {error}") from None
    program = context.compute_shader(translate(name, inputs))
    groups = -(-inputs.count // (GROUP_SIZE * rounds_for(inputs)))
    out = {key: np.zeros_like(inputs.args[key]) for key in inputs.wrt}
    partial = {key: np.zeros((groups * GROUP_SIZE, *out[key].shape), np.float32) for key in out if key in inputs.shared}
    read, written = [*inputs.args.values(), inputs.cotangent], [partial.get(key, out[key]) for key in out]
    buffers = [context.buffer(reserve=array.nbytes, dynamic=True) for array in read + written]
    for binding, buffer in enumerate(buffers):
        buffer.bind_to_storage_buffer(binding)

    def vjp() -> None:
        for buffer, array in zip(buffers, read, strict=False):
            buffer.write(array)
        program.run(groups)
        context.memory_barrier()
        for buffer, array in zip(buffers[len(read) :], written, strict=True):
            buffer.read_into(array)
        for key, sums in partial.items():
            sums.sum(axis=0, out=out[key])

    return Job(vjp, gradients=lambda: out)
