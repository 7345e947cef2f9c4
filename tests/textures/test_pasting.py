"""With `--functions-only`, a texture has the target's own type."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from slangdiff.cli import main

SOURCE = """
Texture2D<float> height;
SamplerCube<half3> sky;
Texture3D<uint2> cells;
Texture2DArray<int> layers;
[Differentiable] float bump(SamplerState s, float2 uv) { return height.Sample(s, uv); }
[Differentiable] float others(float3 p, float lod) {
    return sky.SampleLevel(p, lod).z + cells[uint3(p)].y + layers.Load(int4(p, 1));
}
"""


@pytest.fixture
def translate(tmp_path, capsys):
    def translate(*flags):
        (tmp_path / "f.slang").write_text(SOURCE)
        options = ["--functions-only", "--reflect", str(tmp_path / "f.json"), *flags]
        assert main(["translate", str(tmp_path / "f.slang"), *options]) == 0
        return capsys.readouterr().out, json.loads((tmp_path / "f.json").read_text())

    return translate


@pytest.mark.parametrize(
    ("profile", "version", "flags"), [("es300", "300 es", []), ("opengl", "430", ["-O0"]), ("vulkan", "450", [])]
)
def test_each_profile_of_glsl_declares_samplers_and_no_buffer(translate, tmp_path, profile, version, flags):
    if not shutil.which("glslangValidator"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("glslangValidator is not installed")
    code, reflection = translate("-t", "glsl", "--profile", profile, *flags)
    (tmp_path / "f.frag").write_text(f"#version {version}\n{code}\nvoid main() {{}}\n")

    subprocess.run(["glslangValidator", *["-V"] * (profile == "vulkan"), "f.frag"], cwd=tmp_path, check=True)

    declared = {x["path"]: x["target_type"] for x in reflection["textures"]}
    assert declared == {"height": "sampler2D", "sky": "samplerCube", "cells": "usampler3D", "layers": "isampler2DArray"}
    assert {x["path"] for x in reflection["globals"]} == {"s", "sky.sampler"}


def test_opencl_takes_images_and_differentiates_in_the_coordinates(translate, opencl):
    import pyopencl as cl

    kernel = """kernel void run(read_only image2d_t image, global const uint* clamped, global float2* slope) {
        DiffPair_float2 uv = { (float2)(0.5f, 0.5f) };
        bump_bwd(&uv, 1.0f, image, clamped);
        *slope = uv.d;
    }"""
    queue, slope = cl.CommandQueue(cl.Context([opencl])), np.zeros(2, np.float32)
    image = cl.image_from_array(queue.context, np.array([[1, 2], [4, 8]], np.float32))
    flags = cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(queue.context, flags, hostbuf=x) for x in (np.array([0, 1, 1, 1], np.uint32), slope)]

    cl.Program(queue.context, translate()[0] + kernel).build().run(queue, (1,), None, image, *buffers)

    cl.enqueue_copy(queue, slope, buffers[1])
    assert slope.tolist() == [2 * (1 + 4) / 2, 2 * (3 + 6) / 2]


def test_wgsl_declares_textures_in_a_group_of_their_own(translate, webgpu):
    import wgpu

    code, _ = translate("-t", "wgsl")

    wgpu.gpu.request_adapter_sync().request_device_sync().create_shader_module(code=code)
    assert "@group(1) @binding(0) var height: texture_2d<f32>;" in code
