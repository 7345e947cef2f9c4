"""A whole random program from a seed: types, tables, helper functions, and one function that is differentiated."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Literal

from fuzz import snippets
from fuzz.code import Code, fixed, indented, optional, statement
from fuzz.forms import CLOSED_FORMS, LITERALS
from fuzz.model import (
    BOOL,
    BUILT_IN,
    DOUBLE,
    FLOAT,
    INT,
    LARGE,
    MATRICES,
    NARROW,
    UINT,
    VECTORS,
    WIDE,
    Direction,
    Function,
    Type,
    Variable,
    World,
    array,
    vector,
)
from fuzz.statements import Statements

BUFFER_LENGTH = 3
GRID = "grid"  # ends the name of each parameter that a tensor can stand in for

Setting = Literal[
    "batch",
    "bare",  # it reads no uniform and no buffer of structs
    "portable",  # it means the same to the reference compiler
    "alone",  # it may write to a buffer
    "kernel",  # it may also write to its grid, or wait at barriers
]

_RARE = [BOOL, BOOL, UINT, DOUBLE, vector(BOOL, 2), vector(DOUBLE, 2), vector(INT, 2), MATRICES[0], *NARROW]
_NARROWED = {r"\bdouble(?=\d?\b)": "float", r"int64_t\b": "int", r"\b\d+ll\b": "65536", r"(?<=\d)l\b": ""}
_DIRECTIONS: list[Direction] = ["in", "in", "in", "in", "inout", "inout", "out"]


@dataclass(frozen=True)
class Program:
    seed: int
    code: Code
    entry: Function
    stops: bool  # it may stop derivatives on purpose
    is_narrow: bool = False  # it has a 32-bit type wherever its code has a 64-bit one

    @property
    def source(self) -> str:
        return self.spelled(indented(self.code))

    def spelled(self, text: str) -> str:
        for wide, narrow in _NARROWED.items() if self.is_narrow else ():
            text = re.sub(wide, narrow, text)
        return text

    def with_tensors(self) -> str:
        """The source with a tensor in place of each grid: slangtorch's for scalars, and slangpy's for vectors."""
        source = re.sub(r"(?<=Grid = )float\[\d+\]", "DiffTensorView<float>", self.source)
        return "import slangpy;\n" + re.sub(r"(?<=Grid = )(\w+)\[\d+\]", r"DiffTensor<\1, 1>", source)


def generate(seed: int, setting: Setting = "batch") -> Program:
    author = _Author(World(Random(seed), f"p{seed}_", portable=setting == "portable"), setting)
    entry = author.write()
    return Program(seed, fixed(*author.parts), entry, author.world.stops)


def narrowed(generate: Callable[[int], Program]) -> Callable[[int], Program]:
    """For a target that has no 64-bit types."""
    return lambda seed: replace(generate(seed), is_narrow=True)


def bundled(programs: Sequence[Program]) -> Program:
    """One program that calls each of `programs` with parameters of its own."""
    if len(programs) == 1:
        return programs[0]
    parameters: list[Variable] = []
    calls = []
    for entry in (program.entry for program in programs):
        own = [replace(x, name=f"{entry.name}_{x.name}") for x in entry.parameters]
        parameters += [*own, Variable(f"{entry.name}_value", entry.result or FLOAT, direction="out")]
        calls.append(f"{entry.name}_value = {entry.name}({', '.join(x.name for x in own)});\n")
    header = f"[Differentiable]\nvoid bundle({', '.join(x.declaration() for x in parameters)}) {{\n"
    code = fixed(*(program.code for program in programs), header, *calls, "}\n")
    entry = Function("bundle", parameters, None)
    return replace(programs[0], code=code, entry=entry, stops=any(x.stops for x in programs))


class _Author:
    def __init__(self, world: World, setting: Setting) -> None:
        self.world = world
        self.setting = setting
        self.rng = world.rng
        self.parts: list[Code] = []

    def write(self) -> Function:
        world, rng = self.world, self.rng
        world.stops = not world.portable and world.chance(0.2)
        world.types = (
            [FLOAT] * 3 + [INT] + [BOOL] * world.chance(0.25) + [self.new_type() for _ in range(rng.randint(0, 3))]
        )
        if world.chance(0.3):  # a program that is mostly about memory
            world.types += [array(FLOAT, rng.randint(2, 4))] * 4
        world.has_odd_names = not world.portable and world.chance(0.25)
        world.has_loose_calls = world.chance(0.2)
        world.nesting = rng.choice([0, 1, 1, 6])
        if self.setting == "kernel":
            world.writes_grid = world.chance(0.4)
            world.has_barriers = not world.writes_grid and world.chance(0.7)
        if world.chance(0.8 if world.has_barriers else 0.5 if world.stops or self.setting == "kernel" else 0.1):
            self.mutable_globals()
        if world.chance(0.2):
            world.has_generator = True
            self.parts.append(statement(snippets.GENERATOR.replace("@", world.prefix)))
        if world.chance(0.2):
            self.table()
        if self.setting in ("batch", "alone") and Random(world.prefix).random() < 0.25:
            self.uniforms()
        waves = {"kernel": 0.25, "batch": 0.05}.get(self.setting, 0) * (not world.writes_grid)  # as for barriers
        if Random(f"waves {world.prefix}").random() < waves:
            world.has_waves, world.nesting = True, 0
            self.ready_made(snippets.THROUGH_THE_WAVE)
        if not world.portable and Random(f"halves {world.prefix}").random() < 0.04:
            self.ready_made(snippets.HALVES)
        if world.chance(0.25):
            closed_form = snippets.WRITTEN_OUT.format(*rng.choice(CLOSED_FORMS))
            others = snippets.BINARY + snippets.OUR_BINARY * (not world.portable)
            self.ready_made(closed_form if world.chance(0.4) else rng.choice(others))
        if world.chance(0.1):
            self.container()
        if world.chance(0.15):
            self.interface()
        elif world.chance(0.25):
            self.struct()
        if world.chance(0.05):
            self.container()
        if world.writes_grid or (not world.portable and world.chance(0.25)):
            self.grid()
        for _ in range(rng.choice([0, 0, 1, 1, 1, 2, 3])):
            self.helper()
        parameters = [Variable("x", FLOAT), *self.parameters(rng.randint(1, 3), concrete=True)]
        parameters += [self.grid_parameter(world.grid)] if world.grid else []
        result = rng.choice([FLOAT, rng.choice([x for x in world.types if x.contains(FLOAT)])])
        entry = Function(f"{world.prefix}main", parameters, result)
        self.parts.append(self.definition(entry, rng.choice([2, 4, 5, 6, 8, 10, 14])))
        return entry

    def new_type(self) -> Type:
        rng = self.rng
        if not self.world.portable and self.world.chance(0.2):
            rare = rng.choice([*_RARE, *WIDE * (self.setting != "kernel")])
            return array(rare, rng.randint(2, 3)) if self.world.chance(0.5) else rare
        if not self.world.portable and self.world.chance(0.1):
            return rng.choice(LARGE)
        if self.world.chance(0.5):
            return rng.choice([*VECTORS, *VECTORS[:2], *MATRICES, DOUBLE, UINT, BOOL, BUILT_IN["int2"]])
        if self.world.chance(0.06):
            return array(FLOAT, rng.choice([9, 17, 33, 70, 300]))
        element = rng.choice([FLOAT] * 6 + [*VECTORS, INT, array(FLOAT, 2), array(FLOAT, 3)])
        return array(element, rng.randint(2, 5 if element.kind == "scalar" else 3))

    def parameters(self, count: int, concrete: bool = False) -> list[Variable]:
        types = [x for x in self.world.types if not (concrete and x.base.kind == "interface")]
        chosen = [self.rng.choice(types) for _ in range(count)]
        parameters: list[Variable] = []
        for type in chosen:
            name = self.world.local_name("a", ["x", "t", "row", "result", *(x.name for x in parameters)])
            name = (
                self.world.name("a") if concrete and name.startswith("d_") else name
            )  # `translate` names cotangents so
            parameters.append(Variable(name, type, direction=self.rng.choice(_DIRECTIONS)))
        return parameters

    def table(self) -> None:
        element = self.rng.choice([FLOAT, INT, *(x for x in self.world.types if x.kind == "scalar")])
        table = Variable(self.world.global_name("table"), array(element, self.rng.randint(2, 6)), writable=False)
        values = ", ".join(self.rng.choices(LITERALS[element.name], k=table.type.length))
        self.parts.append(statement(f"static const {table.type.declare(table.name)} = {{ {values} }};"))
        self.world.constants.append(table)

    def uniforms(self) -> None:
        """A buffer of nested structs, and a uniform. Members of many widths leave gaps between them."""
        world, rng = self.world, self.rng
        types = [FLOAT, self.new_type(), rng.choice([*_RARE, *MATRICES])]
        world.types += types[1:]
        inner = self.plain_struct(types)
        row = self.plain_struct([rng.choice([inner, array(inner, 2)]), *rng.sample(world.types, 2)])
        rows = Variable(world.global_name("rows"), array(row, BUFFER_LENGTH), writable=False)
        uniform = Variable(world.global_name("given"), rng.choice([row, inner, *types]), writable=False)
        self.parts += [
            statement(f"StructuredBuffer<{row}> {rows.name};"),
            statement(f"uniform {uniform.declaration()};"),
        ]
        world.constants += [rows, uniform] * 3  # or the variables after them would crowd them out

    def plain_struct(self, types: list[Type]) -> Type:
        members = tuple((self.world.name("m"), x) for x in self.rng.sample(types, len(types)))
        type = Type(self.world.global_name("Row"), "struct", members=members)
        orders = ["column_major " * (x.kind == "matrix" and self.world.chance(0.5)) for _, x in members]
        lines = [f"{order}{x.declare(name)};\n" for order, (name, x) in zip(orders, members, strict=True)]
        self.parts.append(statement(f"struct {type} {{\n", *lines, "};"))
        return type

    def grid(self) -> None:
        element, length = self.rng.choice([FLOAT, FLOAT, *VECTORS]), self.rng.randint(2, 5)
        self.world.grid = Type(self.world.prefix + "Grid", "grid", element, length)
        self.parts.append(fixed(f"typealias {self.world.grid} = {array(element, length)};\n"))

    def grid_parameter(self, type: Type) -> Variable:
        is_written = self.world.writes_grid
        return Variable(GRID, type, is_written, "inout" if is_written else "in")

    def mutable_globals(self) -> None:
        world = self.world
        element = FLOAT if world.stops else INT
        world.has_buffer = self.setting in ("alone", "kernel") and world.chance(0.8 if world.has_barriers else 0.5)
        if world.has_buffer:
            world.nesting = 0  # a backward derivative performs only some side effects, and the rest could be seen
            world.state.append(Variable(world.global_name("buffer"), array(element, BUFFER_LENGTH)))
            self.parts.append(statement(f"RWStructuredBuffer<{element}> {world.state[0].name};"))
        if not world.has_buffer or world.chance(0.3):
            type, value = self.rng.choice([(element, "1"), (array(element, 3), "{ 1, 2, -1 }")])
            world.state.append(Variable(world.global_name("kept"), type))
            world.types += [type]
            self.parts.append(statement(f"static {type.declare(world.state[-1].name)} = {value};"))

    def ready_made(self, text: str) -> None:
        name = self.world.global_name("known")
        self.parts.append(statement(text.replace("@", name)))
        self.world.functions.append(Function(name, [Variable("x", FLOAT), Variable("y", FLOAT)], FLOAT, cost=8))

    def interface(self) -> None:
        world = self.world
        type = Type(world.global_name("Shape"), "interface")
        self.parts.append(statement(snippets.INTERFACE.replace("@", type.name)))
        self.struct(type)
        self.struct(type)
        cost = max(x.cost for x in world.functions)
        order = max(x.order for x in world.functions)
        draws = any(x.draws for x in world.functions)
        world.functions += [replace(x, cost=cost, order=order, draws=draws) for x in _required(type)]
        world.interface = type
        world.types += [type, self.rng.choice([type, array(type, 2)])]

    def struct(self, interface: Type | None = None) -> None:
        world, rng = self.world, self.rng
        types = [FLOAT, *(rng.choice(world.types) for _ in range(rng.randint(0, 2)))]
        members = tuple((world.local_name("m", ["t"]) if k == 2 else world.name("m"), x) for k, x in enumerate(types))
        accessors = (".scaled", "[1]") if world.chance(0.3) else ()
        type = Type(world.global_name("Record"), "struct", members=members, accessors=accessors)
        lines = [f"{x.declare(name)};\n" for name, x in members]
        lines += [snippets.ACCESSORS.replace("@", members[0][0])] * bool(accessors)
        lines += [f"[Differentiable] float size() {{ return {members[0][0]}; }}\n"] * bool(interface)
        if world.chance(0.3):
            parameters = ", ".join(x.declare(f"new_{name}") for name, x in members)
            stores = "".join(f"{name} = new_{name};\n" for name, _ in members)
            lines.append(f"[Differentiable] __init({parameters}) {{\n{stores}}}\n")
        methods = _required(type) if interface else []
        if world.chance(0.4):
            parameters_after = [x for x in self.parameters(rng.randint(0, 1)) if x.name not in dict(members)]
            methods.append(
                Function(
                    world.name("method"), [Variable("t", FLOAT), *parameters_after], FLOAT, type, world.chance(0.6)
                )
            )
        bodies = [optional(self.definition(x, rng.randint(0, 3))) for x in methods]
        self.parts.append(statement(f"struct {type} : {interface or 'IDifferentiable'} {{\n", *lines, *bodies, "};"))
        world.functions += methods
        world.structs += [type] * bool(interface)
        world.types += [type] + [array(type, 2)] * world.chance(0.3)

    def container(self) -> None:
        """A generic struct or a tuple."""
        world = self.world
        inner = self.rng.choice([x for x in world.types if x.differentiable and x.base.kind != "interface"])
        if world.chance(0.4):
            world.types.append(Type(f"Tuple<float, {inner}>", "struct", members=(("_0", FLOAT), ("_1", inner))))
            return
        name = world.global_name("Box")
        self.parts.append(statement(snippets.BOX.replace("@", name)))
        members = (("weight", FLOAT), ("held", inner), ("more", array(FLOAT, 2)))
        world.types.append(Type(f"{name}<{inner}, 2>", "struct", members=members))

    def helper(self) -> None:
        world, rng = self.world, self.rng
        parameters = [Variable(world.name("a"), FLOAT), *self.parameters(rng.randint(0, 2))]
        result = rng.choice([FLOAT, FLOAT, rng.choice(world.types)])
        function = Function(world.global_name("helper"), parameters, result)
        if not function.is_pure and world.chance(0.4):
            function.result = None
        if world.interface and world.chance(0.5):
            function.generics = f"<T : {world.interface}>"
            parameters.append(Variable("shape", Type("T", "interface"), writable=False))
        elif array(FLOAT, 3) in world.types or world.chance(0.05):
            function.generics = "<let N : int>"
            parameters.append(Variable("row", array(FLOAT, 0), writable=False))
        if world.grid and world.chance(0.7):
            parameters.append(self.grid_parameter(world.grid))
        self.parts.append(statement(self.definition(function, rng.choice([0, 1, 2, 3, 4, 6]))))
        is_dynamic = any(x.base.kind == "interface" for x in (result, *(x.type for x in parameters)))
        is_plain = not (function.draws or function.generics or is_dynamic or parameters[-1].name == GRID)
        if is_plain and not (world.portable or world.stops) and world.chance(0.2):
            function = self.with_custom_derivatives(function)
        world.functions.append(function)

    def definition(self, function: Function, size: int) -> Code:
        world = self.world
        preference = self.rng.choice(["", "", "", "", "[PreferCheckpoint] ", "[PreferRecompute] "])
        is_constant = world.stops and "helper" in function.name and not world.writes_grid and world.chance(0.15)
        level = "[TreatAsDifferentiable]" if is_constant else "[Differentiable]"
        parameters = ", ".join(x.declaration() for x in function.parameters)
        header = f"{function.result or 'void'} {function.name}{function.generics}({parameters}) {{\n"
        body = Statements(world, function, size).body()
        return fixed(optional(preference), "[mutating] " * function.mutating, level, "\n", header, body, "}\n")

    def with_custom_derivatives(self, inner: Function) -> Function:
        """A function that calls `inner`, with custom derivatives that call those of `inner`."""
        name, result = self.world.global_name("custom"), inner.result
        forward, backward = [], []
        for x in inner.parameters:
            pair = Type(f"DifferentialPair<{x.type}>")
            forward.append(replace(x, type=pair) if x.type.differentiable else x)
            if x.direction != "out":
                backward.append(
                    Variable(x.name, pair, direction="inout") if x.type.differentiable else Variable(x.name, x.type)
                )
            elif x.type.differentiable:
                backward.append(Variable(x.name, Type(x.type.differential)))
        paired = result
        if result and result.differentiable:
            backward.append(Variable("cotangent", Type(result.differential)))
            paired = Type(f"DifferentialPair<{result}>")
        self.parts += [
            _forwarder("[Differentiable]", paired, f"{name}_fwd", forward, f"fwd_diff({inner.name})"),
            _forwarder("[Differentiable]", None, f"{name}_bwd", backward, f"bwd_diff({inner.name})"),
        ]
        attributes = f"[ForwardDerivative({name}_fwd)] [BackwardDerivative({name}_bwd)]"
        self.parts.append(_forwarder(attributes, result, name, inner.parameters, inner.name))
        return replace(inner, name=name)


def _required(owner: Type) -> list[Function]:
    return [Function(name, [Variable("t", FLOAT)], FLOAT, owner, name == "move") for name in ("eval", "move")]


def _forwarder(attributes: str, result: Type | None, name: str, parameters: list[Variable], callee: str) -> Code:
    declared, passed = ", ".join(x.declaration() for x in parameters), ", ".join(x.name for x in parameters)
    call = f"{'return ' * bool(result)}{callee}({passed});"
    return statement(f"{attributes}\n{result or 'void'} {name}({declared}) {{\n{call}\n}}")
