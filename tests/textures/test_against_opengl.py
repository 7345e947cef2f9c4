"""Filtering gives what the OpenGL driver's own samplers do."""

import ctypes
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slangdiff as sd
from slangdiff.backends.glsl.context import OpenGLContext
from slangdiff.cli import main

# By Slang's name: OpenGL's number for the kind, the shape of level 0, and how many of its last axes shrink.
KINDS = {
    "1D": (0x0DE0, (11,), 1),
    "1DArray": (0x8C18, (3, 6), 1),
    "2D": (0x0DE1, (3, 10), 2),
    "2DArray": (0x8C1A, (3, 5, 4), 2),
    "3D": (0x806F, (4, 3, 6), 3),
    "Cube": (0x8513, (6, 4, 4), 2),
    "CubeArray": (0x9009, (2, 6, 5, 5), 2),
}
ADDRESSES = {"wrap": 0x2901, "clamp": 0x812F, "mirror": 0x8370, "border": 0x812D}
FILTERS = {"linear": (0x2703, 0x2601), "nearest": (0x2700, 0x2600)}  # between levels too, and within one
MIN_FILTER, MAG_FILTER, WRAPS = 0x2801, 0x2800, (0x2802, 0x2803, 0x8072)
RGBA32F, RGBA, FLOAT, SEAMLESS_CUBES = 0x8814, 0x1908, 0x1406, 0x884F
COUNT = 96
every_kind = pytest.mark.parametrize(
    "kind", [x if x in ("2D", "Cube") else pytest.param(x, marks=pytest.mark.slow) for x in KINDS]
)


@pytest.fixture(scope="module")
def context(opengl):
    return OpenGLContext(0)


def gl(name, *args):
    """moderngl has neither mirrored addresses nor the levels of most kinds."""
    find = ctypes.CDLL("libEGL.so.1").eglGetProcAddress
    find.restype = ctypes.c_void_p
    pointers = [ctypes.c_void_p(x.ctypes.data) if isinstance(x, np.ndarray) else x for x in args]
    ctypes.CFUNCTYPE(None)(find(name.encode()))(*pointers)


def upload(kind, levels, sampler):
    handle = np.zeros(1, np.uint32)
    gl("glCreateTextures", KINDS[kind][0], 1, handle)
    texture, sizes = int(handle[0]), [x.reshape(-1, *x.shape[-3:]).shape if x.ndim > 4 else x.shape for x in levels]
    whole = sizes[0][-2::-1][: 2 if kind == "Cube" else 3]
    gl(f"glTextureStorage{len(whole)}D", texture, len(levels), RGBA32F, *whole)
    for k, (level, shape) in enumerate(zip(levels, sizes, strict=True)):
        size = shape[-2::-1]
        gl(f"glTextureSubImage{len(size)}D", texture, k, *[0] * len(size), *size, RGBA, FLOAT, level)
    modes = [sampler.address] * 3 if isinstance(sampler.address, str) else sampler.address
    settings = zip(
        (MIN_FILTER, MAG_FILTER, *WRAPS), (*FILTERS[sampler.filter], *map(ADDRESSES.get, modes)), strict=True
    )
    for name, value in settings:
        gl("glTextureParameteri", texture, name, value)
    gl("glEnable", SEAMLESS_CUBES)
    gl("glBindTextureUnit", 0, texture)


def by_driver(context, kind, expression, levels, sampler, p, q, pasted=None):
    declarations = pasted or f"layout(binding = 0) uniform sampler{kind} t;"
    source = f"""#version 450
        layout(local_size_x = 1) in;
        {declarations}
        layout(std430, binding = 0) buffer Data {{ vec4 data[]; }};
        void main() {{
            uint i = 2u * gl_GlobalInvocationID.x;
            vec4 p = data[i], q = data[i + 1u];
            data[i] = {expression};
        }}"""
    data = np.stack([p, q], axis=1)

    def run():
        upload(kind, levels, sampler)
        context.bind(0, data.nbytes, [(0, data)])
        context.dispatch(context.gl.compute_shader(source), len(p), {})
        context.read(0, 0, data)
        assert context.finish() is None

    context.call(run)
    return data[:, 0]


def scene(kind):
    """A whole mip chain, places in it and far outside, and levels from below its first to beyond its last."""
    rng, (_, shape, shrinking) = np.random.default_rng(0), KINDS[kind]
    shapes = [
        (*shape[:-shrinking], *(max(size >> k, 1) for size in shape[-shrinking:]), 4)
        for k in range(max(shape[-shrinking:]).bit_length())
    ]
    p, q = rng.uniform([[-2.5], [-0.5]], [[3.5], [len(shapes)]], (COUNT, 2, 4)).astype(np.float32).swapaxes(0, 1)
    return [rng.random(each, np.float32) for each in shapes], p, q


def lookup(load, kind, expression):
    return load(f"float4 f(Sampler{kind} t, float4 p, float4 q) {{ return {expression}; }}").f


@every_kind
def test_every_kind_filter_and_address_mode(context, on_opencl, kind):
    levels, p, q = scene(kind)
    place = "p." + "xyzw"[: levels[0].ndim - 1]
    ours = lookup(on_opencl, kind, f"t.SampleLevel({place}, q.x)")
    addresses = ["clamp"] if "Cube" in kind else [*ADDRESSES, ("mirror", "border", "wrap")]

    for sampler in itertools.starmap(sd.Sampler, itertools.product(FILTERS, addresses)):
        wanted = by_driver(context, kind, f"textureLod(t, {place}, q.x)", levels, sampler, p, q)
        assert_allclose(ours((levels, sampler), p, q), wanted, atol=2e-5, err_msg=str(sampler))


@pytest.mark.parametrize(
    ("kind", "method", "function"),
    [
        ("2D", "SampleLevel(p.xy, q.x, int2(-3, 2))", "textureLodOffset(t, p.xy, q.x, ivec2(-3, 2))"),
        ("2D", "Gather(p.xy)", "textureGather(t, p.xy)"),
        ("2DArray", "GatherBlue(p.xyz, int2(1, -1))", "textureGatherOffset(t, p.xyz, ivec2(1, -1), 2)"),
        ("3D", "Load(int4(int3(q.xyz), 0))", "texelFetch(t, ivec3(q.xyz), 0)"),
    ],
)
def test_offsets_gathers_and_loads(context, interpret, kind, method, function):
    levels, p, q = scene(kind)

    wanted = by_driver(context, kind, function, levels, sd.Sampler(), p, q)

    assert_allclose(lookup(interpret, kind, f"t.{method}")(levels, p, q), wanted, atol=2e-5)


@pytest.mark.slow
def test_every_target_filters_alike(context, anywhere):
    (levels, p, q), sampler = scene("2D"), sd.Sampler(address=("mirror", "border", "wrap"))

    wanted = by_driver(context, "2D", "textureLod(t, p.xy, q.x)", levels, sampler, p, q)

    assert_allclose(lookup(anywhere, "2D", "t.SampleLevel(p.xy, q.x)")((levels, sampler), p, q), wanted, atol=2e-5)


@every_kind
def test_pasted_code_reads_the_drivers_own_texture(context, tmp_path, capsys, kind):
    (levels, p, q), file = scene(kind), tmp_path / "look.slang"
    place = "p." + "xyzw"[: levels[0].ndim - 1]
    file.write_text(f"Sampler{kind} t; float4 look(float4 p, float lod) {{ return t.SampleLevel({place}, lod); }}")
    assert main(["translate", str(file), "-f", "look", "-t", "glsl", "--functions-only"]) == 0

    got = by_driver(context, kind, "look(p, q.x)", levels, sd.Sampler("nearest"), p, q, capsys.readouterr().out)

    assert_allclose(
        got, by_driver(context, kind, f"textureLod(t, {place}, q.x)", levels, sd.Sampler(), p, q), atol=2e-5
    )
