"""Functions under Slang's own signatures, with vectors and structs, and the calls that kernels make to them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from slangdiff.abi.signature import (
    ArrayType,
    BufferType,
    DataType,
    Export,
    HalfType,
    MatrixType,
    Parameter,
    Port,
    StructType,
    VectorType,
    fields,
    slot_axes,
    spoken,
)
from slangdiff.emit import statements as s
from slangdiff.emit.expressions import (
    ZERO,
    Expr,
    Name,
    component,
    index,
    invoke,
    member,
    whole,
)
from slangdiff.emit.functions import FunctionEmitter
from slangdiff.emit.module import ModuleEmitter, Struct
from slangdiff.emit.names import Namer
from slangdiff.emit.refusals import check_signature
from slangdiff.emit.storage import Root, SlotAddress
from slangdiff.emit.targets import PRIMARY
from slangdiff.ir.builder import Builder
from slangdiff.ir.nodes import Block, Call, Function, Slot, Space, Value
from slangdiff.ir.rewriter import Rewriter
from slangdiff.ir.types import BOOL, I32, Scalar


class Axis(NamedTuple):
    letter: str
    width: int  # of the vector


# Into a value: to a member, a component, an element, or one that an index will choose.
Steps = tuple[str | Axis | int | None, ...]


@dataclass(frozen=True)
class Part:
    """A scalar or a vector within a value."""

    path: Steps
    type: Scalar | VectorType

    @property
    def leaves(self) -> list[Steps]:
        if isinstance(self.type, Scalar) or self.type.length == 1:
            return [self.path]
        return [(*self.path, Axis(letter, self.type.length)) for letter in "xyzw"[: self.type.length]]


def _contents(type: MatrixType | VectorType) -> tuple[str, ArrayType]:
    """The one member of the struct that stands for a type that the target lacks."""
    if isinstance(type, VectorType):
        return "at", ArrayType(type.element, type.length)
    return "rows", ArrayType(VectorType(type.element, type.columns), type.rows)


class Types:
    """Names the types of signatures, declaring each struct once."""

    def __init__(self, module: ModuleEmitter) -> None:
        self.module = module
        self.names: dict[DataType, str] = {}
        self.members: dict[StructType, list[tuple[str, DataType]]] = {}

    def built_in(self, type: DataType) -> str | None:
        target = self.module.target
        match type:
            case HalfType():
                return self.built_in(type.held)
            case Scalar():
                return target.scalars[type]
            case VectorType():
                return target.scalars[type.element] if type.length == 1 else target.shaped(type.element, (type.length,))
            case MatrixType():  # a language may call our rows columns
                return target.shaped(type.element, (type.rows, type.columns))
        return None

    def name(self, type: DataType) -> str:
        if isinstance(type, HalfType):
            return self.name(type.held)
        if name := self.built_in(type):
            self.module.scalars.update(x.scalar for x in fields(type))
            return name
        if type not in self.names:
            declarations = [self.declare(each, name) for name, each in self.of(type)]
            kind = {MatrixType: "matrix_", VectorType: "vector_"}.get(type.__class__, "")
            self.names[type] = self.module.namer.claim(kind + str(type).replace("DifferentialPair", "DiffPair"))
            self.module.structs.append(Struct(self.names[type], declarations))
        return self.names[type]

    def holds_as_ints(self, type: Scalar | VectorType) -> bool:
        vectors = self.module.target.vectors
        return isinstance(type, VectorType) and type.element is BOOL and vectors.get(BOOL) == vectors.get(I32)

    def nests_arrays(self, type: DataType) -> bool:
        if isinstance(type, ArrayType):
            return isinstance(type.element, ArrayType) or self.nests_arrays(type.element)
        return isinstance(type, StructType) and any(self.nests_arrays(each) for _, each in self.of(type))

    def of(self, type: DataType) -> list[tuple[str, DataType]]:
        """The members of the struct that is declared for `type`."""
        if isinstance(type, MatrixType | VectorType):
            return [_contents(type)]
        assert isinstance(type, StructType)
        if type not in self.members:
            namer = Namer(replace(self.module.target, reserved=self.module.target.keywords))
            namer.macro_like = self.module.namer.macro_like
            self.members[type] = [(namer.claim(name), each) for name, each in type.members if fields(each)]
        return self.members[type]

    def shaped(self, type: DataType) -> tuple[str, tuple[int, ...]]:
        """The name of the type, or of its elements if it is an array, and its shape."""
        if not isinstance(type, ArrayType):
            return self.name(type), ()
        name, shape = self.shaped(type.element)
        return name, (type.length, *shape)

    def declare(self, type: DataType, name: str) -> s.Declaration:
        element, shape = self.shaped(type)
        return self.module.speller.declaration(element, name, shape)

    def parts(self, type: DataType, path: Steps = ()) -> Iterator[Part]:
        match type:
            case HalfType():
                yield from self.parts(type.held, path)
            case Scalar() | VectorType() if self.built_in(type):
                yield Part(path, type)
            case MatrixType() | VectorType() if slot_axes(type.shape):
                name, contents = _contents(type)
                yield from self.parts(contents, (*path, name))
            case MatrixType() | VectorType():
                name, contents = _contents(type)
                for k in range(contents.length):
                    yield from self.parts(contents.element, (*path, k) if self.built_in(type) else (*path, name, k))
            case ArrayType():
                yield from self.parts(type.element, (*path, None))
            case StructType():
                for name, each in self.of(type):
                    yield from self.parts(each, (*path, name))
            case BufferType():
                return


@dataclass(frozen=True)
class Leaf:
    path: Steps
    param: int | None
    result: int | None


class Signature:
    """How an export's leaves lie in the parameters and the result of a generated function."""

    def __init__(self, types: Types, export: Export, name: str) -> None:
        self.types = types
        self.target = types.module.target
        self.speller = types.module.speller
        self.name = name
        result = export.result
        check_signature(export, self.target, any(types.nests_arrays(x.type) for x in (*export.parameters, result)))
        self.returned = result if fields(result.type) and not isinstance(result.type, ArrayType) else None
        self.parameters = [x for x in (*export.parameters, result) if fields(x.type) and x is not self.returned]
        self.leaves = {x: self.leaves_of(x, export.ports) for x in (*self.parameters, result)}
        self.roots: list[Root] = []  # the globals that it takes after its parameters
        self.names: dict[Parameter, str] = {}  # as the function declares them

    def leaves_of(self, parameter: Parameter, ports: Sequence[Port]) -> list[Leaf]:
        paths = iter([path for part in self.types.parts(parameter.type) for path in part.leaves])
        return [
            Leaf(next(paths), port.params[k] if port.params else None, port.results[k] if port.results else None)
            for port in ports
            if port.parameter is parameter
            for k in range(len(port.field.leaves))
        ]

    def is_reference(self, parameter: Parameter) -> bool:
        decays = isinstance(parameter.type, ArrayType) and self.target.arrays_decay
        return parameter.direction != "in" and parameter is not self.returned and not decays

    def declare(self, parameter: Parameter, name: str) -> s.Declaration:
        type, shape = self.types.shaped(parameter.type)
        form = "{direction}{type} {name}{axes}" if shape else "{type} {name}"
        return self.speller.declaration(type, name, shape, parameter.direction, self.is_reference(parameter), form)

    def place(self, name: Expr, path: Steps, is_reference: bool = False, indices: Sequence[Expr] = ()) -> Expr:
        place, chosen = name, iter(indices)
        if is_reference and path and isinstance(path[0], str):
            place, path = self.speller.member(name, path[0]), path[1:]
        elif is_reference and path and isinstance(path[0], Axis) and not self.target.on_vectors:
            place, path = self.speller.member(name, path[0].letter), path[1:]
        elif is_reference:
            place = self.speller.referent(name)
        for step in path:
            if isinstance(step, str):
                place = member(place, step)
            elif isinstance(step, Axis):
                place = component(place, *step)
            else:
                place = index(place, next(chosen) if step is None else whole(step))
        return place

    def storage(self, root: Root, leaf: Leaf, is_reference: bool) -> SlotAddress:
        return SlotAddress(root, lambda name, indices: self.place(name, leaf.path, is_reference, indices))


def emit_export(module: ModuleEmitter, signature: Signature, function: Function, comment: str, is_terse: bool) -> None:
    """If it `is_terse`, the source is quoted only from where the reverse sweep starts."""
    # Its arrays are parts of its parameters, which the functions that it calls reach as they would globals.
    passed = {x: x if x.direction == "in" else replace(x, direction="inout") for x in signature.parameters}
    roots = {x: Root(spoken(x.name), partial(signature.declare, passed[x])) for x in signature.parameters}
    if returned := signature.returned:
        pointer = replace(returned, direction="inout")
        roots[returned] = Root("result", partial(signature.declare, pointer), is_reference=True)
    rewriter, own = Rewriter(Builder()), {}
    scalars = rewriter.renew(function.params)
    with rewriter.b.inside(Block(scalars)) as body:
        for parameter, root in roots.items():
            for leaf in signature.leaves[parameter]:
                if leaf.param is not None and isinstance(slot := function.params[leaf.param], Slot):
                    slot = rewriter.env[function.params[leaf.param]] = replace(slot, space=Space.STATIC)
                    module.storage[slot] = signature.storage(
                        root, leaf, signature.is_reference(parameter) or parameter is returned
                    )
                    own[slot] = signature.storage(root, leaf, signature.is_reference(parameter))
                    if parameter.direction == "out":
                        rewriter.b.clear(slot)
        body.yields = rewriter.splice(function.body)
    lowered = module.lowered(replace(function, body=body, external=False))
    emitter = _ExportEmitter(module, module.readable(lowered, is_export=True))
    emitter.storage.update(own)
    emitter.is_quoting = not is_terse
    definition = emitter.export(signature, roots)
    definition.comment = comment
    module.definitions.append(definition)


class _ExportEmitter(FunctionEmitter):
    def export(self, signature: Signature, roots: dict[Parameter, Root]) -> s.Definition:
        function, returned, types = self.function, signature.returned, signature.types
        for parameter in signature.parameters:
            signature.names[parameter] = self.roots[roots[parameter]] = Name(self.namer.claim(spoken(parameter.name)))
        parameters = [signature.declare(parameter, name) for parameter, name in signature.names.items()]
        signature.roots = [root for root in self.module.roots_of(function) if root not in roots.values()]
        parameters += self.take_roots(signature.roots)
        is_whole = returned is not None and [part.path for part in types.parts(returned.type)] == [()]
        if returned and not is_whole:
            self.roots[roots[returned]] = self.declare(types.name(returned.type), "result")
        moves: list[tuple[Part, Expr, list[Value]]] = []
        for parameter, root in roots.items():
            leaves = iter(signature.leaves[parameter])
            for part in types.parts(parameter.type):
                group = [next(leaves) for _ in part.leaves]
                if None in part.path:
                    continue
                name, is_reference = self.roots.get(root, Name(root.hint)), signature.is_reference(parameter)
                place = signature.place(name, part.path, is_reference)
                for leaf in group:
                    if leaf.param is not None:
                        scalar = signature.place(name, leaf.path, is_reference).reading(place)
                        self.exprs[function.params[leaf.param]] = _read(self, types, scalar, part)
                values = [function.results[x.result] for x in group if x.result is not None]
                if values and values != [function.params[x.param] for x in group if x.param is not None]:
                    moves.append((part, place, values))
        self.block(function.body)
        self.span = None
        packed = [(types.name(part.type), place, _pack(self, types, part, values)) for part, place, values in moves]
        value = None
        if returned and is_whole:
            type, _, value = packed.pop()
            value = self.declare(type, "result", value) if packed and value.reads else value
        self.assign_together(packed)
        if returned:
            self.add(s.Return(value or self.roots[roots[returned]]))
        return s.Definition(signature.name, types.name(returned.type) if returned else "void", parameters, self.out)

    def pass_root(self, root: Root) -> Expr:
        name = self.name_of(root)
        return self.speller.address(name) if root.is_reference else name


def _read(emitter: FunctionEmitter, types: Types, place: Expr, part: Part) -> Expr:
    expr = place.within(PRIMARY)
    if types.holds_as_ints(part.type):
        return emitter.speller.op("ne", [expr, ZERO], I32, BOOL)
    return expr


def _pack(emitter: FunctionEmitter, types: Types, part: Part, values: Sequence[Value]) -> Expr:
    exprs = [emitter.use(x) for x in values]
    return exprs[0] if len(exprs) == 1 else emitter.speller.join(types.name(part.type), exprs)


class CallerEmitter(FunctionEmitter):
    """A kernel that calls an export. Each argument is a variable, of which the kernel's arrays are parts."""

    def __init__(self, module: ModuleEmitter, function: Function, signature: Signature) -> None:
        super().__init__(module, function)
        self.signature = signature
        self.variables: dict[Parameter, Expr] = {}

    def block(self, block: Block) -> None:
        for call in (node for node in block.nodes if isinstance(node, Call)):
            for parameter in self.signature.leaves:
                if fields(parameter.type):
                    name = self.variables[parameter] = Name(self.namer.claim(spoken(parameter.name)))
                    type, shape = self.signature.types.shaped(parameter.type)
                    self.add(s.Declare(type, name, shape=shape))
                for leaf in self.signature.leaves[parameter]:
                    if leaf.param is not None and isinstance(slot := call.args[leaf.param], Slot):
                        self.storage[slot] = self.signature.storage(Root(name, None), leaf, False)
        super().block(block)

    def call(self, node: Call) -> None:
        signature, types = self.signature, self.signature.types
        for parameter, name in self.variables.items():
            leaves = iter(signature.leaves[parameter])
            for part in types.parts(parameter.type):
                group = [next(leaves) for _ in part.leaves]
                if None in part.path:
                    continue
                if values := [node.args[x.param] for x in group if x.param is not None]:
                    self.assign(signature.place(name, part.path), _pack(self, types, part, values))
                for x in group:
                    if x.result is not None:
                        self.exprs[node.results[x.result]] = _read(self, types, signature.place(name, x.path), part)
        args = [
            self.speller.address(self.variables[x]) if signature.is_reference(x) else self.variables[x]
            for x in signature.parameters
        ]
        call = invoke(signature.name, [*args, *map(self.name_of, signature.roots)])
        self.add(s.Assign(self.variables[signature.returned], call) if signature.returned else s.Evaluate(call))
