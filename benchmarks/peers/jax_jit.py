"""JAX on the CPU, jitted. Each component is an array of its own, which XLA fuses far better than an (n, 3) array."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.inputs import Inputs
from benchmarks.peers import Job

Vector = Sequence[Array]


def dot(a: Vector, b: Vector) -> Array:
    return sum((p * q for p, q in zip(a[1:], b[1:], strict=True)), start=a[0] * b[0])


def cross(a: Vector, b: Vector) -> Vector:
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def normalize(v: Vector) -> Vector:
    scale = lax.rsqrt(dot(v, v))
    return [component * scale for component in v]


def brdf(albedo: Vector, roughness: Array, metallic: Array, normal: Vector, view: Vector, light: Vector) -> Vector:
    n = normalize(normal)
    lit = dot(n, light) > 0
    nl = jnp.where(lit, dot(n, light), 1)  # or the unlit side would put NaN into the gradient
    h = normalize([v + w for v, w in zip(view, light, strict=True)])
    nv = jnp.maximum(dot(n, view), 1e-4)
    nh = jnp.clip(dot(n, h), 0, 1)
    a2 = roughness**4
    lobe = nh * nh * (a2 - 1) + 1
    distribution = a2 / (np.pi * lobe * lobe)
    visibility = 0.5 / (nl * jnp.sqrt(nv * nv * (1 - a2) + a2) + nv * jnp.sqrt(nl * nl * (1 - a2) + a2))
    grazing = (1 - jnp.clip(dot(view, h), 0, 1)) ** 5

    def channel(albedo: Array) -> Array:
        f0 = 0.04 + (albedo - 0.04) * metallic
        fresnel = f0 + (1 - f0) * grazing
        c = ((1 - fresnel) * (1 - metallic) * albedo / np.pi + distribution * visibility * fresnel) * nl
        return jnp.where(lit, jnp.exp(jnp.log(c / (1 + c) + 1e-4) / 2.2), 0)  # XLA vectorises these, unlike pow

    return [channel(component) for component in albedo]


def reproject(rotation: Vector, centre: Vector, lens: Vector, position: Vector, observed: Vector) -> Vector:
    p = [a - b for a, b in zip(position, centre, strict=True)]
    still = dot(rotation, rotation) == 0
    angle = jnp.sqrt(jnp.where(still, 1, dot(rotation, rotation)))
    axis = [component / angle for component in rotation]
    cosine, sine = jnp.where(still, 1, jnp.cos(angle)), jnp.where(still, 1, jnp.sin(angle))
    across, along = cross(axis, p), dot(axis, p) * (1 - cosine)
    q = [p[i] * cosine + across[i] * sine + axis[i] * along for i in range(3)]
    uv = [q[0] / q[2], q[1] / q[2]]
    r2 = dot(uv, uv)
    return [uv[i] * (lens[0] * (1 + lens[1] * r2 + lens[2] * r2 * r2)) - observed[i] for i in range(2)]


def pendulum(start: Vector, stiffness: Array, damping: Array, steps: int) -> Vector:
    dt = 0.01

    @jax.checkpoint
    def step(state: Vector, drive: Array) -> tuple[Vector, None]:
        angle, speed = state
        speed += dt * (drive - stiffness * jnp.sin(angle) - damping * speed)
        return [angle + dt * speed, speed], None

    return lax.scan(step, start, 0.5 * jnp.cos(jnp.arange(steps) * dt))[0]


def raymarch(pixel: Vector, spheres: Array) -> Array:
    direction = normalize([*pixel, jnp.array(2.0)])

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


WORKLOADS: dict[str, Callable[..., Any]] = {f.__name__: f for f in (brdf, reproject, pendulum, raymarch, splat, mlp)}


def by_component(array: np.ndarray) -> Array | Vector:
    return jnp.asarray(array) if array.ndim == 1 else [jnp.asarray(component) for component in array.T]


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

    return Job(vjp, lambda: {key: np.array(g) if key in inputs.shared else np.array(g).T for key, g in latest.items()})
