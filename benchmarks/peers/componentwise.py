"""The workloads that have no loop, for JAX and PyTorch alike: `xp` is `jax.numpy` or `torch`.

Each component is an array of its own, which both compilers fuse and vectorise far better than an (n, 3) array.
"""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias

from benchmarks.peers.harmonics import basis

Array: TypeAlias = Any
Vector = Sequence[Array]


def dot(a: Vector, b: Vector) -> Array:
    return sum((p * q for p, q in zip(a[1:], b[1:], strict=True)), start=a[0] * b[0])


def cross(a: Vector, b: Vector) -> Vector:
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def normalize(xp: ModuleType, v: Vector) -> Vector:
    scale = 1 / xp.sqrt(dot(v, v))
    return [component * scale for component in v]


def brdf(
    xp: ModuleType, albedo: Vector, roughness: Array, metallic: Array, normal: Vector, view: Vector, light: Vector
) -> Vector:
    n = normalize(xp, normal)
    lit = dot(n, light) > 0
    nl = xp.where(lit, dot(n, light), 1)  # or the unlit side would put NaN into the gradient
    h = normalize(xp, [v + w for v, w in zip(view, light, strict=True)])
    nv = xp.clip(dot(n, view), min=1e-4)
    nh = xp.clip(dot(n, h), 0, 1)
    a2 = roughness**4
    lobe = nh * nh * (a2 - 1) + 1
    distribution = a2 / (math.pi * lobe * lobe)
    visibility = 0.5 / (nl * xp.sqrt(nv * nv * (1 - a2) + a2) + nv * xp.sqrt(nl * nl * (1 - a2) + a2))
    grazing = (1 - xp.clip(dot(view, h), 0, 1)) ** 5

    def channel(albedo: Array) -> Array:
        f0 = 0.04 + (albedo - 0.04) * metallic
        fresnel = f0 + (1 - f0) * grazing
        c = ((1 - fresnel) * (1 - metallic) * albedo / math.pi + distribution * visibility * fresnel) * nl
        return xp.where(lit, xp.exp(xp.log(c / (1 + c) + 1e-4) / 2.2), 0)  # these vectorise well, unlike pow

    return [channel(component) for component in albedo]


def reproject(
    xp: ModuleType, rotation: Vector, centre: Vector, lens: Vector, position: Vector, observed: Vector
) -> Vector:
    p = [a - b for a, b in zip(position, centre, strict=True)]
    still = dot(rotation, rotation) == 0
    angle = xp.sqrt(xp.where(still, 1, dot(rotation, rotation)))
    axis = [component / angle for component in rotation]
    cosine, sine = xp.where(still, 1, xp.cos(angle)), xp.where(still, 1, xp.sin(angle))
    across, along = cross(axis, p), dot(axis, p) * (1 - cosine)
    q = [p[i] * cosine + across[i] * sine + axis[i] * along for i in range(3)]
    uv = [q[0] / q[2], q[1] / q[2]]
    r2 = dot(uv, uv)
    return [uv[i] * (lens[0] * (1 + lens[1] * r2 + lens[2] * r2 * r2)) - observed[i] for i in range(2)]


def gaussian(
    xp: ModuleType, mean: Vector, scale: Vector, quaternion: Vector, sh: Vector, view: Array, eye: Array, focal: Array
) -> Vector:
    offset = [mean[i] - eye[i] for i in range(3)]
    p = [dot(view[i], offset) for i in range(3)]
    visible = p[2] >= 0.2
    depth = xp.where(visible, p[2], 1)
    x, y, z, w = normalize(xp, quaternion)
    columns = [
        [1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)],
        [2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)],
        [2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)],
    ]
    to_screen = [[focal[i] / depth * (view[i, j] - p[i] / depth * view[2, j]) for j in range(3)] for i in range(2)]
    u, v = ([dot(row, columns[k]) * scale[k] for k in range(3)] for row in to_screen)
    a, b, c = dot(u, u) + 0.3, dot(u, v), dot(v, v) + 0.3
    weights = basis(*normalize(xp, offset))
    centre = [focal[i] * p[i] / depth for i in range(2)]
    conic = [entry / (a * c - b * b) for entry in (c, -b, a)]
    colour = [xp.clip(dot(sh[i::3], weights) + 0.5, min=0) for i in range(3)]
    return [xp.where(visible, value, 0) for value in (*centre, *conic, *colour)]
