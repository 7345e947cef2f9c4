"""Slang's own `bwd_diff`, through slangc's C++ and `clang++ -O3 -march=native`, on every core.

The loop over the batch is written in Slang, so that clang sees it whole and may inline and vectorise. The threads take
chunks of the batch as they come free. A chunk sums shared gradients in a local array, with no atomics.
"""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jinja2
import numpy as np

from benchmarks import slangc
from benchmarks.inputs import Inputs
from benchmarks.peers import Job, Unavailable, cores, shader

CLANG = ("clang++", "-std=c++17", "-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC", "-w")
CHUNKS_PER_THREAD = 8
LARGE_BYTES = 1 << 16  # a shared gradient above this size is kept once for each thread

DRIVER = """
export __extern_cpp void backward(int begin, int end,
{% for p in parameters %}
    {{ p.pointee }}* {{ p.name }}_in,{{ " %s* %s_out," % (p.pointee, p.name) if p.wanted else "" }}
{% endfor %}
    {{ result }}.Differential* cotangent)
{
{% for p in parameters if p.kind == "table" %}
    {{ p.pointee }} {{ p.name }}[{{ p.shape[0] }}], {{ p.name }}_sum[{{ p.shape[0] }}] = {};
    for (int k = 0; k < {{ p.shape[0] }}; k++)
        {{ p.name }}[k] = {{ p.name }}_in[k];
{% endfor %}
{% for p in parameters if p.kind == "uniform" %}
    let {{ p.name }} = {{ p.name }}_in[0];
{% endfor %}
{% for p in parameters if p.kind == "tensor" %}
    {{ p.type }} {{ p.name }} = { {{ p.name }}_in, {{ p.name }}_out, { {{ p.shape[0] }}, {{ p.shape[1] }} } };
{% endfor %}
    for (int i = begin; i < end; i++)
    {
{% for p in parameters %}
{% set value = p.name ~ ("_in[i]" if p.kind == "element" else "") %}
        var {{ p.name }}_arg = {{ "diffPair(%s)" % value if p.wanted and p.kind != "tensor" else value }};
{% endfor %}
        bwd_diff({{ name }})({% for p in parameters %}{{ p.name }}_arg, {% endfor %}cotangent[i]);
{% for p in parameters if p.wanted %}
{% if p.kind == "table" %}
        for (int k = 0; k < {{ p.shape[0] }}; k++)
            {{ p.name }}_sum[k] += {{ p.name }}_arg.d[k];
{% elif p.kind != "tensor" %}
        {{ p.name }}_out[{{ "0] +" if p.kind == "uniform" else "i] " }}= {{ p.name }}_arg.d;
{% endif %}
{% endfor %}
    }
{% for p in parameters if p.kind == "table" and p.wanted %}
    for (int k = 0; k < {{ p.shape[0] }}; k++)
        {{ p.name }}_out[k] = {{ p.name }}_sum[k];
{% endfor %}
}
"""


def describe(key: str, signature: str, inputs: Inputs) -> dict[str, object]:
    """How the driver passes one parameter, which `signature` declares."""
    ((type, texel, length),) = re.findall(rf"(\w+(?:<(\w+), \d>)?) {key}\b(?:\[(\d+)\])?", signature)
    if key not in inputs.shared:
        kind, pointee = "element", f"Array<{type}, {length}>" if length else type
    else:
        kind, pointee = "tensor" if texel else "table" if length else "uniform", texel or type
    shape, wanted = inputs.args[key].shape, key in inputs.wrt
    return {"name": key, "type": type, "kind": kind, "pointee": pointee, "shape": shape, "wanted": wanted}


def write_source(name: str, inputs: Inputs) -> Path:
    """The shader and its driver, in a file whose name changes with whatever changes the compiled result."""
    text = shader(name).read_text()
    ((result, signature),) = re.findall(rf"^(\w+) {name}\((.*?)\)", text, re.MULTILINE | re.DOTALL)
    driver = jinja2.Template(DRIVER, trim_blocks=True, undefined=jinja2.StrictUndefined)
    text += driver.render(
        name=name, parameters=[describe(key, signature, inputs) for key in inputs.args], result=result
    )
    if not shutil.which(CLANG[0]):
        raise Unavailable(f"{CLANG[0]} is not installed")
    # The predefined macros give away both clang's version and the features that -march=native found.
    target = subprocess.run([*CLANG, "-dM", "-E", "-xc++", os.devnull], capture_output=True, check=True).stdout
    compiler = slangc.locate()
    key = repr((text, slangc.TENSORS.read_text(), CLANG, target, compiler, compiler.stat().st_mtime))
    path = slangc.BUILD / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:12]}.slang"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def build(source: Path) -> Path:
    cpp, unfinished, library = (source.with_suffix(suffix) for suffix in (".cpp", ".part", ".so"))
    if not library.exists():
        slangc.to_cpp(source, cpp)
        subprocess.run([*CLANG, cpp, "-o", unfinished], check=True)
        unfinished.rename(library)
    return library


def prepare(name: str, inputs: Inputs) -> Job:
    backward = ctypes.CDLL(str(build(write_source(name, inputs)))).backward
    out = {key: np.zeros_like(inputs.args[key]) for key in inputs.wrt}
    has_large_sums = any(out[key].nbytes > LARGE_BYTES for key in out if key in inputs.shared)
    pool, chunks = ThreadPoolExecutor(cores()), cores() * (1 if has_large_sums else CHUNKS_PER_THREAD)
    partial = {key: np.zeros((chunks, *out[key].shape), np.float32) for key in inputs.wrt if key in inputs.shared}

    def arguments(chunk: int) -> list[object]:
        arrays = []
        for key, array in inputs.args.items():
            arrays.append(array)
            if key in out:
                arrays.append(partial[key][chunk, ...] if key in partial else out[key])
        bounds = [inputs.count * edge // chunks for edge in (chunk, chunk + 1)]
        return [*bounds, *(array.ctypes.data_as(ctypes.c_void_p) for array in [*arrays, inputs.cotangent])]

    calls = [arguments(chunk) for chunk in range(chunks)]

    def vjp() -> None:
        list(pool.map(lambda call: backward(*call), calls))  # ctypes releases the GIL
        for key, sums in partial.items():
            sums.sum(axis=0, out=out[key])
            sums.fill(0)

    return Job(vjp, gradients=lambda: out)
