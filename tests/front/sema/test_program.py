"""The questions that a checked program answers."""

import pytest

from slangdiff.errors import ArgumentError
from slangdiff.front.sema.program import check_text

SOURCE = """
    interface IShape { float area(); }
    struct Disc : IShape { float area() { return 3; } private float secret() { return 0; } }
    struct Box<let N : int> : IShape { float area() { return N; } }
    IShape boxed() { return Box<2>(); }

    struct Whole : IDifferentiable { float a; float3 b[2]; }
    struct Partial : IDifferentiable { int id; no_diff float fixed; Whole whole; }
    struct Slope : IDifferentiable { float first, second; }
    struct Named : IDifferentiable { typealias Differential = Slope; [DerivativeMember(Slope.second)] float x; }
    struct Handle : IDifferentiablePtrType { typealias Differential = Handle; }

    float lum(float x) { return x; }
    float lum(float3 x) { return x.g; }
    float sum<let N : int>(float a[N]) { return a[0]; }
    [Differentiable] float loose<T, U : IDifferentiable>(T t, U u) { return 0; }
    [Differentiable]
    float every(float a, out float b, inout float c, int d, out int e, inout int g, Handle h) { return a; }
    [numthreads(8, 2 * 2)] void kernel() {}
"""


@pytest.fixture(scope="module")
def program():
    return check_text(SOURCE, conformances=[("IShape", "Box<1>", 7)])


def parameters(signature):
    return [f"{slot.direction} {slot.type}".replace("Differential", "") for slot in signature.parameters]


@pytest.mark.parametrize(
    ("name", "found", "types"),
    [
        ("lum(float3)", "lum", ["in float3"]),
        ("sum<8>", "sum<8>", ["in float[8]"]),
        ("sum(float[3])", "sum<3>", ["in float[3]"]),
        ("Disc.secret", "Disc.secret", ["in Disc"]),
        ("Box<4>::area", "Box<4>.area", ["in Box<4>"]),
    ],
)
def test_a_name_picks_one_instance(program, name, found, types):
    ref = program.find(name)

    assert (str(ref), parameters(program.signature(ref))) == (found, types)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lum", r'choose one of "lum\(float\)", "lum\(float3\)"'),
        ("lun", r"did you mean `lum`\?"),
        ("sum", "it is generic"),
        ("sin", "no function `sin`"),
        ("loose<int, int>", "does not conform"),
        ("Disc.aera", r"did you mean `area`\?"),
        ("lum(", "not a valid name"),
    ],
)
def test_a_bad_name_is_the_callers_fault(program, name, message):
    with pytest.raises(ArgumentError, match=message):
        program.find(name)


def test_signatures_of_derivatives(program):
    every = program.find("every")

    assert parameters(program.signature(every, ("fwd",))) == [
        *("in Pair<float>", "out Pair<float>", "inout Pair<float>"),
        *("in int", "out int", "inout int", "in PtrPair<Handle>"),
    ]
    assert parameters(program.signature(every, ("bwd",))) == [
        *("inout Pair<float>", "in float", "inout Pair<float>"),
        *("in int", "in int", "in PtrPair<Handle>", "in float"),
    ]


def test_differentiability_follows_the_constraints_and_not_the_arguments(program):
    signature = program.signature(program.find("loose<float, float>"), ("fwd",))

    assert parameters(signature) == ["in float", "in Pair<float>"]


@pytest.mark.parametrize(
    ("name", "differential", "fields"),
    [("Whole", "Whole", [0, 1]), ("Partial", "Partial.Differential", [None, None, 0]), ("Named", "Slope", [1])],
)
def test_differentials(program, name, differential, fields):
    struct = program.find_type(name)

    assert (str(program.differential(struct)), program.derivative_fields(struct)) == (differential, fields)


def test_variants_are_those_stated_those_declared_and_those_made(program):
    variants = program.variants(program.find_type("IShape"))

    assert [(each.id, str(each.type)) for each in variants] == [(7, "Box<1>"), (8, "Disc"), (9, "Box<2>")]


def test_entry_points(program):
    assert [(each.name, program.group_size(each)) for each in program.entry_points] == [("kernel", (8, 4, 1))]


@pytest.mark.parametrize("conformances", [[("IShape", "Whole", 0)], [("IShape", "Disc")], [("IShap", "Disc", 0)]])
def test_a_bad_conformance_is_the_callers_fault(conformances):
    with pytest.raises(ArgumentError):
        check_text(SOURCE, conformances=conformances)
