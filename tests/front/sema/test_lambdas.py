"""Lambdas, and functions as arguments."""

import pytest

import slangdiff as sd


def test_a_lambda_keeps_what_it_captured_when_it_was_made(interpret):
    module = interpret("""
        struct Scaler {
            int factor;
            IFunc<int, int> after(int shift) { return (int x) => ((int y) => factor * y + shift)(x + 1); }
        }
        int2 f(int n) {
            let add = (int x) => x + n;
            Scaler scaler = { 10 };
            let scale = scaler.after(n);
            n = 1000;
            scaler.factor = 0;
            return int2(add(1), scale(2));
        }
    """)
    assert module.f(5).tolist() == [6, 35]


def test_a_function_is_passed_by_name_or_as_a_lambda(anywhere):
    module = anywhere("""
        T twice<T>(functype (T) -> T f, T x) { return f(f(x)); }
        float once(functype (float) -> float f, float x) { return f(x); }
        float square(float x) { return x * x; }
        float3 f(float x, bool c) {
            IFunc<float, float> chosen = (float y) => y + x;
            if (c) chosen = (float y) => -y;
            return float3(twice(square, x), once(abs, -x), twice(chosen, 1.0));
        }
    """)
    assert module.f(3.0, [False, True]).tolist() == [[81, 3, 7], [81, 3, 1]]


def test_derivatives_pass_through_the_parameters_and_the_captures_of_a_lambda(interpret):
    module = interpret("""
        [Differentiable] T twice<T : IDifferentiable, F : IDifferentiableFunc<T, T>>(F f, T x) { return f(f(x)); }
        [Differentiable] float f(float x, float k, DiffTensorView table) {
            let term = (float y, int i) => k * y * table[i];
            return term(x, 0) + term(k, 1) + twice((float y) => y * y, x);
        }
    """)
    gradients = module.f.vjp((2.0, 3.0, [5.0, 7.0]), 1.0)

    # It is 5 k x + 7 k**2 + x**4.
    assert (gradients["x"], gradients["k"], gradients["table"].tolist()) == (15 + 32, 10 + 42, [6, 9])


def test_a_lambda_that_loses_a_derivative_is_no_error_until_that_is_needed(interpret):
    source = "float plain(float x) { return x * x; } float f(float x) { return ((float y) => plain(y))(x); }"

    assert interpret(source).f(3.0) == 9
    with pytest.raises(sd.CompileError, match="not differentiable"):
        interpret(source.replace("float f", "[Differentiable] float f"))


def test_a_functype_says_nothing_of_derivatives(interpret):
    with pytest.raises(sd.CompileError, match="not differentiable"):
        interpret("[Differentiable] float f(functype (float) -> float g, float x) { return g(x); }")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return dynamically((float y) => y * x, 1.0);", "what this lambda captures is lost"),
        ("return generically((float y) => y * x, 1.0);", "not differentiable in `g`"),
        ("return generically((float y) => plain(y), x);", "requires it to be"),
        ("return dynamically((float y) => plain(y), x);", "requires it to be"),
        ("let g = () => { x = 1.0; }; return x;", "cannot assign to `x` inside a lambda"),
        ("let g = (float y) => { if (y < 0) return 0; return y; }; return g(x);", "returns `int` first"),
        ("return plain(plain);", "is a function, not a value"),
    ],
)
def test_what_would_go_wrong_with_a_lambda_is_refused(interpret, body, message):
    with pytest.raises(sd.CompileError, match=message):
        interpret(f"""
            float plain(float x) {{ return x * x; }}
            [Differentiable] float dynamically(IDifferentiableFunc<float, float> g, float x) {{ return g(x); }}
            [Differentiable] float generically<G : IDifferentiableFunc<float, float>>(G g, float x) {{ return g(x); }}
            [Differentiable] float f(float x) {{ {body} }}
        """).f.vjp((1.0,), 1.0)
