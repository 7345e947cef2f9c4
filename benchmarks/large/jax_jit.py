"""JAX on the CPU, jitted. Each workload scans its batch a chunk at a time, so that temporaries stay in the cache."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.inputs import Inputs
from benchmarks.large.componentwise import by_component, corners, interleaved, seen
from benchmarks.large.inputs import BONES, GRID_SIDE, LATENT_CHANNELS, LATENT_SIDE, LAYERS, OF_LIGHT, OF_PIXEL, STEPS
from benchmarks.peers import Job

Tree = dict[str, Any]
Backward = tuple[Callable[..., Tree], tuple[Any, ...]]  # a function that gives the gradients, and its arguments


def in_chunks(arrays: Any, length: int) -> Any:
    return jax.tree.map(lambda x: x.reshape(-1, math.gcd(length, len(x)), *x.shape[1:]), arrays)


def summed(vjp: Callable[..., tuple[Any, Any]], shared: Any, each: tuple[Any, ...], chunk: int) -> tuple[Any, Any]:
    """`vjp` takes a chunk of each array, and gives the gradients of what is shared and of the rest."""

    def step(total: Any, batch: tuple[Any, ...]) -> tuple[Any, Any]:
        of_shared, others = vjp(*batch)
        return jax.tree.map(jnp.add, total, of_shared), others

    return lax.scan(step, jax.tree.map(jnp.zeros_like, shared), in_chunks(each, chunk))


def gather(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="promise_in_bounds")


def lights(inputs: Inputs) -> Backward:
    def loss(lamps: Tree, pixels: Tree, fixed: Tree) -> Any:
        return seen(lax.rsqrt, jnp.maximum, lamps | jax.tree.map(lambda x: x[:, None], pixels | fixed)).sum()

    def backward(lamps: Tree, *each: Tree) -> Tree:
        of_lamps, of_pixels = summed(lambda *batch: jax.grad(loss, (0, 1))(lamps, *batch), lamps, each, 64)
        return {**of_lamps, **of_pixels}

    parts = by_component(inputs, jnp.asarray)
    return backward, tuple({key: parts[key] for key in x} for x in (OF_LIGHT, OF_PIXEL, ("position", "cotangent")))


def neural_material(inputs: Inputs) -> Backward:
    def look_up(latents: Array, uv: Array) -> Array:
        position = uv * (LATENT_SIDE - 1)
        at = position.astype(jnp.int32)
        tx, ty = jnp.split(position - at, 2, axis=1)
        texels = at[:, 1] * LATENT_SIDE + at[:, 0] + np.array([[0], [1], [LATENT_SIDE], [LATENT_SIDE + 1]])
        a, b, c, d = jnp.unstack(gather(latents, texels))  # one scatter in reverse
        return (a * (1 - tx) + b * tx) * (1 - ty) + (c * (1 - tx) + d * tx) * ty

    def decode(layers: Tree, latent: Array, light: Array, view: Array) -> Array:
        x = jnp.concatenate([latent, light, view, (light * view).sum(1, keepdims=True), (light * view)[:, 2:]], 1)
        for k in "12":
            x = x @ layers[f"w{k}"].T + layers[f"b{k}"]
            x = 0.5 * (x + jnp.sqrt(x * x + 0.25))
        return jnp.exp(x @ layers["w3"].T + layers["b3"] - 1)

    def backward(layers: Tree, latents: Array, uv: Array, *each: Array) -> Tree:
        def vjp(latent: Array, light: Array, view: Array, cotangent: Array) -> Any:
            return jax.vjp(partial(decode, light=light, view=view), layers, latent)[1](cotangent)

        looked_up, back = jax.vjp(lambda latents: look_up(latents, uv), latents)
        of_layers, of_latent = summed(vjp, layers, (looked_up, *each), 512)
        return {**of_layers, "latents": back(of_latent.reshape(looked_up.shape))[0]}

    args = inputs.args
    layers, latents = {key: args[key] for key in LAYERS}, args["latents"].reshape(-1, LATENT_CHANNELS)
    return backward, (layers, latents, args["uv"], args["light"], args["view"], inputs.cotangent)


def skinning(inputs: Inputs) -> Backward:
    def skin(bones: Array, vertices: Tree, joints: Array) -> Any:
        rest, weights = vertices["rest"], vertices["weights"]
        blend: Any = sum(weights[:, k : k + 1] * gather(bones, joints[:, k]) for k in range(4))
        blend = blend.reshape(-1, 3, 4)
        return sum(blend[..., c] * rest[:, c : c + 1] for c in range(3)) + blend[..., 3]

    def backward(bones: Array, *each: Any) -> Tree:
        def vjp(vertices: Tree, joints: Array, cotangent: Array) -> Any:
            return jax.vjp(partial(skin, joints=joints), bones, vertices)[1](cotangent)

        of_bones, others = summed(vjp, bones, each, 4096)
        return {**others, "bones": of_bones}

    args = inputs.args
    vertices = {key: args[key] for key in ("rest", "weights")}
    return backward, (args["bones"].reshape(BONES, 12), vertices, args["joints"].astype(np.uint32), inputs.cotangent)


def volume(inputs: Inputs) -> Backward:
    """Scatters by hand, so that the sum is made in place."""

    def composite(voxels: Array, distance: Array) -> Array:
        def step(state: tuple[Array, Array], voxel: Array) -> tuple[tuple[Array, Array], None]:
            colour, transmittance = state
            passed = jnp.exp(-voxel[:, 3:] * distance)
            return (colour + transmittance * (1 - passed) * voxel[:, :3], transmittance * passed), None

        (colour, transmittance), _ = lax.scan(step, (jnp.zeros((len(distance), 3)), jnp.ones_like(distance)), voxels)
        return colour + transmittance

    def backward(grid: Array, *rays: Array) -> Tree:
        def step(total: Array, batch: tuple[Array, ...]) -> tuple[Array, None]:
            start, end, cotangent = batch
            stride = (end - start) / STEPS
            places = start.T[:, None] + (jnp.arange(STEPS)[:, None] + 0.5) * stride.T[:, None]
            scaled = jnp.clip(places, 0, 1) * (GRID_SIDE - 1)
            cell = jnp.minimum(scaled, GRID_SIDE - 2).astype(jnp.uint32)
            at, weights = zip(*corners(list(cell), list(scaled - cell)), strict=True)
            voxels = sum(weight[..., None] * gather(grid, i) for i, weight in zip(at, weights, strict=True))
            distance = jnp.linalg.norm(stride, axis=1, keepdims=True)
            (of_voxels,) = jax.vjp(lambda voxels: composite(voxels, distance), voxels)[1](cotangent)
            terms = jnp.stack(weights)[..., None] * of_voxels
            return total.at[jnp.stack(at)].add(terms, mode="promise_in_bounds"), None

        return {"grid": lax.scan(step, jnp.zeros_like(grid), in_chunks(rays, 128))[0]}

    return backward, (inputs.args["grid"].reshape(-1, 4), inputs.args["start"], inputs.args["end"], inputs.cotangent)


WORKLOADS = {f.__name__: f for f in (lights, neural_material, skinning, volume)}


def prepare(name: str, inputs: Inputs) -> Job:
    jax.config.update("jax_platforms", "cpu")
    backward, given = WORKLOADS[name](inputs)
    jitted, args = jax.jit(backward), jax.device_put(given)
    latest: Tree = {}

    def vjp() -> None:
        latest.clear()
        latest.update(jax.block_until_ready(jitted(*args)))

    return Job(vjp, lambda: interleaved(inputs, latest))
