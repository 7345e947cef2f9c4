"""The prelude: all of it checks, little of it is read, and its functions agree with mathematics."""

import math

import numpy as np
import pytest
from pytest import approx

from slangdiff.front import prelude
from slangdiff.front.sema.model.symbols import Container, Function
from slangdiff.front.sema.program import check_text


def functions_in(symbol):
    if isinstance(symbol, Container):
        return [each for group in symbol.members.values() for member in group for each in functions_in(member)]
    is_variadic = any(each.is_pack for each in symbol.syntax.generics)  # checked only once it is written out
    return [symbol] if isinstance(symbol, Function) and symbol.syntax.body and not is_variadic else []


def test_every_declaration_is_indexed_under_its_name_and_checks():
    program, index = check_text(""), prelude.index()
    world = program._world
    for name in index.members:
        world.library.declare_providers(name)
    symbols = [provider for group in world.providers.values() for provider in group]
    world.library.has_cooperative_vectors = True
    for name, chunks in index.names.items():
        assert len(world.library.find(name)) == len(chunks) + len(index.cooperative.get(name, [])), name
        symbols += world.library.find(name)

    bodies = [program.body(function) for symbol in symbols for function in functions_in(symbol)]

    assert len(bodies) > 100


def test_only_what_is_named_is_declared():
    program = check_text("float f(float3 v) { return sin(length(v)); }")

    declared = program._world.library.module.tables[()]

    assert {name for name in declared if not name.startswith("__")} == {"sin", "length"}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sqrt(4)", 2),
        ("lerp(float2(1, 2), 4, 0.25)", [1.75, 2.5]),
        ("smoothstep(0, 2, float3(-1, 0.5, 3))", [0, 0.25**2 * 2.5, 1]),
        ("step(1, float3(0, 1, 2))", [0, 1, 1]),
        ("sign(float3(-2, 0, 3))", [-1, 0, 1]),
        ("frac(-0.25)", 0.75),
        ("log10(1000.0)", 3),
        ("degrees(radians(30.0) * 2)", 60),
        ("copysign(float3(2, -2, 2), float3(-1, 0.0, -0.0))", [-2, 2, -2]),
        ("ldexp(1e-30, 150)", 1e-30 * 2.0**150),
        ("select(float2(1, -1) > 0, 3, 4.5)", [3, 4.5]),
        ("median3(5, 1, 3)", 3),
        ("isinf(float3(1.#INF, -1.#INF, 1))", [1, 1, 0]),
        ("cross(float3(1, 2, 3), float3(4, 5, 7))", np.cross([1, 2, 3], [4, 5, 7])),
        ("normalize(float2(3, 4))", [0.6, 0.8]),
        ("distance(float2(1, 1), float2(4, 5))", 5),
        ("reflect(float2(1, -1), float2(0, 1))", [1, 1]),
        ("refract(float2(0.6, -0.8), float2(0, 1), 0.5)", [0.3, -math.sqrt(1 - 0.3**2)]),
        ("refract(float2(0.8, -0.6), float2(0, 1), 2)", [0, 0]),
        ("mul(float2(1, 2), float2x3(1, 2, 3, 4, 5, 6))", [9, 12, 15]),
        ("mul(float2x3(1, 2, 3, 4, 5, 6), float3(1, 0, -1))", [-2, -2]),
        ("transpose(float2x3(1, 2, 3, 4, 5, 6))[2]", [3, 6]),
        ("all(int2(1, 2)) && any(bool2x2(0, 0, 0, 1)) && !all(float2(1, 0))", 1),
        ("firstbithigh(int3(8, -9, 0)) + 1", [4, 4, 0]),
        ("firstbitlow(uint2(12, 0)) + 1", [3, 0]),
        ("countbits(0xF0F0u)", 8),
        ("reversebits(uint2(0x80000000u, 0x60000000u))", [1, 6]),
        ("reversebits(-2147483648)", 1),
        ("reversebits(uint8_t(3))", 192),
        ("int2(bitfieldExtract(0xF0, 4, 4), bitfieldExtract(0xF0u, 4, 4))", [-1, 15]),
        ("bitfieldInsert(0xFFu, 2u, 4, 3)", 0xAF),
        ("asfloat(asuint(1.0) + 0x800000)", 2),
        ("asdouble(0u, 0x40000000u)", 2),
        ("int2(int8_t.minValue, uint16_t.maxValue)", [-128, 65535]),
        ("float.minValue", float(np.finfo(np.float32).min)),
    ],
)
def test_value(interpret, expression, expected):
    shape = np.size(expected)

    assert interpret(f"vector<float, {shape}> f() {{ return {expression}; }}").f() == approx(expected, rel=1e-6)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_determinant(interpret, size):
    matrix = np.random.default_rng(size).normal(size=(size, size))
    module = interpret(f"double f(double{size}x{size} m) {{ return determinant(m); }}")

    assert module.f(matrix) == approx(np.linalg.det(matrix))


def test_frexp(interpret):
    values = np.array([0, 1, -3, 0.99999994, 16777215, 1e-30, 3e38], np.float32)

    mantissas, exponents = interpret("float f(float x, out int e) { return frexp(x, e); }").f(values)

    assert (list(mantissas), list(exponents)) == tuple(map(list, np.frexp(values)))
