"""Our GLSL, read back in as a user's would be, gives the values of the program that it came from."""

from __future__ import annotations

from collections.abc import Sequence

from fuzz.bounds import MOST_STEPS
from fuzz.oracle import Compiled, Fault, Inconclusive, Oracle, compare, export_of
from fuzz.programs import Program
from fuzz.standalone import translate
from slangdiff.errors import CompileError
from slangdiff.ir.interpreter import Interpreter, TooLong


def check(programs: Sequence[Program]) -> int:
    (program,) = programs
    oracle, name = Oracle(program), program.entry.name
    point = next(oracle.points(tries=4), None)
    if point is None:
        raise Inconclusive
    flags = ["-t", "glsl", "--functions-only", "-f", name, "--mode", "primal", *["-O0"] * (oracle.rng.random() < 0.3)]
    try:
        export = export_of(translate(program.source, flags)[0], name, "glsl")
    except CompileError as refusal:
        raise Fault("our own GLSL is refused", str(refusal)) from None
    # An array is returned through a last parameter, and a name that GLSL reserves has been changed.
    ours, its = ([port.field.path for port in each.ports] for each in (oracle.export, export))
    changed = zip((x for x in ours if x not in its), (x for x in its if x not in ours), strict=True)
    renamed = {path: path for path in ours} | dict(changed)
    given, expected = ({(role, renamed[path]): x for (role, path), x in each.items()} for each in vars(point).values())
    try:
        found = Compiled(export, optimize=True).run(oracle.requests["primal"], given, Interpreter(steps=MOST_STEPS))
    except TooLong:
        raise Inconclusive from None
    assert found.keys() == {key for key in expected if key[0] == "output"}
    compare("read back as GLSL", found, expected)
    return 1
