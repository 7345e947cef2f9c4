"""Slang's own `bwd_diff`, through slangc's C++ and `clang++ -O3 -march=native`, on every core.

The loop over the batch is written in Slang, so that clang sees it whole and may inline and vectorise. The threads take
chunks of the batch as they come free. A chunk sums shared gradients in a local array, with no atomics.
"""

import ctypes
import hashlib
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jinja2
import numpy as np

from benchmarks import slangc
from benchmarks.inputs import Inputs
from benchmarks.peers import Job, Unavailable, shader

CLANG = ("clang++", "-std=c++17", "-O3", "-march=native", "-fno-math-errno", "-shared", "-fPIC", "-w")
CHUNKS_PER_THREAD = 8

DRIVER = """
export __extern_cpp void backward(int begin, int end,
{% for p in parameters %}
    {{ p.element }}* {{ p.name }}_in,{{ " %s* %s_out," % (p.element, p.name) if p.wanted else "" }}
{% endfor %}
    {{ result }}* cotangent)
{
{% for p in parameters if p.length %}
    {{ p.element }} {{ p.name }}[{{ p.length }}], {{ p.name }}_sum[{{ p.length }}] = {};
    for (int k = 0; k < {{ p.length }}; k++)
        {{ p.name }}[k] = {{ p.name }}_in[k];
{% endfor %}
    for (int i = begin; i < end; i++)
    {
{% for p in parameters %}
        var {{ p.name }}_arg = {{ "diffPair(%s)" % p.value if p.wanted else p.value }};
{% endfor %}
        bwd_diff({{ name }})({% for p in parameters %}{{ p.name }}_arg, {% endfor %}cotangent[i]);
{% for p in parameters if p.wanted %}
{% if p.length %}
        for (int k = 0; k < {{ p.length }}; k++)
            {{ p.name }}_sum[k] += {{ p.name }}_arg.d[k];
{% else %}
        {{ p.name }}_out[{{ "0] +" if p.shared else "i] " }}= {{ p.name }}_arg.d;
{% endif %}
{% endfor %}
    }
{% for p in parameters if p.length and p.wanted %}
    for (int k = 0; k < {{ p.length }}; k++)
        {{ p.name }}_out[k] = {{ p.name }}_sum[k];
{% endfor %}
}
"""


def element_type(array: np.ndarray) -> str:
    """The Slang type of one entry along the first axis."""
    return ("float" if array.dtype.kind == "f" else "int") + "".join(map(str, array.shape[1:]))


def describe(key: str, inputs: Inputs) -> dict[str, object]:
    array, shared = inputs.args[key], key in inputs.shared
    length = len(array) if shared and array.ndim else None
    return {
        "name": key,
        "element": element_type(array),
        "length": length,
        "shared": shared,
        "wanted": key in inputs.wrt,
        "value": key if length else f"{key}_in[{0 if shared else 'i'}]",
    }


def write_source(name: str, inputs: Inputs) -> Path:
    """The shader and its driver, in a file whose name changes with whatever changes the compiled result."""
    parameters = [describe(key, inputs) for key in inputs.args]
    driver = jinja2.Template(DRIVER, trim_blocks=True, undefined=jinja2.StrictUndefined)
    text = shader(name).read_text() + driver.render(
        name=name, parameters=parameters, result=element_type(inputs.cotangent)
    )
    if not shutil.which(CLANG[0]):
        raise Unavailable(f"{CLANG[0]} is not installed")
    # The predefined macros give away both clang's version and the features that -march=native found.
    target = subprocess.run([*CLANG, "-dM", "-E", "-xc++", os.devnull], capture_output=True, check=True).stdout
    compiler = slangc.locate()
    key = repr((text, CLANG, target, compiler, compiler.stat().st_mtime))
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
    threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pool, chunks = ThreadPoolExecutor(threads), threads * CHUNKS_PER_THREAD
    out = {key: np.zeros_like(inputs.args[key]) for key in inputs.wrt}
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
