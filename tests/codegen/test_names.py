"""Whatever a file, its comments and its variables are called, the generated code builds and means the same."""

import os

import pytest

import slangdiff as sd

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
