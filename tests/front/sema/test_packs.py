"""Variadic generics."""

import pytest

import slangdiff as sd


def test_a_pack_is_expanded_in_order_in_statements_arguments_and_lists(interpret):
    module = interpret("""
        int digits<each T : __BuiltinArithmeticType>(int start, expand each T values)
        {
            expand(start = 10 * start + __intCast<int>(each values));
            return start;
        }
        int doubled<each T : __BuiltinArithmeticType>(T values) { return digits(0, expand each values + each values); }
        int counted<each T : __BuiltinArithmeticType>(T values) { return digits(countof(T), values); }
        int3 listed<each T>(T values) where T == int { return { expand each values }; }
        void bump<each T : __BuiltinArithmeticType>(inout expand each T values) { expand each values += (each T)(1); }
        int4 f(int n) { return int4(digits(n), digits(n, 2u, 3.5), doubled(n, 4), counted(n, 9, 8)); }
        int3 g(int n) { float x = 7; bump(n, x); return listed(n, int(x), 0); }
    """)

    assert module.f(1).tolist() == [1, 123, 28, 3198]
    assert module.g(1).tolist() == [2, 8, 0]


def test_an_overload_with_no_pack_can_end_a_recursion_over_one(interpret):
    module = interpret("""
        struct Product
        {
            [Differentiable] static float of(float x) { return x; }
            [Differentiable] static float of<each T : __BuiltinFloatingPointType>(float x, T rest)
            {
                return x * of(expand __realCast<float>(each rest));
            }
        }
        [Differentiable] float cube(float x) { return Product.of(x, x, x); }
    """)

    assert module.cube.vjp((2.0,), 1.0)["x"] == 3 * 2.0**2


def test_a_variadic_type_has_a_form_for_each_length(interpret):
    module = interpret("""
        struct Shape<let each Sizes : int> { static int count() { int n = 1; expand n *= each Sizes; return n; } }
        interface IMix<each T> { float mix(expand each T parts); }
        struct Blend : IMix<float, int> { float mix(float x, int n) { return x * n; } }
        extension<each T> Tuple<int, expand each T> { int others() { return countof(T); } }
        int4 f(int n) {
            IMix<float, int> mixer = Blend();
            return int4(Shape<2, 3, 4>.count(), Shape<>.count(), mixer.mix(1.5, n), makeTuple(n, 1.0, 2u).others());
        }
    """)
    assert module.f(4).tolist() == [24, 1, 6, 2]


def test_a_tuple_expands_as_a_pack_does_and_keeps_its_derivatives(interpret):
    module = interpret("""
        [Differentiable] float product<each T : __BuiltinFloatingPointType>(expand each T factors) {
            float result = 1.0;
            expand result *= (each factors).toFloat();
            return result;
        }
        [Differentiable] float ends<each T : __BuiltinFloatingPointType>(Tuple<T> all) {
            return product(expand each all);
        }
        [Differentiable] float rest<each T : __BuiltinFloatingPointType>(T all) {
            return __first(all).toFloat() + product(__trimFirst(all));
        }
        [Differentiable] float f(float x) {
            var parts = makeTuple(x, 2.0, 3.0);
            parts._2_0 = makeTuple(x * x, 5.0 * x);
            return ends(parts) + rest(expand each parts);
        }
    """)
    # It is 10 x**3 + 5 x + 2 x**2.
    assert module.f.vjp((2.0,), 1.0)["x"] == 30 * 4 + 5 + 8


@pytest.mark.parametrize(
    "source",
    [
        "float g<each T>(T x) { return g(x, x); }",
        "float g<each T>(T x) { let held = x; return 1; }",
        "[Differentiable] [BackwardDerivative(h)] float g<each T>(T x) { return 1; } void h<each T>(T x, float d) {}",
        "[Differentiable] float g<each T>(T x) { return 1; } [BackwardDerivativeOf(g)] void h<each T>(T x, float d) {}",
    ],
)
def test_what_cannot_be_written_out_is_refused(interpret, source):
    module = interpret(source + "float f(float x) { return g(x); }")

    with pytest.raises(sd.CompileError, match="variadic generic"):
        module.f(1.0)
