"""Dr.Jit's LLVM back end, frozen so that a call replays its kernels without tracing.

Neither way of writing a loop wins everywhere, so there are two peers: long loops symbolic, or everything unrolled.
"""

from collections.abc import Callable
from typing import Any

import drjit as dr
import numpy as np
from drjit.llvm.ad import Array2f, Array3f, Array4f, ArrayXf, Bool, Float, Int32, Matrix3f, UInt32

from benchmarks.inputs import TEXTURE_SIDE, Inputs
from benchmarks.peers import Job, Unavailable
from benchmarks.peers.harmonics import basis

State = tuple[Any, ...]
# Runs `state = body(i, *state)` up to `count` times, in each lane until the state's first item is false.
Loop = Callable[[int, Callable[..., State], State], State]

VECTORS = {2: Array2f, 3: Array3f, 4: Array4f}


def symbolic(count: int, body: Callable[..., State], state: State) -> State:
    return dr.while_loop(
        state=(UInt32(0), *state),
        cond=lambda i, active, *_: active & (i < count),
        body=lambda i, *rest: (i + 1, *body(i, *rest)),
        max_iterations=count,
    )[1:]


def unrolled(count: int, body: Callable[..., State], state: State) -> State:
    for i in range(count):
        state = tuple(dr.select(state[0], new, old) for new, old in zip(body(UInt32(i), *state), state, strict=True))
    return state


def clip(x: Float, low: float, high: float) -> Float:
    """`dr.clip`, `dr.minimum` and `dr.maximum` use an instruction that LLVM 15 aborts on."""
    return dr.select(x < low, low, dr.select(x > high, high, x))


def brdf(
    _: Loop, albedo: Array3f, roughness: Float, metallic: Float, normal: Array3f, view: Array3f, light: Array3f
) -> Any:
    n = dr.normalize(normal)
    lit = dr.dot(n, light) > 0
    nl = dr.select(lit, dr.dot(n, light), 1)  # or the unlit side would put NaN into the gradient
    h = dr.normalize(view + light)
    nv = clip(dr.dot(n, view), 1e-4, dr.inf)
    nh = clip(dr.dot(n, h), 0, 1)
    a2 = roughness**4
    distribution = a2 / (dr.pi * dr.square(nh * nh * (a2 - 1) + 1))
    visibility = 0.5 / (nl * dr.sqrt(nv * nv * (1 - a2) + a2) + nv * dr.sqrt(nl * nl * (1 - a2) + a2))
    f0 = dr.lerp(0.04, albedo, metallic)
    fresnel = f0 + (1 - f0) * (1 - clip(dr.dot(view, h), 0, 1)) ** 5
    c = ((1 - fresnel) * (1 - metallic) * albedo * dr.inv_pi + distribution * visibility * fresnel) * nl
    return dr.select(lit, dr.power(c / (1 + c) + 1e-4, 1 / 2.2), 0)


def reproject(_: Loop, rotation: Array3f, centre: Array3f, lens: Array3f, position: Array3f, observed: Array2f) -> Any:
    p = position - centre
    still = dr.squared_norm(rotation) == 0
    angle = dr.sqrt(dr.select(still, 1, dr.squared_norm(rotation)))
    axis = rotation / angle
    sine, cosine = (dr.select(still, 1, value) for value in dr.sincos(angle))
    q = p * cosine + dr.cross(axis, p) * sine + axis * (dr.dot(axis, p) * (1 - cosine))
    uv = q.xy / q.z
    r2 = dr.squared_norm(uv)
    return uv * (lens.x * (1 + lens.y * r2 + lens.z * r2 * r2)) - observed


def pendulum(loop: Loop, start: Array2f, stiffness: Float, damping: Float, steps: int) -> Any:
    dt = 0.01

    def step(i: UInt32, active: Bool, angle: Float, speed: Float) -> State:
        speed = speed + dt * (0.5 * dr.cos(Float(i) * dt) - stiffness * dr.sin(angle) - damping * speed)
        return active, angle + dt * speed, speed

    return Array2f(*loop(steps, step, (Bool(True), start.x, start.y))[1:])


def row(kind: Any, table: Float, index: UInt32, like: Float) -> Any:
    """One row of a shared table. The index has the batch's width, so the gradient is scattered in the same kernel."""
    return dr.gather(kind, table, index + dr.zeros(UInt32, dr.width(like)))


def raymarch(loop: Loop, pixel: Array2f, spheres: Float) -> Any:
    direction = dr.normalize(Array3f(pixel.x, pixel.y, 2))

    def fetch() -> list[Array4f]:
        return [row(Array4f, spheres, UInt32(i), pixel.x) for i in range(8)]

    # Fetching once saves scatters, but Dr.Jit 1.5 aborts when a symbolic loop differentiates through that.
    hoisted = fetch() if loop is unrolled else None

    def step(_i: UInt32, _active: Bool, t: Float) -> State:
        p = dr.fma(t, direction, Array3f(0, 0, -3))
        d = dr.log(sum(dr.exp(-6 * (dr.norm(p - sphere.xyz) - sphere.w)) for sphere in hoisted or fetch())) * (-1 / 6)
        return (d >= 1e-3) & (t + d <= 5), t + d

    return loop(32, step, (Bool(True), dr.zeros(Float, dr.width(pixel))))[1]


def splat(loop: Loop, pixel: Array2f, centres: Float, conics: Float, colours: Float) -> Any:
    def blend(i: UInt32, _active: Bool, colour: Array3f, transmittance: Float) -> State:
        d = pixel - row(Array2f, centres, i, pixel.x)
        k, tint = row(Array3f, conics, i, pixel.x), row(Array4f, colours, i, pixel.x)
        alpha = clip(tint.w * dr.exp(-0.5 * (k.x * d.x * d.x + k.z * d.y * d.y) - k.y * d.x * d.y), -dr.inf, 0.99)
        weight = dr.select(alpha < 1 / 255, 0, alpha) * transmittance
        return transmittance - weight >= 1e-4, dr.fma(tint.xyz, weight, colour), transmittance - weight

    width = dr.width(pixel)
    return loop(64, blend, (Bool(True), dr.zeros(Array3f, width), dr.ones(Float, width)))[1]


def mlp(loop: Loop, pixel: Array2f, first: Float, hidden: Float, last: Float) -> Any:
    point = Array3f(pixel.x, pixel.y, 1)
    a = [dr.sin(dr.dot(row(Array3f, first, UInt32(i), pixel.x), point)) for i in range(16)]

    def neuron(i: UInt32, active: Bool, colour: Array3f) -> State:
        total = sum(row(Float, hidden, 16 * i + j, pixel.x) * a[j] for j in range(16))
        return active, dr.fma(row(Array3f, last, i, pixel.x), dr.tanh(total), colour)

    return loop(16, neuron, (Bool(True), dr.zeros(Array3f, dr.width(pixel))))[1]


def gaussian(
    _: Loop, mean: Array3f, scale: Array3f, quaternion: Array4f, sh: ArrayXf, view: Float, eye: Float, focal: Float
) -> Any:
    rows = [dr.gather(Array3f, view, UInt32(i)) for i in range(3)]
    lens, offset = dr.gather(Array2f, focal, UInt32(0)), mean - dr.gather(Array3f, eye, UInt32(0))
    p = Array3f(*(dr.dot(axis, offset) for axis in rows))
    visible = p.z >= 0.2
    inverse_depth = dr.rcp(dr.select(visible, p.z, 1))
    x, y, z, w = dr.normalize(quaternion)
    unrotate = Matrix3f(
        [1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)],
        [2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)],
        [2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)],
    )
    u, v = (unrotate @ (lens[i] * inverse_depth * (rows[i] - p[i] * inverse_depth * rows[2])) * scale for i in range(2))
    a, b, c = dr.squared_norm(u) + 0.3, dr.dot(u, v), dr.squared_norm(v) + 0.3
    weights = basis(*dr.normalize(offset))
    colour = [clip(sum(weight * sh[3 * k + i] for k, weight in enumerate(weights)) + 0.5, 0, dr.inf) for i in range(3)]
    values = (*(lens * p.xy * inverse_depth), *(Array3f(c, -b, a) / (a * c - b * b)), *colour)
    return ArrayXf([dr.select(visible, value, 0) for value in values])


def bilinear(_: Loop, texels: Float, uv: Array2f, target: Array3f) -> Any:
    position = uv * TEXTURE_SIDE - 0.5
    corner = dr.floor(position)
    t = position - corner

    def texel(down: int, right: int) -> Array3f:
        y, x = (Int32(clip(value, 0, TEXTURE_SIDE - 1)) for value in (corner.y + down, corner.x + right))
        return dr.gather(Array3f, texels, y * TEXTURE_SIDE + x)

    colour = dr.lerp(dr.lerp(texel(0, 0), texel(0, 1), t.x), dr.lerp(texel(1, 0), texel(1, 1), t.x), t.y)
    return dr.squared_norm(colour - target)


WORKLOADS: dict[str, Callable[..., Any]] = {
    f.__name__: f for f in (brdf, reproject, pendulum, raymarch, splat, mlp, gaussian, bilinear)
}


def upload(array: np.ndarray, shared: bool) -> Any:
    if array.dtype.kind == "i":
        return int(array)
    if shared or array.ndim == 1:
        return Float(array.ravel())
    components = [Float(np.ascontiguousarray(column)) for column in array.reshape(len(array), -1).T]
    return VECTORS.get(len(components), ArrayXf)(components)


def require_llvm() -> None:
    if not dr.has_backend(dr.JitBackend.LLVM):
        raise Unavailable("it found no LLVM library; set DRJIT_LIBLLVM_PATH")


def prepare(name: str, inputs: Inputs, loop: Loop = symbolic) -> Job:
    require_llvm()
    args = {key: upload(array, key in inputs.shared) for key, array in inputs.args.items()}
    cotangent = upload(inputs.cotangent, shared=False)
    latest: dict[str, Any] = {}

    @dr.freeze
    def backward(args: dict[str, Any], cotangent: Any) -> Any:
        wanted = {key: type(args[key])(args[key]) for key in inputs.wrt}
        dr.enable_grad(wanted)
        result = WORKLOADS[name](loop, **(args | wanted))
        dr.set_grad(result, cotangent)
        return dr.backward_to(wanted)

    def vjp() -> None:
        latest.clear()
        latest.update(backward(args, cotangent))
        dr.eval(latest)
        dr.sync_thread()

    return Job(vjp, lambda: {key: inputs.interleaved(key, np.array(g)) for key, g in latest.items()})


def prepare_unrolled(name: str, inputs: Inputs) -> Job:
    return prepare(name, inputs, unrolled)
