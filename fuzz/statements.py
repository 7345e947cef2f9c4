"""Random statements, which make the body of a function."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from fuzz.code import Code, Part, fixed, listed, optional, statement
from fuzz.expressions import Expressions, NoPlace
from fuzz.forms import ATOMICS, DISCARDS, SIDE_EFFECTS, SINGULAR, TAMERS
from fuzz.loops import choose_header
from fuzz.model import BOOL, FLOAT, INT, Function, Type, Variable, World


@dataclass
class _Breakable:
    label: str
    is_loop: bool
    is_named: bool = False


class Statements(Expressions):
    def __init__(self, world: World, function: Function, size: int) -> None:
        super().__init__(world, function)
        self.left = size  # statements
        self.around: list[_Breakable] = []
        self.depth = 0
        # Each program has its own mixture, since faults hide behind features that are always present.
        makers: list[tuple[Callable[[], Code | None], float]] = [
            (self.declaration, 3),
            (self.assignment, 7),
            (self.branch, 2),
            (self.loop, 3),
            (self.switch, 0.6),
            (self.guarded_exit, 2.5),
            (self.call_statement, 3),
            (self.side_effect, 0.7),
            (self.global_state, 3 * bool(world.state)),
            (self.discarded, 0 if world.portable else 0.7),
            (self.deferred, 0.2),
            (self.derivative, 0 if world.portable else 0.8 * world.nesting),
        ]
        self.makers = [maker for maker, _ in makers]
        self.weights = [weight * self.rng.choice([0.2, 1, 1, 2]) for _, weight in makers]

    def body(self) -> Code:
        outputs = [x for x in self.function.parameters if x.direction == "out"]
        self.scope = [x for x in self.scope if x not in outputs]
        parts = [self.initialised(x, f"{x.name} = ") for x in outputs]
        parts += [self.declaration() for _ in range(min(2, self.left // 3))]
        while self.left > 0:
            parts.append(self.statement())
        return fixed(*parts, self.return_statement(), "\n")

    def initialised(self, variable: Variable, start: str) -> Code:
        code = fixed(start, self.expression(variable.type, self.rng.choice([1, 1, 2])), ";\n")
        self.scope.append(variable)
        return code

    def statement(self) -> Code:
        if self.world.has_barriers and self.world.chance(0.2):
            return self.barrier()
        self.left -= 1
        while True:
            with suppress(NoPlace):
                if code := self.rng.choices(self.makers, self.weights)[0]():
                    return code

    def block(self, most: int, exits: float = 0.0) -> Code:
        scope, earlier, self.depth = list(self.scope), list(self.earlier), self.depth + 1
        parts = [self.statement() for k in range(self.rng.randint(1, most)) if k == 0 or self.left > 0]
        parts += [statement(self.exit())] if self.world.chance(exits) else []
        self.scope, self.earlier, self.depth = scope, earlier, self.depth - 1
        return Code([*parts], "statement", "")

    def new_name(self) -> str:
        return self.world.local_name("v", [x.name for x in self.scope])

    def declaration(self) -> Code:
        variable = Variable(self.new_name(), self.rng.choice(self.world.types))
        return statement(self.initialised(variable, f"{variable.type.declare(variable.name)} = "))

    def assignment(self) -> Code:
        rng = self.rng
        variable = self.one_of([x for x in self.scope if x.writable])
        type = variable.type
        type = type.element if type.kind == "grid" and type.element else type
        while (type.element or type.members) and self.world.chance(0.5 if type.kind == "vector" else 0.85):
            type = type.element or rng.choice(type.members)[1]
        if type.kind == "vector" and type.is_real and self.world.chance(0.3):
            type = Type("float2", "vector", FLOAT, 2)
        target, value = self.target(type, [variable]), self.expression(type, rng.choice([1, 1, 2, 2, 3]))
        if type.kind in ("array", "struct", "interface") or type.base == BOOL:
            return statement(target, " = ", value, ";")
        if not type.is_real:
            return statement(target, rng.choice([" = ", " += ", " -= ", " ^= "]), value, ";")
        operator = rng.choice([" = ", " = ", " += ", " += ", " -= ", " *= "])
        if operator == " = " and self.world.chance(0.6):
            value = Code(["(0.6 * ", target, " + ", value, ")"], type.name)
        if type.base == FLOAT and self.world.chance(0.9 if self.repeats > 3 else 0.2):
            opening, closing = rng.choice(TAMERS).split("{}")
            value = Code([opening, value, closing], type.name)
        return statement(target, operator, value, ";")

    def condition(self) -> Code:
        condition = self.expression(BOOL, self.rng.choice([1, 1, 2]))
        return fixed(optional("!"), "(", condition, ")") if self.world.chance(0.2) else condition

    def branch(self) -> Code | None:
        if self.depth > 3:
            return None
        parts: list[Part] = [
            "if (",
            self.condition(),
            ") {\n",
            self.block(3, 0.2) if self.world.chance(0.93) else "",
            "}",
        ]
        while self.world.chance(0.2):
            parts.append(optional(" else if (", self.condition(), ") {\n", self.block(2, 0.2), "}"))
        if self.world.chance(0.45):
            parts.append(optional(" else {\n", self.block(2, 0.15), "}"))
        return statement(*parts)

    @contextmanager
    def breakable(self, is_loop: bool, trips: int = 1) -> Iterator[_Breakable]:
        self.around.append(_Breakable(self.world.name("exit"), is_loop))
        self.repeats *= trips
        yield self.around[-1]
        self.repeats //= trips
        self.around.pop()

    def loop(self) -> Code | None:
        rng, header, name = self.rng, choose_header(self.rng), self.world.name("i")
        trips = rng.choice([1, 2, 3, 3, 4, 4, 5, 6, 9] + [17, 40] * (self.repeats == 1))
        if self.depth > 3 or not self.affords(12 * trips):
            return None

        def spelled(text: str) -> Code:
            text = text.replace("%%", "int(uint({int} + # - 1) % (#u + 1u))")
            return self.fill(text.replace("@", name).replace("#", str(trips)))

        before, opening, closing = map(spelled, (header.before, header.opening, header.closing))
        hints = ["", "", "[MaxIters(1)] ", "[MaxIters(2)] ", "[MaxIters(3)] ", f"[MaxIters({2 * trips + 2})] "]
        hint = rng.choice(hints + ["[ForceUnroll] "] * 2 * (header.constant and trips <= 4))
        attribute = f"[MaxIters({2 * trips + 2})] " if self.world.needs_bounds else optional(hint)
        below = None if header.counter == FLOAT else trips * header.in_range
        counter = Variable(name, header.counter, writable=False, below=below)
        self.scope.append(counter)
        with self.breakable(True, trips) as this:
            body = self.block(4 if trips < 10 else 2, 0.04)
        self.scope.remove(counter)
        if f" {name} = " in str(before):
            self.scope.append(Variable(name, header.counter, writable=False))
        label = optional(f"{this.label}: " * this.is_named)
        return statement(before, "\n", label, attribute, opening, "\n", body, closing)

    def switch(self) -> Code | None:
        if self.depth > 2:
            return None
        rng, selector = self.rng, self.fill("({int} & 3)" if self.world.chance(0.7) else "{int}")
        labels = [f"case {k}:" for k in rng.sample(range(-1, 5), rng.randint(1, 4))]
        if self.world.chance(0.7):
            labels.insert(rng.randint(0, len(labels)), "default:")
        arms = []
        with self.breakable(False):
            for label in labels:
                is_empty = label != labels[-1] and self.world.chance(0.2)
                ending = statement("break;") if self.world.chance(0.55) else ""
                arms.append(optional(label, "\n" if is_empty else fixed(" {\n", self.block(2, 0.1), ending, "}\n")))
        return statement("switch (", selector, ") {\n", *arms, "}")

    def guarded_exit(self) -> Code | None:
        if not self.around and self.world.chance(0.8):
            return None
        return statement("if (", self.condition(), ") ", self.exit())

    def exit(self) -> Code:
        loops = [x for x in self.around if x.is_loop]
        choices = ["return"] * (not self.is_sealed) + [
            *["break"] * 2 * bool(self.around),
            *["continue", "continue", "label"] * bool(loops),
        ]
        choice = self.rng.choice(choices + ["label"] * (len(loops) > 1) or [""])
        if choice == "label":
            loop = self.rng.choice(loops)
            loop.is_named = True
            return fixed(f"break {loop.label};")
        return self.return_statement() if choice == "return" else fixed(f"{choice};")

    def return_statement(self) -> Code:
        """The result depends on most of what is in scope, or faults would go unseen."""
        type = self.function.result
        if type is None:
            return fixed("return;")
        value = self.expression(type, 1)
        if not type.contains(FLOAT):
            return fixed("return ", value, ";")
        seen = [x for x in self.scope if x.writable and self.world.chance(0.4 if self.depth else 0.85)]
        terms = [optional(" + ", digest) for digest in map(self.digest, seen) if digest]
        if type.is_real and type.kind != "array":
            return fixed("return ", value, " + (0.1", *terms, ");")
        result = Variable(self.world.name("result"), type)
        added = statement(self.target(FLOAT, [result]), " += 0.1", *terms, ";")
        return fixed(f"{{\n{type.declare(result.name)} = ", value, ";\n", added, f"return {result.name};\n}}")

    def call_statement(self) -> Code | None:
        choices = self.callable()
        if not choices or not (call := self.call(callee := self.rng.choice(choices[-3:] + choices), 1)):
            return None
        if callee.result is None:
            return statement(call, ";")
        variable = Variable(self.new_name(), callee.result)
        if callee.result == FLOAT and self.world.chance(0.2):
            operator = self.rng.choice([" && ", " || "])
            return statement("if (", self.condition(), operator, call, " > 0.2) {\n", self.block(1, 0.2), "}")
        self.scope.append(variable)
        return statement(f"{variable.type.declare(variable.name)} = ", call, ";")

    def side_effect(self) -> Code:
        free = [x for x in self.scope if x.writable]
        target = self.target(FLOAT, free)
        if self.world.has_generator and not self.is_sealed and self.world.chance(0.8):
            self.function.draws = True
            draw = f"{self.world.prefix}random()"
            if self.world.chance(0.3):
                return statement(f"if ({draw} < 0.4) ", self.exit())
            return statement(target, f" += {draw} * sin(", self.expression(FLOAT, 1), ");")
        rows = [x for x in self.scope if x.writable and x.type.kind == "array" and x.type.element == FLOAT]
        if rows and self.world.chance(0.5):
            row, cursor = self.rng.choice(rows), self.target(INT, free)
            element = fixed(f"{row.name}[uint(", cursor, f"++) % {row.type.length}]")
            return statement(element, self.rng.choice([" = ", " += ", " *= "]), self.fill(f"sin({row.name}[0])"), ";")
        opening, closing = self.rng.choice(SIDE_EFFECTS).split("#")
        return statement(target, " += ", self.fill(opening), self.target(FLOAT, free), closing, ";")

    def discarded(self) -> Code | None:
        """A value that may be a NaN goes through any statements, and is used only where it is not."""
        if self.is_sealed or self.depth > 2:
            return None
        target = self.target(FLOAT, [x for x in self.scope if x.writable])
        gate, value = self.world.name("gate"), Variable(self.world.name("odd"), FLOAT)
        singular = self.rng.choice(SINGULAR).replace("@", gate)
        start = self.fill(f"float {gate} = {{float}};\nfloat {value.name} = {singular};\n")
        outside = self.scope, self.around, self.earlier
        self.scope = [*(replace(x, writable=False) for x in self.scope), value]
        self.around, self.earlier, self.is_sealed = [], [], True
        parts = [self.declaration(), *(self.statement() for _ in range(self.rng.randint(0, 3)))]
        terms = [optional(" + ", x) for x in map(self.digest, self.scope[len(outside[0]) + 1 :]) if x]
        self.scope, self.around, self.earlier = outside
        self.is_sealed = False
        before, between, after = self.rng.choice(DISCARDS).replace("@", gate).split("#")
        return statement("{\n", start, *parts, before, target, between, f"sin({value.name}", *terms, ")", after, "\n}")

    def global_state(self) -> Code | None:
        if self.is_sealed:
            return None
        variable = self.rng.choice(self.world.state)
        type = variable.type.base
        place = self.target(type, [variable])
        self.function.draws = True
        if type == INT and "buffer" in variable.name and self.world.chance(0.4):
            return self.atomic(place)
        if self.world.chance(0.5):
            value = self.fill("detach(sin({float}))" if type == FLOAT else "{int} % 8")
            return statement(place, self.rng.choice([" = ", " += "]), value, ";")
        target = self.target(type, [x for x in self.scope if x.writable])
        return statement(target, " += ", place, self.fill(" * sin({float})") if type == FLOAT else " % 3", ";")

    def barrier(self) -> Code:
        """A count of its visits shows if a thread that only came along did any work."""
        visits = next((x for x in self.world.state if "buffer" in x.name), None) if not self.is_sealed else None
        self.function.draws |= visits is not None
        return statement("GroupMemoryBarrierWithGroupSync();", optional(f" {visits.name}[1] += 1;") if visits else "")

    def atomic(self, place: Code) -> Code:
        operation = f"Interlocked{self.rng.choice(ATOMICS)}("
        value, old = self.fill("{int} % 8"), Variable(self.new_name(), INT)
        if self.world.chance(0.5) and "Exchange" not in operation:
            return statement(operation, place, ", ", value, ");")
        self.scope.append(old)
        return statement(f"int {old.name};\n", operation, place, ", ", value, f", {old.name});")

    def deferred(self) -> Code | None:
        return statement("defer ", self.assignment()) if self.depth else None

    def derivative(self) -> Code | None:
        """`fwd_diff` or `bwd_diff` of an earlier function. What it gives goes into new variables."""
        choices = [
            x
            for x in self.world.functions
            if not (x.draws or x.owner or x.generics) and x.order < 2 and self.affords(5 * x.cost)
            if all(y.type.base.kind != "interface" and y.type.kind != "grid" for y in x.parameters)
            and (x.result is None or x.result.is_real)
            if all(y.direction == "in" or y.type.is_real for y in x.parameters)
        ]
        if not choices:
            return None
        callee, is_forward = self.rng.choice(choices), self.world.chance(0.5)
        lines: list[Part] = []
        args: list[Part] = []
        pairs: list[tuple[str, Type]] = []
        for parameter in callee.parameters:
            type = parameter.type
            if not type.differentiable or (parameter.direction == "out" and not is_forward):
                args.append(self.expression(type, 1))
                continue
            name, halves = self.world.name("pair"), [self.expression(type, 1)]
            halves += [self.expression(type, 0)] if type.is_real and (is_forward or parameter.direction != "in") else []
            lines += [fixed(type.declare(f"{name}_{k}"), " = ", half, ";\n") for k, half in enumerate(halves)]
            lines += [f"var {name} = diffPair(", listed(f"{name}_{k}" for k in range(len(halves))), ");\n"]
            args.append(name)
            pairs += [(name, type)] if not is_forward or parameter.direction != "in" else []
        if callee.result and is_forward:
            pairs.append((self.world.name("pair"), callee.result))
            lines.append(f"let {pairs[-1][0]} = ")
        elif callee.result:
            args.append(self.expression(callee.result, 1))
        lines += [f"{'fwd' if is_forward else 'bwd'}_diff({callee.name})(", listed(args), ");\n"]
        self.account(callee, 5, 1)
        return statement(*lines, *(self.unpacked(name, type, is_forward) for name, type in pairs))

    def unpacked(self, pair: str, type: Type, with_primal: bool) -> Code:
        sources = [(f"{pair}.d", type), *[(f"{pair}.p", type)] * with_primal]
        if not type.is_real:
            sources = [(f"{pair}.d.{name}", member) for name, member in type.members if member.is_real]
        lines = []
        for text, part in sources:
            self.scope.append(Variable(self.world.name("d"), part))
            lines.append(statement(f"{part.declare(self.scope[-1].name)} = {text};"))
        return fixed(*lines)
