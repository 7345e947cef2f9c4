"""A quick, seeded run of each mode of the fuzzer, and proof that it can fail. `make fuzz` runs long."""

import os

import pytest

from fuzz import campaign
from fuzz.code import fixed, shrink, statement
from fuzz.modes import MODES
from fuzz.oracle import Unavailable
from fuzz.planted import PLANTS

COUNTS = {
    "interpreter": 30,
    "effects": 12,
    "mutation": 80,
    "glsl-mutation": 40,
    "round-trip": 5,
    "validity": 5,
    "reference": 4,
}  # a mode that builds kernels gets 1
SLOW_COUNTS = {"broadcasts": 6, "scatters": 6, "dense": 3}  # one bundle each


@pytest.mark.parametrize("mode", [pytest.param(x, marks=[pytest.mark.slow] * (x in SLOW_COUNTS)) for x in MODES])
def test_random_programs_show_no_fault(mode, request, monkeypatch):
    if mode.startswith("cuda"):
        monkeypatch.setenv("SLANGDIFF_DEVICE", str(request.getfixturevalue("cuda")))
    count = (COUNTS | SLOW_COUNTS).get(mode, 1)
    try:
        tally = campaign.run(MODES[mode], range(count), shrinking=10, most_failures=1)
    except Unavailable as reason:
        is_required = os.environ.get("CI") and mode != "reference"  # CI installs every driver, but not Slang
        (pytest.fail if is_required else pytest.skip)(str(reason))
    assert not tally.failures, tally.failures[0]
    assert tally.passed >= 0.8 * count


@pytest.mark.parametrize(
    "plant", [x for x in PLANTS if x.mode in ("interpreter", "effects")], ids=lambda x: x.name.split(":")[0]
)
@pytest.mark.slow
def test_a_planted_fault_is_found(plant):
    mode = MODES[plant.mode]
    with plant.patch():
        tally = campaign.run(mode, range(plant.first_seed, 1000), shrinking=0, most_failures=1)
    assert tally.failures
    assert campaign.run(mode, [tally.last_seed]).passed == 1


def test_a_seed_always_gives_the_same_program():
    generate = MODES["interpreter"].generate
    assert generate(7).source == generate(7).source != generate(8).source


def test_shrinking_keeps_only_what_the_failure_needs():
    code = fixed(statement("a();"), statement("if (c) {", statement("b();"), statement("fault();"), "}"))
    shrink(code, lambda: "fault" in str(code))
    assert str(code) == "fault();\n"
