"""The forms of expressions. `{float}` is any expression of that type and `{T}` one of the form's own type.

Holes with the same letter, as in `{float:a}`, hold the same expression. `{variable}` is a float that is no constant.
Each form is finite wherever its operands are.
"""

NARROW_INTEGERS = ["int8_t", "uint8_t", "int16_t", "uint16_t"]
WIDE_INTEGERS = ["int64_t", "uint64_t"]

LITERALS = {
    "float": ["0.0", "1.0", "(-1.0)", "2.0", "0.5", "0.25", "0.3", "(-0.7)", "1.3", "0.9", "(-0.4)", "0.1"],
    "double": ["0.5l", "1.0l", "(-0.3l)", "1.25l"],
    "int": ["0", "1", "2", "3", "(-1)", "5", "(-4)"],
    "uint": ["0u", "1u", "2u", "7u", "4294967295u", "2654435761u"],
    "bool": ["true", "false"],
    **{name: [f"{name}({k})" for k in (0, 1, 3, -1, 127, -128)] for name in NARROW_INTEGERS + WIDE_INTEGERS},
}

_ARITHMETIC = [
    "({T} + {T})",
    "({T} - {T})",
    "({T} * {T})",
    "({T} * {T})",
    "({T} / (1.5 + {T:a} * {T:a}))",
    "({bool} ? {T} : {T})",
]

_ELEMENTWISE = [
    *[*_ARITHMETIC, "(-{T})"] * 4,
    *["sin({T})", "cos({T})", "tanh({T})", "min({T}, {T})", "max({T}, {T})", "abs({T})"] * 2,
    "({T} / 3.0)",
    "({T:a} * {T:a})",
    "(sin({T:a}) * cos({T:a}))",
    "atan({T})",
    "exp(-abs({T}))",
    "exp2(sin({T}))",
    "log(1.25 + {T:a} * {T:a})",
    "log2(2.0 + cos({T}))",
    "sqrt(0.5 + abs({T}))",
    "rsqrt(1.0 + {T:a} * {T:a})",
    "rcp(2.0 + sin({T}))",
    "pow(1.5 + sin({T}), cos({T}))",
    "pow(tanh({T}), 2.0)",
    "pow(sin({T}), 3.0)",
    "tan(0.5 * sin({T}))",
    "asin(0.8 * sin({T}))",
    "acos(0.8 * cos({T}))",
    "sinh(sin({T}))",
    "cosh(cos({T}))",
    "atan2({T}, 1.5 + cos({T}))",
    "clamp({T}, -0.6, 0.8)",
    "clamp({T}, -abs({T}) - 0.1, abs({T}) + 0.1)",
    "saturate({T})",
    "lerp({T}, {T}, {T})",
    "smoothstep(-1.0, 1.5 + sin({T}), {T})",
    "mad({T}, {T}, {T})",
    "frac({T})",
    "floor({T})",
    "ceil({T})",
    "trunc({T})",
    "round({T} + 0.003)",
    "step({T}, {T})",
    "fmod({T}, 1.5 + sin({T}))",
    "select({T} < {T}, {T}, {T})",
    # Singular where they are discarded.
    "select({T:a} > 0.1, log({T:a}), {T})",
    "select({T:a} < 0.2, {T}, sqrt({T:a}) * {T})",
    "select(abs({T:a}) < 0.9, asin({T:a}), {T})",
]

_VECTOR = [
    *_ELEMENTWISE,
    *["({T} * {float})", "({float} + {T})"] * 6,
    "normalize({T:a} * {T:a} + 0.5)",
    "reflect({T}, {T})",
]

_MATRIX = [*_ARITHMETIC, "({T} * {float})", "sin({T})"]

_SIZED = [
    *(f"({{T}} {operator} {{T}})" for operator in ("+", "-", "*", "&", "|", "^", "<<", ">>")),
    *["(-{T})", "(~{T})", "abs({T})", "min({T}, {T})", "max({T}, {T})", "({bool} ? {T} : {T})"],
    *["@({int})", "@({uint})", "@(90.0 * {float})", "@({T} < {T})"],
    *(f"({{T}} {operator} @(2.5 * sin({{float}} + {{variable}})))" for operator in "/%"),
]

_LONG, _TALL, _WIDE = "{vector<float,9>}", "{matrix<float,9,2>}", "{matrix<float,2,9>}"

FORMS = {
    _LONG[1:-1]: [*_VECTOR, *[f"mul({_TALL}, {{float2}})", f"mul({{float2}}, {_WIDE})"] * 8],
    _TALL[1:-1]: [*_MATRIX, f"transpose({_WIDE})", "mul({T}, {float2x2})"],
    _WIDE[1:-1]: [*_MATRIX, f"transpose({_TALL})", "mul({float2x2}, {T})"],
    **{name: [form.replace("@", name) for form in _SIZED] for name in NARROW_INTEGERS + WIDE_INTEGERS},
    "double2": [*_ARITHMETIC, *["double2({float2})"] * 3, "({T} * {double})", "min({T}, {T})"],
    "bool2": ["({float2} < {float2})", "({int2} == {int2})", "(!{T})", "({T} != {T})", "select({T}, {T}, {T})"],
    "float": [
        *_ELEMENTWISE,
        *["dot({float2}, {float2})", "dot({float3}, {float3})", "float({int} % 4)", "float({double})"] * 2,
        "length({float3})",
        "distance({float2}, {float2})",
        "determinant({float2x2})",
        "float({uint} & 3u)",
        "float({bool})",
        "float(sign({T}))",
        "({T:a} > 0.2 ? {T} * rsqrt({T:a}) : {T})",
        "select({int:k} % 3 != 0, {T} / float({int:k} % 3), {T})",
    ],
    "float2": [*_VECTOR, *["mul({float2x2}, {T})", "mul({float2x3}, {float3})", "mul({float3}, {float3x2})"] * 4],
    "float3": [*_VECTOR, *["cross({T}, {T})", "float3({float2}, {float})", "mul({float2}, {float2x3})"] * 4],
    "float4": [*_VECTOR, *["float4({float2}, {float2})", "float4({float}, {float3})"] * 4],
    "float2x2": [*_MATRIX, "transpose({T})", "mul({T}, {T})", "mul({float2x3}, {float3x2})"],
    "float2x3": [*_MATRIX, "transpose({float3x2})", "mul({float2x2}, {T})"],
    "float3x2": [*_MATRIX, "transpose({float2x3})"],
    "double": [*_ARITHMETIC, *["double({float})"] * 5, "sqrt(1.0l + {T:a} * {T:a})", "abs({T})", "max({T}, {T})"],
    "int": [
        *["({T} + {T})", "({T} - {T})", "int(3.5 * sin({float}))"] * 3,
        "({T} * {T} % 11)",
        "({T} / 2)",
        "({T} % 3)",
        "({T} / (1 + ({T} & 3)))",
        "({T} & {T})",
        "({T} | {T})",
        "({T} ^ {T})",
        "({T} >> 1)",
        "(~{T})",
        "(-{T})",
        "abs({T})",
        "min({T}, {T})",
        "max({T}, {T})",
        "clamp({T}, -1, 3)",
        "int({bool})",
        "int({uint} % 7u)",
        "({bool} ? {T} : {T})",
    ],
    "uint": [
        *["uint({int})"] * 3,
        "({T} + {T})",
        "({T} - {T})",
        "({T} * {T})",
        "({T} ^ ({T} >> 3))",
        "({T} << ({T} & 7u))",
        "({T} / 3u)",
        "min({T}, {T})",
        "countbits({T})",
    ],
    "int2": ["({T} + {T})", "({T} - {int})", "({T} & 3)", "int2(3.5 * sin({float2}))", "max({T}, {T})"],
    "bool": [
        *["({float} < {float})", "({float} > {float})", "({float} <= {float})", "({float} >= {float})"] * 3,
        *["({int} < {int})", "({int} == {int})", "({int} != {int})", "(({int} & 1) == 0)"],
        *["({T} && {T})", "({T} || {T})"] * 2,
        "(!{T})",
        "({T} != {T})",
        "({uint} > {uint})",
        "({double} < {double})",
        "any({float2} < {float2})",
        "all({float3} > {float})",
    ],
}

# Slang leaves these undefined, but for the negation of a matrix, for which it emits C++ that does not build.
OUR_FORMS = {
    "float2": [f"mul({_WIDE}, {_LONG})", f"mul({_LONG}, {_TALL})"],
    "float2x2": ["(-{T})", f"mul({_WIDE}, {_TALL})"],
    "float2x3": ["(-{T})"],
    "float": ["round({T})", "max(log({T}), {T})", "min({T}, -log({T}))"],
    "int": [
        "({T} / int(2.5 * sin({float} + {variable})))",
        "({T} % int(2.5 * cos({float} + {variable})))",
        "({T} << {T})",
        "({T} >> {T})",
        "({T} * {T})",
        "int({float} * 2.5)",
    ],
    "uint": ["({T} % uint(2.5 * cos({float} + {variable})))", "({T} >> {T})", "uint({float} * 2.5)"],
}

# What keeps a value that goes round a loop from growing.
TAMERS = ["sin({})", "cos({})", "tanh({})", "(0.4 * {})"]

# Each writes the float `#`.
SIDE_EFFECTS = [
    "(# *= 0.5)",
    "sin(#++)",
    "cos(--#)",
    "(# = 0.3)",
    "({bool} ? 0.5 : (# -= 0.2))",
    "({bool} ? --# : 0.1)",
]

ATOMICS = ["Add", "Add", "Min", "Max", "Xor", "Exchange"]

# Not finite unless `@` is positive, and ways to add such a value to a variable only where it is.
SINGULAR = ["log(@)", "sqrt(@) * {float}", "{float} / max(@, 0.0)"]
DISCARDS = ["if (@ > 0.1) # += #;", "# += @ > 0.1 ? # : 0.0;", "# += select(@ > 0.1, #, 0.0);"]

# Functions of (x, y) with their partial derivatives, for custom derivatives that are written out.
CLOSED_FORMS = [
    ("sin(x) * y", "cos(x) * y", "sin(x)"),
    ("x * x - y", "2.0 * x", "-1.0"),
    ("tanh(x + y)", "1.0 - tanh(x + y) * tanh(x + y)", "1.0 - tanh(x + y) * tanh(x + y)"),
]

# `@` is another variable's name.
ODD_NAMES = """
    d_@ d_@ d_@ @_x @_y @_0 @_1 @_2 @_tape @_saved @_out @_sum @_p @_d _@ @_ i j k t1 t2 mask going row rows
    start segment
    level trips count rounds group lane element turn result d_result scratch stay sum fmin fabs fmax rint convert_int
    as_int sd_fma_f kernel local global constant restrict signed read_only vec3 mat2 input output filter common main
    gl_Position M_PI NAN INFINITY FLT_MAX float8 int16 uchar ulong barrier get_local_id
""".split()  # noqa: SIM905
