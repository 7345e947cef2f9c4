"""Whatever a file, its comments and its variables are called, the generated code builds and means the same."""

import os

import pytest

import slangdiff as sd
from slangdiff.cli import main
from slangdiff.runtime import selection

RESERVED = ("restrict", "M_PI", "NAN", "input", "gl_Position", "a__b", "vec3", "fabs", "get_global_id", "größe")
RESERVED += ("long" * 300 + "a", "long" * 300 + "b")
SOURCE = f"""
    struct global : IDifferentiable {{ float kernel; }}
    [Differentiable] float main(global local, {", ".join(f"float {name}" for name in RESERVED)})
    {{
        float signed = abs(local.kernel); // é 日本 */ #error ??/

        return signed * {" * ".join(RESERVED)};
    }}
"""


@pytest.mark.skipif(os.name != "posix", reason="Windows allows no such name")
@pytest.mark.parametrize("target", ["opencl", "glsl"])
def test_reserved_words_and_an_awkward_file_name(request, tmp_path, target):
    request.getfixturevalue("opengl" if target == "glsl" else "opencl")
    path = tmp_path / "my shaders*" / "é\n#error ??\\"
    path.parent.mkdir()
    path.write_text(SOURCE, "utf-16", newline="\r\n")

    gradients = sd.load(path, target, device=0, schedule="items").main.vjp(({"kernel": -3}, *[2] * len(RESERVED)), 1)

    product = 2 ** len(RESERVED)
    assert gradients == {"local": {"kernel": -product}} | dict.fromkeys(RESERVED, 3 * product / 2)


MACROS = ("MAX_WORK_DIM", "INTTYPE", "IMG_RO_AQ", "SPIR_ADDRESS_SPACE_LOCAL", "ALIGN4", "kernel_exec")  # PoCL's


def test_a_parameter_may_have_the_name_of_a_drivers_macro(on_opencl):
    f = on_opencl(f"float f({', '.join(f'float {x}' for x in MACROS)}) {{ return {' * '.join(MACROS)}; }}").f
    assert f(*[2] * len(MACROS)) == 2 ** len(MACROS)


def test_translated_code_keeps_such_names_for_structs_members_and_functions(opencl, tmp_path):
    source, code = tmp_path / "macros.slang", tmp_path / "macros.cl"
    source.write_text("struct INTTYPE { float IMG_RO_AQ; }; float ALIGN4(INTTYPE s) { return s.IMG_RO_AQ; }")
    assert main(["translate", str(source), "-f", "ALIGN4", "--functions-only", "-o", str(code)]) == 0
    user = "kernel void user(global float *x) { INTTYPE s; s.IMG_RO_AQ = *x; *x = ALIGN4(s); }"
    assert selection.select(opencl).build(code.read_text() + user, "user").num_args == 1
