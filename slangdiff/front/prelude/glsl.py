"""GLSL's built-in names, each with the types or the functions of the prelude that it stands for."""

from itertools import product

_SIZES = (2, 3, 4)
_ELEMENTS = {"": "float", "d": "double", "i": "int", "u": "uint", "b": "bool", "f16": "float16_t"}
_ELEMENTS |= {f"{kind[0]}{bits}": f"{kind}{bits}_t" for kind, bits in product(("int", "uint"), (8, 16, 64))}
_MATRICES = {"mat": "float", "dmat": "double", "f16mat": "half"}

# A `matCxR` is kept as a `floatCxR`, so that constructors and indices agree, and only products turn round.
_TYPES = {
    **{name: name for name in ("void", *_ELEMENTS.values())},
    **{f"{prefix}vec{n}": f"{element}{n}" for prefix, element in _ELEMENTS.items() for n in _SIZES},
    **{f"{name}{n}": f"{element}{n}x{n}" for name, element in _MATRICES.items() for n in _SIZES},
    **{f"{name}{c}x{r}": f"{element}{c}x{r}" for name, element in _MATRICES.items() for c in _SIZES for r in _SIZES},
}
_SAMPLERS = {
    **{f"sampler{x}": f"Sampler{x}" for x in ("1D", "2D", "3D", "Cube", "1DArray", "2DArray", "CubeArray")},
    **{f"{kind[0].lower()}sampler{x}": f"__{kind}Sampler{x}" for kind in ("Int", "Uint") for x in ("2D", "3D")},
}
# By their names in glsl_textures.slang. With no screen to choose a level, a bias is the level.
_LOOKUPS = {
    "texture": ("textureLod", *(f"texture{x}{lod}" for x in ("1D", "2D", "3D", "Cube") for lod in ("", "Lod"))),
    "textureProj": ("textureProjLod", "texture2DProj"),
    "textureGrad": ("textureGradOffset",),
    "texelFetch": ("texelFetchOffset",),
    **dict.fromkeys(("textureOffset", "textureLodOffset", "textureGather", "textureSize", "textureQueryLevels"), ()),
}
_SAME = (
    *("true", "false", "radians", "degrees", "sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "tanh", "asinh"),
    *("acosh", "atanh", "pow", "exp", "log", "exp2", "log2", "sqrt", "abs", "floor", "trunc", "round", "ceil"),
    *("fract", "modf", "min", "max", "clamp", "step", "smoothstep", "isnan", "isinf", "fma", "frexp", "ldexp"),
    *("length", "distance", "cross", "normalize", "faceforward", "reflect", "refract", "transpose", "determinant"),
    *("any", "all", "bitfieldExtract", "bitfieldInsert", "__length_of"),
)
_OWN = (  # in glsl.slang
    *("sign", "mod", "mix", "matrixCompMult", "outerProduct", "inverse", "not", "equal", "notEqual", "lessThan"),
    *("lessThanEqual", "greaterThan", "greaterThanEqual", "bitCount", "findLSB", "findMSB", "uaddCarry"),
    *("usubBorrow", "umulExtended", "imulExtended", "packDouble2x32", "unpackDouble2x32"),
)
_PACKINGS = ("Half2x16", "Unorm2x16", "Unorm4x8", "Snorm2x16", "Snorm4x8")
_RENAMED = {
    "inversesqrt": "rsqrt",
    "roundEven": "round",
    "floatBitsToInt": "asint",
    "floatBitsToUint": "asuint",
    "intBitsToFloat": "asfloat",
    "uintBitsToFloat": "asfloat",
    "bitfieldReverse": "reversebits",
    "__buffer": "RWStructuredBuffer",
    "__readonly_buffer": "StructuredBuffer",
    **{f"pack{form}": f"pack{form}" for form in _PACKINGS},
    **{f"unpack{form}": f"unpack{form}ToFloat" for form in _PACKINGS},
}

NAMES: dict[str, tuple[str, ...]] = {
    **{name: (meant,) for name, meant in (_TYPES | _SAMPLERS | _RENAMED).items()},
    **{name: (name,) for name in _SAME},
    **{name: (f"__glsl_{name}",) for name in _OWN},
    **{name: (f"__glsl_{own}",) for own, others in _LOOKUPS.items() for name in (own, *others)},
    "atan": ("atan", "atan2"),
    "dot": ("__glsl_dot", "dot"),
}

LACKING = {
    "this kind of texture or lookup": r"[iu]?(sampler|texture|image|subpassInput)([123]D|Cube|Buffer|External)\w*"
    r"|sampler|shadow[12]D\w*|(texture|texel|image)([A-Z]\w*)?",
    "a difference between neighbouring pixels": r"(dFd[xy]|fwidth)(Coarse|Fine)?",
    "a built-in variable of a pipeline stage": r"gl_\w+",
    "this part of a graphics stage": r"(Emit|End)(Stream)?(Vertex|Primitive)|interpolateAt\w+|ftransform",
    "an operation across invocations": r"barrier|(group)?[mM]emoryBarrier\w*|atomic[A-Z_]\w+|subgroup[A-Z]\w+",
    "a function that glslify imports": "__required",
}

CHANNELS = ("iChannel0", "iChannel1", "iChannel2", "iChannel3")
SHADERTOY = f"""
uniform vec3 iResolution;
uniform float iTime, iTimeDelta, iFrameRate, iSampleRate;
uniform int iFrame;
uniform vec4 iMouse, iDate;
uniform float iChannelTime[4];
uniform vec3 iChannelResolution[4];
uniform sampler2D {", ".join(CHANNELS)};
"""
