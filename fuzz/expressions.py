"""Random expressions of a given type, and the places and calls in them."""

from __future__ import annotations

import re

from fuzz.code import Code, Part, fixed, listed
from fuzz.forms import FORMS, LITERALS, OUR_FORMS
from fuzz.model import BUILT_IN, FLOAT, INT, Function, Type, Variable, World

_HOLE = re.compile(r"\{([\w<,>]+(?::\w)?)\}")
BUDGET = 1500  # operations in one call of a function, past which it gains no more loops or calls
_AS_FLOAT = {"float": "{}", "double": "float({})", "bool": "float({})"}


def simplest(type: Type) -> str | None:
    if type.name in LITERALS:
        return LITERALS[type.name][1]
    return f"{type}({simplest(type.base)})" if type.kind in ("vector", "matrix") else None


def _as_float(type: Type) -> str:
    return "{}.size()" if type.kind == "interface" else _AS_FLOAT.get(type.name, "float({} % 5)")


class Expressions:
    def __init__(self, world: World, function: Function) -> None:
        self.world = world
        self.rng = world.rng
        self.function = function
        self.scope = [*world.constants, *function.parameters]
        if function.owner:
            self.scope += [Variable(name, type, function.mutating) for name, type in function.owner.members]
        self.earlier: list[Code] = []  # what is written again gives the optimiser common subexpressions and facts
        self.is_sealed = False  # nothing that happens here may be seen outside
        self.indexing = 0  # how many indices this place is inside
        self.repeats = 1  # how often the loops around this place run it

    def affords(self, cost: float) -> bool:
        return self.function.cost + self.repeats * cost <= BUDGET

    def expression(self, type: Type, depth: int) -> Code:
        self.function.cost += self.repeats * type.size
        earlier = [code for code in self.earlier if code.kind == type.name]
        if earlier and depth > 0 and self.world.chance(0.25 if type.name == "bool" else 0.05):
            return self.rng.choice(earlier)
        code = Code([self._expression(type, depth)], type.name, simplest(type))
        self.earlier += [code] * (depth == 1)
        return code

    def _expression(self, type: Type, depth: int) -> Part:
        chance = self.world.chance
        if depth > 0 and chance(0.25) and (call := self.inner_call(type, depth - 1)):
            return call
        if depth > 0 and self.world.stops and type.is_real and type.kind != "array" and chance(0.06):
            return fixed("detach(", self.expression(type, depth - 1), ")")
        if depth > 0 and type.name in FORMS and chance(0.85):
            ours = [] if self.world.portable else OUR_FORMS.get(type.name, [])
            return self.fill(self.rng.choice(FORMS[type.name] + ours), type, depth - 1)
        if chance(0.88 if type.kind == "scalar" else 0.7) and (place := self.place(type, self.scope)):
            return place
        return self.construct(type, depth - 1)

    def fill(self, form: str, type: Type = FLOAT, depth: int = 1) -> Code:
        parts: list[Part] = []
        named: dict[str, Code] = {}
        for k, piece in enumerate(_HOLE.split(form)):
            if k % 2 and piece == "variable":
                named[piece] = fixed(self.function.parameters[0].name)
            elif k % 2 and (":" not in piece or piece not in named):
                named[piece] = self.expression(BUILT_IN.get(piece.partition(":")[0], type), depth)
            parts.append(named[piece] if k % 2 else piece)
        return Code(parts)

    def construct(self, type: Type, depth: int) -> Part:
        if type.kind == "interface":
            return self.expression(self.rng.choice(self.world.structs), depth)
        if type.kind == "scalar":
            if type == INT or depth < -1 or self.world.chance(0.6):
                return self.rng.choice(LITERALS[type.name])
            return self.fill("({float} > 0.1)" if type.name == "bool" else f"{type}(abs({{float}}))", type, -1)
        if type.kind == "array" and type.base.kind == "scalar" and (type.length > 8 or self.world.chance(0.05)):
            return "{}"
        parts = [type.element] * type.length if type.element else [member for _, member in type.members]
        items = listed(self.expression(part, depth) for part in parts)
        if type.kind == "array":
            return fixed("{ ", items, " }")
        return fixed(f"{type}(", items, ")")

    def place(self, type: Type, variables: list[Variable], written: bool = False) -> Code | None:
        """Some part of one of `variables`. Later ones are likelier, so that values build on each other."""
        found = [x for x in variables if x.type.contains(type)]
        if not found:
            return None
        (variable,) = self.rng.choices(found, range(2, len(found) + 2))
        return fixed(variable.name, *self.path(variable.type, type, written))

    def path(self, whole: Type, type: Type, written: bool) -> list[Part]:
        rng = self.rng
        if whole.kind == type.kind == "vector" and type.length <= 4 and (whole != type or self.world.chance(0.25)):
            letters = "xyzw"[: whole.length]
            if written and type.length > len(letters):
                raise NoPlace
            return [".", *(rng.sample(letters, type.length) if written else rng.choices(letters, k=type.length))]
        if whole == type:
            return []
        if whole.accessors and type == FLOAT and self.world.chance(0.4):
            return [rng.choice(whole.accessors)]
        if whole.kind == "matrix" and whole.element and type == FLOAT and self.world.chance(0.2):
            return [f"._m{rng.randrange(min(whole.length, 4))}{rng.randrange(min(whole.element.length, 4))}"]
        if whole.kind == "vector" and self.world.chance(0.8):
            return [".", rng.choice("xyzw"[: whole.length])]
        if whole.element:
            return ["[", self.index(whole), "]", *self.path(whole.element, type, written)]
        name, member = rng.choice([(name, member) for name, member in whole.members if member.contains(type)])
        return [f".{name}", *self.path(member, type, written)]

    def index(self, whole: Type) -> Code:
        world, length = self.world, whole.length or "N"
        counters = [x for x in self.scope if x.below is not None]
        counters = [x for x in counters if not world.portable or 0 < (x.below or 0) <= whole.length]
        self.indexing += 1
        if counters and world.chance(0.6):
            offset = "" if world.portable else self.rng.choice(["", "", "", " - 1", " + 1"])
            code = fixed(self.rng.choice(counters).name + offset)
        elif world.chance(0.7 if whole.kind in ("vector", "matrix") else 0.4) or self.indexing > 2:
            code = fixed(str(self.rng.randrange(whole.length or 1)))
        elif world.portable or world.chance(0.6):
            code = self.fill(f"uint({{int}}) % {length}", depth=self.rng.choice([0, 0, 0, 1]))
        else:
            code = self.fill("{int}", depth=self.rng.choice([0, 0, 0, 1]))
        self.indexing -= 1
        return Code([code], "index", "0")

    def callable(self) -> list[Function]:
        return [x for x in self.world.functions if self.affords(x.cost) and not (x.draws and self.is_sealed)]

    def inner_call(self, type: Type, depth: int) -> Code | None:
        choices = [x for x in self.callable() if x.result == type and (x.is_pure or self.world.has_loose_calls)]
        return self.call(self.rng.choice(choices), depth) if choices else None

    def call(self, callee: Function, depth: int) -> Code | None:
        """None if there is no variable for something that the callee writes."""
        free = [x for x in self.scope if x.writable]
        try:
            receiver = fixed(self.receiver(callee.owner, callee.mutating, free), ".") if callee.owner else ""
            args = [self.argument(x, free, depth) for x in callee.parameters]
        except NoPlace:
            return None
        self.account(callee, 1, 0)
        stopped = self.world.stops and callee.is_pure and self.world.chance(0.15)
        return fixed("(no_diff " * stopped, receiver, f"{callee.name}(", listed(args), ")", ")" * stopped)

    def account(self, callee: Function, factor: int, order: int) -> None:
        self.function.cost += self.repeats * factor * callee.cost
        self.function.draws |= callee.draws
        self.function.order = max(self.function.order, callee.order + order)

    def receiver(self, owner: Type, mutating: bool, free: list[Variable]) -> Part:
        if owner.kind == "interface":
            generic = [x for x in (free if mutating else self.scope) if x.type.name == "T"]
            return generic[0].name if generic else self.target(owner, free if mutating else list(self.scope))
        if mutating:
            return self.target(owner, free)
        return self.expression(owner, 0)

    def argument(self, parameter: Variable, free: list[Variable], depth: int) -> Part:
        type = parameter.type
        if type.kind == "array" and not type.length:
            return self.one_of([x for x in self.scope if x.type.kind == "array" and x.type.element == FLOAT]).name
        if type.kind == "grid" and parameter.direction == "in":
            return self.one_of([x for x in self.scope if x.type == type]).name
        kept = [x for x in self.world.state if x.type == type and type.base == INT and not x.name.count("buffer")]
        if kept and parameter.direction == "in" and not self.is_sealed and self.world.chance(0.5):
            self.function.draws = True
            return kept[0].name
        if parameter.direction != "in":
            return self.target(type, free)
        return self.expression(self.world.interface or type if type.name == "T" else type, depth)

    def target(self, type: Type, free: list[Variable]) -> Code:
        """A place to write, in a variable that then leaves `free`."""
        variable = self.one_of([x for x in free if x.type.contains(type)])
        free.remove(variable)
        return fixed(variable.name, *self.path(variable.type, type, written=True))

    def one_of(self, variables: list[Variable]) -> Variable:
        if not variables:
            raise NoPlace
        return self.rng.choice(variables)

    def digest(self, variable: Variable) -> Code | None:
        """A `float` that depends on all of a variable, or on much of a large one."""
        type, rng = variable.type, self.rng
        leaves = [(text, leaf) for text, _, leaf in type.leaves(variable.name, ())]
        terms = [
            f"{rng.choice(LITERALS['float'][4:])} * " + _as_float(leaf).format(text)
            for text, leaf in rng.sample(leaves, min(len(leaves), 5))
        ]
        return fixed(terms[0], *(Code([f" + {term}"], simplest="") for term in terms[1:])) if terms else None


class NoPlace(Exception):
    """No variable in scope suits."""
