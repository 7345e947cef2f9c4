"""Slang's own `bwd_diff`, through slangc's CUDA and NVRTC, which may fuse multiplies and adds for it.

A thread takes one element. A shared gradient is summed over each warp, and then added with one native atomic.
"""

import re

import jinja2
import numpy as np

from benchmarks import slangc
from benchmarks.inputs import Inputs
from benchmarks.peers import Job, Unavailable, shader
from benchmarks.peers.ours_resident import finish, to_card
from benchmarks.peers.slang_cpp import describe
from slangdiff.backends.cuda.arrays import Home
from slangdiff.runtime.memory import on_host
from slangdiff.runtime.selection import select

THREADS = 64  # it divides every batch
KERNEL = "__global__ void backward("

DRIVER = """
void add_term(float* total, float term)
{
    __intrinsic_asm "{ float x = $1; for (int k = 16; k; k /= 2) x += __shfl_down_sync(~0u, x, k); \
if (threadIdx.x % 32 == 0) atomicAdd($0, x); }";
}
void add_terms(float* total, float term) { add_term(total, term); }
void add_terms<let N : int>(float* total, vector<float, N> terms)
{
    [ForceUnroll] for (int k = 0; k < N; k++) add_term(total + k, terms[k]);
}

[CudaKernel] __extern_cpp void backward(
{% for p in parameters %}
    {{ p.pointee }}* {{ p.name }}_in,{{ " %s* %s_out," % (p.pointee, p.name) if p.wanted else "" }}
{% endfor %}
    {{ result }}.Differential* cotangent)
{
    uint i = cudaBlockIdx().x * cudaBlockDim().x + cudaThreadIdx().x;
{% for p in parameters %}
{% if p.kind == "table" %}
    {{ p.pointee }} {{ p.name }}[{{ p.shape[0] }}];
    for (int k = 0; k < {{ p.shape[0] }}; k++)
        {{ p.name }}[k] = {{ p.name }}_in[k];
{% else %}
    let {{ p.name }} = {{ p.name }}_in[{{ "i" if p.kind == "element" else 0 }}];
{% endif %}
    var {{ p.name }}_arg = {{ "diffPair(%s)" % p.name if p.wanted else p.name }};
{% endfor %}
    bwd_diff({{ name }})({% for p in parameters %}{{ p.name }}_arg, {% endfor %}cotangent[i]);
{% for p in parameters if p.wanted %}
{% if p.kind == "table" %}
    for (int k = 0; k < {{ p.shape[0] }}; k++)
        add_terms((float*)({{ p.name }}_out + k), {{ p.name }}_arg.d[k]);
{% elif p.kind == "uniform" %}
    add_terms((float*){{ p.name }}_out, {{ p.name }}_arg.d);
{% else %}
    {{ p.name }}_out[i] = {{ p.name }}_arg.d;
{% endif %}
{% endfor %}
}
"""


def to_cuda(name: str, inputs: Inputs) -> str:
    text = shader(name).read_text()
    ((result, signature),) = re.findall(rf"^(\w+) {name}\((.*?)\)", text, re.MULTILINE | re.DOTALL)
    parameters = [describe(key, signature, inputs) for key in inputs.args]
    if any(parameter["kind"] == "tensor" for parameter in parameters):
        raise Unavailable("the baseline has no tensor for CUDA")
    driver = jinja2.Template(DRIVER, trim_blocks=True, undefined=jinja2.StrictUndefined)
    source = slangc.BUILD / f"{name}-cuda.slang"
    source.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(text + driver.render(name=name, parameters=parameters, result=result))
    slangc.run(source, "-target", "cuda", "-matrix-layout-row-major", "-o", source.with_suffix(".cu"))
    return source.with_suffix(".cu").read_text().replace(KERNEL, f'extern "C" {KERNEL}')


def prepare(name: str, inputs: Inputs) -> Job:
    from slangdiff.backends.cuda import nvidia

    home = Home(select(None, "cuda"))
    card = home.device.card
    if not isinstance(card, nvidia.NvidiaCard):
        raise Unavailable("it needs a real card")
    image, _ = nvidia.build(to_cuda(name, inputs), name, card.capability, fuses=True)
    out = {key: to_card(home, np.zeros_like(inputs.args[key])) for key in inputs.wrt}
    arrays = [x for key, array in inputs.args.items() for x in (to_card(home, array), out.get(key)) if x is not None]
    arrays.append(to_card(home, inputs.cotangent))
    with card.current():
        entry = card.load(image, "backward", THREADS)

    def vjp() -> None:
        with card.current():
            for key in out.keys() & inputs.shared:
                card.clear(out[key].address, out[key].nbytes, home.stream)
            card.launch(entry, inputs.count // THREADS, [array.address for array in arrays], home.stream)
        finish(home)

    return Job(vjp, lambda: {key: on_host(array) for key, array in out.items()})
