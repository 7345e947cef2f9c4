"""NVIDIA Warp on the CPU, where it uses one core. Only the adjoint kernel is launched: it replays the primal itself.

Warp does not replay a run-time loop in reverse, so a gradient through one is wrong. Every loop here is therefore
unrolled, with a condition in the place of `break`, and has a function as its body so that the code stays small.
"""

import numpy as np
import warp as wp

from benchmarks.inputs import TEXTURE_SIDE, Inputs, inputs
from benchmarks.peers import Job

STEPS = int(inputs("pendulum", shrink=256).args["steps"])

wp.config.log_level = wp.LOG_WARNING
wp.config.max_unroll = STEPS

Floats, Vec2s, Vec3s, Vec4s = (wp.array(dtype=kind) for kind in (float, wp.vec2, wp.vec3, wp.vec4))
Vec3Grid = wp.array2d(dtype=wp.vec3)
vec8, vec16 = (wp.types.vector(length, float) for length in (8, 16))
kernel = wp.kernel(module="unique")  # so that a workload compiles nothing of the others


@wp.func
def tone_map(c: float):
    return wp.pow(c / (1.0 + c) + 1e-4, 1.0 / 2.2)


@kernel
def brdf(albedo: Vec3s, roughness: Floats, metallic: Floats, normal: Vec3s, view: Vec3s, light: Vec3s, out: Vec3s):
    i = wp.tid()
    n = wp.normalize(normal[i])
    nl = wp.dot(n, light[i])
    if nl > 0.0:
        h = wp.normalize(view[i] + light[i])
        nv = wp.max(wp.dot(n, view[i]), 1e-4)
        nh = wp.clamp(wp.dot(n, h), 0.0, 1.0)
        a = roughness[i] * roughness[i]
        a2 = a * a
        lobe = nh * nh * (a2 - 1.0) + 1.0
        distribution = a2 / (wp.pi * lobe * lobe)
        visibility = 0.5 / (nl * wp.sqrt(nv * nv * (1.0 - a2) + a2) + nv * wp.sqrt(nl * nl * (1.0 - a2) + a2))
        f0 = wp.lerp(wp.vec3(0.04), albedo[i], metallic[i])
        fresnel = f0 + (wp.vec3(1.0) - f0) * wp.pow(1.0 - wp.clamp(wp.dot(view[i], h), 0.0, 1.0), 5.0)
        diffuse = wp.cw_mul(wp.vec3(1.0) - fresnel, albedo[i]) * ((1.0 - metallic[i]) / wp.pi)
        c = (diffuse + distribution * visibility * fresnel) * nl
        out[i] = wp.vec3(tone_map(c.x), tone_map(c.y), tone_map(c.z))


@wp.func
def rotate(axis_angle: wp.vec3, p: wp.vec3):
    angle = wp.length(axis_angle)
    if angle == 0.0:
        return p + wp.cross(axis_angle, p)
    axis = axis_angle / angle
    cosine = wp.cos(angle)
    return p * cosine + wp.cross(axis, p) * wp.sin(angle) + axis * (wp.dot(axis, p) * (1.0 - cosine))


@kernel
def reproject(rotation: Vec3s, centre: Vec3s, lens: Vec3s, position: Vec3s, observed: Vec2s, out: Vec2s):
    i = wp.tid()
    q = rotate(rotation[i], position[i] - centre[i])
    uv = wp.vec2(q.x, q.y) / q.z
    r2 = wp.dot(uv, uv)
    k = lens[i]
    out[i] = uv * (k.x * (1.0 + k.y * r2 + k.z * r2 * r2)) - observed[i]


@wp.func
def swing(state: wp.vec2, stiffness: float, damping: float, drive: float):
    speed = state.y + 0.01 * (drive - stiffness * wp.sin(state.x) - damping * state.y)
    return wp.vec2(state.x + 0.01 * speed, speed)


@kernel
def pendulum(start: Vec2s, stiffness: Floats, damping: Floats, steps: int, out: Vec2s):
    i = wp.tid()
    state = start[i]
    k, c = stiffness[i], damping[i]
    for step in range(STEPS):
        state = swing(state, k, c, 0.5 * wp.cos(float(step) * 0.01))
    out[i] = state


@wp.func
def field(p: wp.vec3, spheres: Vec4s):
    total = 0.0
    for k in range(8):
        sphere = spheres[k]
        total += wp.exp(-6.0 * (wp.length(p - wp.vec3(sphere.x, sphere.y, sphere.z)) - sphere.w))
    return -wp.log(total) / 6.0


@kernel
def raymarch(pixel: Vec2s, spheres: Vec4s, out: Floats):
    i = wp.tid()
    direction = wp.normalize(wp.vec3(pixel[i].x, pixel[i].y, 2.0))
    t, d = 0.0, 1.0
    for _ in range(32):
        if d >= 1e-3 and t <= 5.0:
            d = field(wp.vec3(0.0, 0.0, -3.0) + t * direction, spheres)
            t += d
    out[i] = t


@wp.func
def blend(state: wp.vec4, d: wp.vec2, k: wp.vec3, tint: wp.vec4):
    """`state` is the colour and the transmittance."""
    alpha = wp.min(0.99, tint.w * wp.exp(-0.5 * (k.x * d.x * d.x + k.z * d.y * d.y) - k.y * d.x * d.y))
    if alpha < 1.0 / 255.0 or state.w < 1e-4:
        return state
    return state + wp.vec4(tint.x, tint.y, tint.z, -1.0) * (alpha * state.w)


@kernel
def splat(pixel: Vec2s, centres: Vec2s, conics: Vec3s, colours: Vec4s, out: Vec3s):
    i = wp.tid()
    state, at = wp.vec4(0.0, 0.0, 0.0, 1.0), pixel[i]
    for k in range(64):
        state = blend(state, at - centres[k], conics[k], colours[k])
    out[i] = wp.vec3(state.x, state.y, state.z)


@wp.func
def neuron(hidden: Floats, row: int, a: vec16):
    total = 0.0
    for j in range(16):
        total += hidden[16 * row + j] * a[j]
    return wp.tanh(total)


@kernel
def mlp(pixel: Vec2s, first: Vec3s, hidden: Floats, last: Vec3s, out: Vec3s):
    i = wp.tid()
    a, point = vec16(), wp.vec3(pixel[i].x, pixel[i].y, 1.0)
    for k in range(16):
        a[k] = wp.sin(wp.dot(first[k], point))
    colour = wp.vec3()
    for k in range(16):
        colour += last[k] * neuron(hidden, k, a)
    out[i] = colour


@wp.func
def radiance(sh: Vec3Grid, i: int, direction: wp.vec3):
    x, y, z = direction.x, direction.y, direction.z
    xx, yy, zz = x * x, y * y, z * z
    colour = (
        0.28209479 * sh[i, 0]
        + 0.48860251 * (z * sh[i, 2] - y * sh[i, 1] - x * sh[i, 3])
        + 1.09254843 * (x * y * sh[i, 4] - y * z * sh[i, 5] - x * z * sh[i, 7])
        + 0.31539157 * (2.0 * zz - xx - yy) * sh[i, 6]
        + 0.54627422 * (xx - yy) * sh[i, 8]
        - 0.59004359 * (y * (3.0 * xx - yy) * sh[i, 9] + x * (xx - 3.0 * yy) * sh[i, 15])
        + 2.89061144 * x * y * z * sh[i, 10]
        - 0.45704580 * (4.0 * zz - xx - yy) * (y * sh[i, 11] + x * sh[i, 13])
        + 0.37317633 * z * (2.0 * zz - 3.0 * xx - 3.0 * yy) * sh[i, 12]
        + 1.44530572 * z * (xx - yy) * sh[i, 14]
    )
    return wp.max(colour + wp.vec3(0.5), wp.vec3(0.0))


@kernel
def gaussian(
    mean: Vec3s,
    scale: Vec3s,
    quaternion: Vec4s,
    sh: Vec3Grid,
    view: wp.mat33,
    eye: wp.vec3,
    focal: wp.vec2,
    out: wp.array(dtype=vec8),
):
    i = wp.tid()
    offset = mean[i] - eye
    p = view * offset
    if p.z >= 0.2:
        q = wp.normalize(quaternion[i])
        axes = wp.quat_to_matrix(wp.quat(q.x, q.y, q.z, q.w)) * wp.diag(scale[i])
        u = (view[0] - view[2] * (p.x / p.z)) * (focal.x / p.z) * axes
        v = (view[1] - view[2] * (p.y / p.z)) * (focal.y / p.z) * axes
        a, b, c = wp.dot(u, u) + 0.3, wp.dot(u, v), wp.dot(v, v) + 0.3
        conic = wp.vec3(c, -b, a) / (a * c - b * b)
        colour = radiance(sh, i, wp.normalize(offset))
        out[i] = vec8(focal.x * p.x / p.z, focal.y * p.y / p.z, conic.x, conic.y, conic.z, colour.x, colour.y, colour.z)


@kernel
def bilinear(texels: Vec3Grid, uv: Vec2s, target: Vec3s, out: Floats):
    i = wp.tid()
    position = uv[i] * float(TEXTURE_SIDE) - wp.vec2(0.5)
    x, y = wp.floor(position.x), wp.floor(position.y)
    left, right = wp.max(int(x), 0), wp.min(int(x) + 1, TEXTURE_SIDE - 1)
    above, below = wp.max(int(y), 0), wp.min(int(y) + 1, TEXTURE_SIDE - 1)
    top = wp.lerp(texels[above, left], texels[above, right], position.x - x)
    bottom = wp.lerp(texels[below, left], texels[below, right], position.x - x)
    out[i] = wp.length_sq(wp.lerp(top, bottom, position.y - y) - target[i])


WORKLOADS = {k.func.__name__: k for k in (brdf, reproject, pendulum, raymarch, splat, mlp, gaussian, bilinear)}


def upload(array: np.ndarray, kind: object, wanted: bool) -> object:
    if hasattr(kind, "ndim"):
        return wp.array(array, dtype=kind.dtype, device="cpu", requires_grad=wanted)
    return kind(*array.ravel().tolist())


def prepare(name: str, inputs: Inputs) -> Job:
    kinds = {argument.label: argument.type for argument in WORKLOADS[name].adj.args}
    args = {key: upload(array, kinds[key], key in inputs.wrt) for key, array in inputs.args.items()}
    cotangent = upload(inputs.cotangent, kinds["out"], wanted=False)
    out = upload(np.zeros_like(inputs.cotangent), kinds["out"], wanted=True)
    values = [*args.values(), out]
    adjoints = [value.grad if isinstance(value, wp.array) else value for value in values]

    def vjp() -> None:
        for key in inputs.wrt:
            args[key].grad.zero_()
        out.grad.assign(cotangent)  # the adjoint kernel consumes it
        wp.launch(WORKLOADS[name], inputs.count, values, adj_inputs=adjoints, adjoint=True, device="cpu")

    return Job(vjp, lambda: {key: args[key].grad.numpy() for key in inputs.wrt})
