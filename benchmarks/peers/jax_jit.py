"""JAX on the CPU, jitted. Each component is an array of its own, and a loop is a checkpointed `scan`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.inputs import Inputs
from benchmarks.peers import Job
from benchmarks.peers.componentwise import Vector, brdf, dot, gaussian, normalize, reproject


def pendulum(start: Vector, stiffness: Array, damping: Array, steps: int) -> Vector:
    dt = 0.01

    @jax.checkpoint
    def step(state: Vector, drive: Array) -> tuple[Vector, None]:
        angle, speed = state
        speed += dt * (drive - stiffness * jnp.sin(angle) - damping * speed)
        return [angle + dt * speed, speed], None

    return lax.scan(step, start, 0.5 * jnp.cos(jnp.arange(steps) * dt))[0]


def raymarch(pixel: Vector, spheres: Array) -> Array:
    direction = normalize(jnp, [*pixel, jnp.array(2.0)])

    @jax.checkpoint
    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        t, done = state
        offsets = [[t * direction[0] - x, t * direction[1] - y, t * direction[2] - 3 - z] for x, y, z, _ in spheres]
        d = -jnp.log(sum(jnp.exp(-6 * (jnp.sqrt(dot(v, v)) - spheres[i, 3])) for i, v in enumerate(offsets))) / 6
        t = jnp.where(done, t, t + d)
        return (t, done | (d < 1e-3) | (t > 5)), None

    return lax.scan(step, (jnp.zeros_like(pixel[0]), jnp.zeros_like(pixel[0], bool)), length=32)[0][0]


def splat(pixel: Vector, centres: Array, conics: Array, colours: Array) -> Vector:
    @jax.checkpoint
    def blend(state: Vector, gaussian: Vector) -> tuple[Vector, None]:
        *colour, transmittance = state
        centre, k, tint = gaussian
        dx, dy = pixel[0] - centre[0], pixel[1] - centre[1]
        alpha = jnp.minimum(0.99, tint[3] * jnp.exp(-0.5 * (k[0] * dx * dx + k[2] * dy * dy) - k[1] * dx * dy))
        alpha = jnp.where((alpha < 1 / 255) | (transmittance < 1e-4), 0, alpha)
        return [*(colour[i] + tint[i] * (alpha * transmittance) for i in range(3)), transmittance * (1 - alpha)], None

    black = jnp.zeros_like(pixel[0])
    return lax.scan(blend, [black, black, black, black + 1], [centres, conics, colours])[0][:3]


def mlp(pixel: Vector, first: Array, hidden: Array, last: Array) -> Vector:
    a = jnp.sin(first @ jnp.stack([*pixel, jnp.ones_like(pixel[0])]))
    return list(last.T @ jnp.tanh(hidden.reshape(16, 16) @ a))


def bilinear(texels: Array, uv: Vector, target: Vector) -> Array:
    height, width, _ = texels.shape
    x, y = uv[0] * width - 0.5, uv[1] * height - 0.5
    left, top = jnp.floor(x), jnp.floor(y)

    def texel(down: int, right: int) -> Array:
        row, column = jnp.clip(top + down, 0, height - 1), jnp.clip(left + right, 0, width - 1)
        weight = (x - left if right else 1 - (x - left)) * (y - top if down else 1 - (y - top))
        index = (row * width + column).astype(jnp.int32)
        return texels.reshape(-1, 3).at[index].get(mode="promise_in_bounds") * weight[:, None]

    colour = texel(0, 0) + texel(0, 1) + texel(1, 0) + texel(1, 1)
    error = [colour[:, i] - target[i] for i in range(3)]
    return dot(error, error)


WORKLOADS: dict[str, Callable[..., Any]] = {
    **{f.__name__: partial(f, jnp) for f in (brdf, reproject, gaussian)},
    **{f.__name__: f for f in (pendulum, raymarch, splat, mlp, bilinear)},
}


def by_component(array: np.ndarray) -> Array | Vector:
    return jnp.asarray(array) if array.ndim == 1 else [jnp.asarray(x) for x in array.reshape(len(array), -1).T]


def prepare(name: str, inputs: Inputs) -> Job:
    jax.config.update("jax_platforms", "cpu")  # type: ignore[no-untyped-call]
    # A reverse-mode loop needs its length when it is traced.
    static = {key: int(array) for key, array in inputs.args.items() if array.dtype.kind == "i"}
    fixed = {
        key: jnp.asarray(array) if key in inputs.shared else by_component(array)
        for key, array in inputs.args.items()
        if key not in static
    }
    wanted = {key: fixed.pop(key) for key in inputs.wrt}
    cotangent = by_component(inputs.cotangent)
    latest: dict[str, Any] = {}

    @jax.jit
    def backward(wanted: dict[str, Any], fixed: dict[str, Any], cotangent: Array | Vector) -> Any:
        return jax.vjp(lambda wanted: WORKLOADS[name](**wanted, **fixed, **static), wanted)[1](cotangent)[0]

    def vjp() -> None:
        latest.clear()
        latest.update(jax.block_until_ready(backward(wanted, fixed, cotangent)))  # type: ignore[no-untyped-call]

    return Job(vjp, lambda: {key: inputs.interleaved(key, np.array(g)) for key, g in latest.items()})
