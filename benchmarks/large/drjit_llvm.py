"""Dr.Jit's LLVM back end. Its loops are symbolic, and differentiate one pass at a time so that nothing is taped."""

from collections.abc import Callable
from typing import Any

import drjit as dr
import numpy as np
from drjit import nn
from drjit.llvm.ad import Array2f, Array2u, Array3f, Array3u, Array4f, Array4u, ArrayXf, Float, TensorXf, UInt32

from benchmarks.inputs import Inputs
from benchmarks.large.componentwise import by_component, corners, interleaved, seen
from benchmarks.large.inputs import GRID_SIDE, LATENT_CHANNELS, LATENT_SIDE, LAYERS, LIGHTS, OF_LIGHT, OF_PIXEL, STEPS
from benchmarks.peers import Job
from benchmarks.peers.drjit_llvm import require_llvm, upload

Tree = dict[str, Any]
Backward = Callable[[], Tree]

MOST_EXPANDED = 1 << 24  # floats in a gradient of which each thread has a copy, in place of atomics


def tracked(values: Tree) -> Tree:
    fresh = {key: dr.detach(value) for key, value in values.items()}
    dr.enable_grad(fresh)
    return fresh


def lights(inputs: Inputs) -> Backward:
    """A thread for each pixel, which loops over the lights."""

    @dr.freeze
    def backward(parts: Tree) -> Tree:
        of_lamps = {key: dr.zeros(Array3f, LIGHTS) for key in OF_LIGHT}

        def step(i: UInt32, sums: Tree) -> tuple[UInt32, Tree]:
            wanted = {key: dr.gather(Array3f, parts[key], i) for key in OF_LIGHT}
            wanted |= {key: parts[key] + dr.zeros(Float, inputs.count) for key in OF_PIXEL}
            dr.enable_grad(wanted)
            dr.backward_from(seen(dr.rsqrt, dr.maximum, parts | wanted))
            for key in OF_LIGHT:
                dr.scatter_add(of_lamps[key], dr.grad(wanted[key]), i)
            return i + 1, {key: sums[key] + dr.grad(wanted[key]) for key in OF_PIXEL}

        state = dr.zeros(UInt32, inputs.count), {key: dr.zeros(type(parts[key]), inputs.count) for key in OF_PIXEL}
        return dr.while_loop(state, lambda i, _: i < LIGHTS, step)[1] | of_lamps

    parts = {key: Array3f(x) if isinstance(x, list) else x for key, x in by_component(inputs, Float).items()}
    return lambda: backward(parts)


def neural_material(inputs: Inputs) -> Backward:
    dr.set_expand_threshold(MOST_EXPANDED)

    @dr.freeze
    def backward(shared: Tree, uv: Array2f, light: Array3f, view: Array3f, cotangent: Array3f) -> Tree:
        wanted, position = tracked(shared), uv * (LATENT_SIDE - 1)
        at = Array2u(position)
        t, shape = position - Array2f(at), (LATENT_CHANNELS, inputs.count)

        def row(offset: int) -> Any:
            first = at.y * LATENT_SIDE + at.x + offset
            return dr.lerp(*(dr.gather(ArrayXf, wanted["latents"], first + k, shape=shape) for k in (0, 1)), t.x)

        def layer(k: int, x: list[Float]) -> Any:
            return nn.matvec(nn.view(wanted[f"w{k}"]), nn.CoopVec(*x), nn.view(wanted[f"b{k}"]))

        x = [*dr.lerp(row(0), row(LATENT_SIDE), t.y), *light, *view, dr.dot(light, view), light.z * view.z]
        for k in (1, 2):
            x = [0.5 * (y + dr.sqrt(y * y + 0.25)) for y in layer(k, x)]
        dr.backward_from(dr.dot(dr.exp(Array3f(layer(3, x)) - 1), cotangent))
        return dr.grad(wanted)

    args = inputs.args
    shared = {key: TensorXf(args[key]) for key in LAYERS} | {"latents": upload(args["latents"], shared=True)}
    each = [upload(x, shared=False) for x in (args["uv"], args["light"], args["view"], inputs.cotangent)]
    return lambda: backward(shared, *each)


def skinning(inputs: Inputs) -> Backward:
    @dr.freeze
    def backward(values: Tree, joints: Array4u, cotangent: Array3f) -> Tree:
        wanted = tracked(values)

        def row(r: int) -> Any:
            pairs = zip(wanted["weights"], joints, strict=True)
            return sum(weight * dr.gather(Array4f, wanted["bones"], 3 * joint + r) for weight, joint in pairs)

        position = Array3f([dr.dot(row(r), Array4f(*wanted["rest"], 1)) for r in range(3)])
        dr.backward_from(dr.dot(position, cotangent))
        return dr.grad(wanted)

    values = {key: upload(inputs.args[key], key in inputs.shared) for key in inputs.wrt}
    joints = Array4u(inputs.args["joints"].T.astype(np.uint32, order="C"))
    cotangent = upload(inputs.cotangent, shared=False)
    return lambda: backward(values, joints, cotangent)


def volume(inputs: Inputs) -> Backward:
    """Path replay: a first march finds each ray's total, and a second takes each step's share out of it."""
    dr.set_expand_threshold(MOST_EXPANDED)
    grid = upload(inputs.args["grid"], shared=True)
    start, end, cotangent = (upload(x, False) for x in (inputs.args["start"], inputs.args["end"], inputs.cotangent))
    dr.enable_grad(grid)

    def march(total: Float | None) -> Any:
        stride = (end - start) / STEPS
        distance = dr.norm(stride)

        def step(i: UInt32, so_far: Float, transmittance: Float) -> tuple[UInt32, Float, Float]:
            place = start + (Float(i) + 0.5) * stride
            # With `dr.clip` here, LLVM 15 aborts.
            scaled = dr.select(place > 0, dr.select(place < 1, place, 1), 0) * (GRID_SIDE - 1)
            cell = dr.minimum(Array3u(scaled), GRID_SIDE - 2)
            with dr.resume_grad(when=total is not None):
                voxel: Any = sum(w * dr.gather(Array4f, grid, at) for at, w in corners(cell, scaled - Array3f(cell)))
                passed = dr.exp(-voxel.w * distance)
                emitted = transmittance * (1 - passed) * dr.dot(voxel.xyz, cotangent)
                so_far = so_far + dr.detach(emitted)
                if total is not None:
                    dr.backward_from(emitted - (total - so_far) * voxel.w * distance)
            return i + 1, so_far, transmittance * dr.detach(passed)

        state = dr.zeros(UInt32, inputs.count), Float(0), Float(1)
        _, so_far, transmittance = dr.while_loop(state, lambda i, *_: i < STEPS, step)
        return so_far + transmittance * dr.sum(cotangent)

    def backward() -> Tree:
        dr.clear_grad(grid)
        with dr.suspend_grad():
            march(march(None))
        return {"grid": dr.grad(grid)}

    return backward


WORKLOADS = {f.__name__: f for f in (lights, neural_material, skinning, volume)}


def prepare(name: str, inputs: Inputs) -> Job:
    require_llvm()
    backward = WORKLOADS[name](inputs)
    latest: Tree = {}

    def vjp() -> None:
        latest.clear()
        latest.update(backward())
        dr.eval(latest)
        dr.sync_thread()

    def components(gradient: Any) -> Any:
        return [np.array(x) for x in gradient] if isinstance(gradient, Array3f | Array4f) else gradient

    return Job(vjp, lambda: interleaved(inputs, {key: components(x) for key, x in latest.items()}))
