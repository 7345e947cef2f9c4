"""`vary` makes uniforms of constants and macros, which keep their values as defaults."""

import pickle

import pytest

import slangdiff as sd

GLSL = """
    #define SHIFT -HALF
    #define HALF 0.5
    #define SUM 1. + 2.
    #define STEPS 2
    #define LATE (clock * 2.)
    #if STEPS > 1
    #endif
    uniform float clock;
    const vec2 SCALE = vec2(2, 3);
    const float AREA = SCALE.x * SCALE.y;
    float twice = 2. * AREA;
    float moving = 1.;
    float f(float x) { moving++; return twice * x + SHIFT; }
"""
SLANG = """
    #define SHIFT -0.5
    static const float2 SCALE = float2(2, 3);
    static const float AREA = SCALE.x * SCALE.y;
    [Differentiable] float f(float x) { return 2 * AREA * x + SHIFT; }
"""


@pytest.mark.parametrize(("language", "source"), [("glsl", GLSL), ("slang", SLANG)])
def test_what_is_worked_out_from_a_varied_constant_follows_it(interpret, language, source):
    f = interpret(source, language=language, vary=["SCALE", "SHIFT"]).f
    gradients = f.vjp(1.0, 1.0, wrt=["SCALE", "SHIFT"])

    assert (list(gradients["SCALE"]), gradients["SHIFT"]) == ([6, 4], 1)
    assert f(1.0) == 12 - 0.5
    assert f(1.0, SCALE=[1, 5], SHIFT=100) == pickle.loads(pickle.dumps(f))(1.0, SCALE=[1, 5], SHIFT=100) == 110


def test_a_default_may_come_from_another(interpret):
    f = interpret(GLSL, language="glsl", vary=["SCALE", "AREA"]).f

    assert (f(1.0), f(1.0, SCALE=[0, 0]), f(1.0, AREA=1)) == (11.5, 11.5, 1.5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("SCALES", "no global constant or numeric macro: did you mean `SCALE`"),
        ("f", "no global constant"),
        ("clock", "a variable with no value"),
        ("SUM", "put its value in parentheses"),
        ("STEPS", "it decides what is compiled"),
        ("LATE", "it depends on `clock`"),
        ("moving", "cannot assign to `moving`, which is varied"),
        (3, "must be names of constants"),
    ],
)
def test_what_cannot_be_varied_is_refused(interpret, name, message):
    with pytest.raises(sd.Error, match=message):
        interpret(GLSL, language="glsl", vary=[name])
