"""Jumps become nesting or flags, and counted loops get a count. Python says what each program should give."""

import itertools
import random

import numpy as np
import pytest

from slangdiff.front.lower import Lowering
from slangdiff.front.sema.program import check_text
from slangdiff.ir import nodes as ir
from slangdiff.ir.verifier import verify


def lowered(source, name="f"):
    """The IR of the function itself, without the wrapper that exports it."""
    program = check_text(source)
    wrapper = verify(Lowering(program).export(program.find(name)).function)
    return [node.callee for node in wrapper.body.nodes if isinstance(node, ir.Call)][-1]


def nodes(function, kind):
    return [node for node in function.body.walk() if isinstance(node, kind)]


def depth(block):
    return max((1 + depth(inner) for node in block.nodes for inner in node.blocks), default=0)


def test_an_early_return_is_one_if():
    function = lowered("float f(float x) { if (x < 0.0) return 0.0; float y = x * x; return y * y; }")

    assert len(nodes(function, ir.If)) == 1


def test_the_usual_loop_counts_to_its_bound_and_a_last_break_is_only_the_stay_flag():
    function = lowered(
        "float f(float x, int n) { for (int i = 0; i < n; i++) { x *= i; if (x > 9.0) break; } return x; }"
    )

    (loop,) = nodes(function, ir.Loop)
    assert loop.args[0] is function.params[1]
    assert [value.name for value in loop.body.params] == ["i", "x"]
    assert not nodes(function, ir.If)


def test_a_while_loop_has_no_branch_inside():
    (loop,) = nodes(lowered("float f(float x) { while (x < 9.0) x *= x; return x; }"), ir.Loop)

    assert not nodes(loop, ir.If)


@pytest.mark.parametrize(
    "header",
    [
        "for (int i = n; i >= 0; i--)",
        "for (uint i = 1; i <= n; i += 3)",
        "for (int i = 0; n > i && x < 4.0; ++i)",
        "for (int i = 0; i != n; i++)",
        "for (int i = 0; i < min(n, 4) * 2; i++)",
        "for (int64_t i = n; i > -7; i -= 2)",
    ],
)
def test_counted_loops_are_recognised(header):
    (loop,) = nodes(lowered(f"float f(float x, int n) {{ {header} x += 1.0; return x; }}"), ir.Loop)

    assert loop.args[0] is not ir.UNBOUNDED


RANGES = {"int8_t": (-128, 127), "uint8_t": (0, 255), "int": (-(2**31), 2**31 - 1), "uint": (0, 2**32 - 1)}
TESTS = {"<": int.__lt__, "<=": int.__le__, ">": int.__gt__, ">=": int.__ge__, "!=": int.__ne__}


@pytest.mark.parametrize("type_", RANGES)
def test_counts_are_right_at_the_ends_of_the_range(interpret, type_):
    low, high = RANGES[type_]
    edges = [low, low + 2, 5, high - 3, high]
    cases = list(itertools.product(edges, edges, TESTS, [1, -1, 3, -2]))
    cases = random.Random(1).sample(cases, 120)

    def expected(i, bound, test, step):
        trips = 0
        while TESTS[test](i, bound) and trips < 9:
            trips, i = trips + 1, (i + step - low) % (high - low + 1) + low
        return trips

    loops = [
        f"trips = 0; for ({type_} i = {type_}({a}ll); i {test} {type_}({b}ll);"
        f" i {'+-'[step < 0]}= {type_}({abs(step)})) {{ if (trips == 9) break; trips++; }} counts[{k}] = trips;"
        for k, (a, b, test, step) in enumerate(cases)
    ]
    module = interpret(f"void f(out int counts[{len(cases)}]) {{ int trips; {' '.join(loops)} }}")

    assert module.f().tolist() == [expected(*case) for case in cases]


@pytest.mark.parametrize(("test", "step"), [("<", 1), ("<=", 1), ("<", 3), ("<=", 2), (">", -1), (">=", -3)])
def test_a_counter_keeps_its_last_value(interpret, test, step):
    module = interpret(f"""
        int2 f(int start, int bound) {{
            int i, sum = 0;
            for (i = start; i {test} bound; i += {step}) {{ if (i == 4) break; sum += i; }}
            return int2(i, sum);
        }}
    """)

    def expected(i, bound):
        total = 0
        while TESTS[test](i, bound) and i != 4:
            total, i = total + i, i + step
        return [i, total]

    values = range(-5, 8)
    found = module.f(np.array(values)[:, None], np.array(values)[None, :])
    assert found.tolist() == [[expected(start, bound) for bound in values] for start in values]


def test_a_bound_that_the_body_changes_is_read_on_every_trip(interpret):
    module = interpret("""
        static int limit = 6;
        int shrink() { return --limit; }
        int local(int n) { int trips = 0; for (int i = 0; i < n; i++) { n--; trips++; } return trips; }
        int global() { int trips = 0; for (int i = 0; i < limit; i++) { shrink(); trips++; } return trips; }
        int stride(int s) { int trips = 0; for (int i = 0; i < 10; i += s) { s++; trips++; } return trips; }
    """)

    assert (module.local(8), module["global"](), module.stride(0)) == (4, 3, 4)


def test_operands_are_skipped_when_the_answer_is_known(interpret):
    module = interpret("""
        bool note(inout int log, int digit, bool answer) { log = 10 * log + digit; return answer; }
        int f(bool a, bool b) {
            int log = 0;
            bool all = note(log, 1, a) && note(log, 2, b) && note(log, 3, true);
            bool any = note(log, 4, a) || note(log, 5, b);
            return (a ? note(log, 6, all) : note(log, 7, any)) ? log : -log;
        }
    """)

    assert module.f([True, True, False, False], [True, False, True, False]).tolist() == [12346, -1246, 1457, -1457]


def test_cases_fall_through_into_and_out_of_the_default(interpret):
    module = interpret("""
        int f(int k) {
            int log = 0;
            switch (k) {
            case 0: log = 10 * log + 1;
            default: log = 10 * log + 2; if (k == 9) break;
            case 1: case 2: log = 10 * log + 3; break;
            case 3: return -1;
            case 4: log = 4;
            }
            return log;
        }
    """)

    assert module.f([0, 1, 2, 3, 4, 5, 9]).tolist() == [123, 3, 3, -1, 4, 23, 2]


LONG = {
    "else if": lambda n: " else ".join(f"if (k == {i}) x *= {i}.0;" for i in range(n)) + " else x = 0.0; return x;",
    "switch": lambda n: "switch (k) {" + "".join(f"case {i}: return x * {i}.0;" for i in range(n)) + "} return 0.0;",
    "?:": lambda n: "return " + "".join(f"k == {i} ? x * {i}.0 : " for i in range(n)) + "0.0;",
    "returns": lambda n: (
        "float y0 = 0.0;"
        + "".join(f"if (k == {i}) return y{i}; float y{i + 1} = y{i} + x;" for i in range(n))
        + "return 0.0;"
    ),
    "arrays": lambda n: (
        "float y0[1] = {0.0};"
        + "".join(f"if (k == {i}) return y{i}[0]; float y{i + 1}[1] = {{y{i}[0] + x}};" for i in range(n))
        + "return 0.0;"
    ),
}


@pytest.mark.parametrize("form", LONG)
def test_long_chains_stay_flat(interpret, form):
    source = f"[Differentiable] float f(float x, int k) {{ {LONG[form](120)} }}"
    ks = np.array([0, 1, 15, 16, 17, 20, 21, 77, 119, 120])

    assert depth(lowered(source).body) <= 24
    assert interpret(source).f.jvp((2.0, ks), (1.0,))[1].tolist() == [*ks[:-1], 0]


def test_a_run_of_exits_that_are_never_taken_leaves_nothing():
    exits = "".join(f"if (N == {i}) return {i};" for i in range(4000))

    assert not lowered(f"int f<let N : int>() {{ {exits} return -1; }}", "f<4000>").body.nodes


class Leave(Exception):
    pass


class RandomProgram:
    """Writes nested statements with every kind of exit, each as Slang and as a Python closure."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = itertools.count()

    def test(self):
        modulus, bound = self.random.choice([(2, 1), (3, 1), (5, 1), (7, 5)])
        return f"s % {modulus} < {bound}", lambda state: state["s"] % modulus < bound

    def block(self, level, exits):
        parts = [self.statement(level, exits) for _ in range(self.random.randint(1, 3))]
        return "{" + " ".join(text for text, _ in parts) + "}", lambda state: [run(state) for _, run in parts]

    def statement(self, level, exits):
        compound = [self.branch, self.branch, self.loop, self.switch, self.labelled] if level else []
        return self.random.choice([self.update, self.update, self.jump, *compound])(level - 1, exits)

    def update(self, level, exits):
        k = self.random.randrange(100)
        return f"s = (s * 31 + {k}) % 1009;", lambda state: state.update(s=(state["s"] * 31 + k) % 1009)

    def jump(self, level, exits):
        word = self.random.choice(sorted(exits))
        text, holds = self.test() if self.random.random() < 0.8 else ("", lambda state: True)

        def run(state):
            if holds(state):
                raise Leave(exits[word])

        return f"if ({text}) {word};" if text else f"{word};", run

    def branch(self, level, exits):
        arms = [(self.test(), self.block(level, exits)) for _ in range(self.random.randint(1, 2))]
        last, otherwise = self.random.choice([self.block(level, exits), ("{}", lambda state: None)])
        text = "".join(f"if ({test[0]}) {body[0]} else " for test, body in arms) + last
        return text, lambda state: next((body[1] for test, body in arms if test[1](state)), otherwise)(state)

    def loop(self, level, exits):
        i = f"i{next(self.names)}"
        body, run_body = self.block(level, {**exits, "break": i, "continue": f"next {i}"})
        text = self.random.choice(
            [
                f"for (int {i} = 0; {i} < 3; {i}++) {body}",
                f"{{ int {i} = 0; while ({i}++ < 3) {body} }}",
                f"{{ int {i} = 0; while ({i} < 3) {{ {i}++; {body} }} }}",
                f"{{ int {i} = 0; do {body} while (++{i} < 3); }}",
                f"for (int {i} = 0; ; {i}++) {{ if ({i} == 3) break; {body} }}",
            ]
        )
        return text, until(i, lambda state: [until(f"next {i}", run_body)(state) for _ in range(3)])

    def switch(self, level, exits):
        name = next(self.names)
        labels = self.random.sample([0, 1, 2, None], 3)
        cases = [self.block(level, {**exits, "break": name}) for _ in labels]
        heads = ["default" if label is None else f"case {label}" for label in labels]

        def run(state):
            entry = next((labels.index(label) for label in (state["s"] % 4, None) if label in labels), len(labels))
            for _, run_case in cases[entry:]:
                run_case(state)

        text = " ".join(f"{head}: {case[0]}" for head, case in zip(heads, cases, strict=True))
        return f"switch (s % 4) {{ {text} }}", until(name, run)

    def labelled(self, level, exits):
        name = f"label{next(self.names)}"
        body, run = self.block(level, {**exits, f"break {name}": name, "break": name})
        return f"{name}: switch (0) {{ default: {body} }}", until(name, run)


def until(target, run):
    def guarded(state):
        try:
            run(state)
        except Leave as leave:
            if leave.args[0] != target:
                raise

    return guarded


@pytest.mark.parametrize("seed", range(40))
def test_random_nests_of_exits_do_what_python_does(interpret, seed):
    text, run = RandomProgram(seed).block(4, {"return": "return"})
    states = [{"s": s} for s in range(24)]
    for state in states:
        until("return", run)(state)

    found = interpret(f"void f(inout int s) {text}", optimize=seed % 2 == 0).f(np.arange(24))
    assert found.tolist() == [state["s"] for state in states]
