"""Globals. Constants are worked out now; uniforms, buffers and statics are slots that functions name directly."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from slangdiff.abi import signature as outside
from slangdiff.abi.textures import NativeTexture, TextureType
from slangdiff.diagnostics import Span, refusal
from slangdiff.errors import UnsupportedError
from slangdiff.front.lower import constants, expressions, handles, places, ports, tensors, textures
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.derivatives import formals_of
from slangdiff.front.lower.functions import Draft, identifier
from slangdiff.front.lower.layout import is_sampler, is_tensor, size, with_axes
from slangdiff.front.lower.leaves import (
    WHICH,
    Buffer,
    LeafTypes,
    Leaves,
    View,
    data,
    facts,
    kinds,
    name_at,
    numbers,
    part,
    shape_of,
    under,
    views,
)
from slangdiff.front.lower.ports import Routine
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.symbols import Formal, FunctionRef, GlobalRef, Signature
from slangdiff.front.sema.model.types import (
    UINT,
    VOID,
    ArrayType,
    BufferType,
    PointerType,
    StructType,
    Type,
    VectorType,
    is_by_column,
    without_arrays,
)
from slangdiff.front.syntax import limits
from slangdiff.ir import nodes as ir
from slangdiff.ir.nodes import DYNAMIC, Space
from slangdiff.ir.types import I32

if TYPE_CHECKING:
    from slangdiff.front.lower.lowering import Lowering

POSITION = VectorType(UINT, 3)


@dataclass(eq=False)
class LoweredGlobal:
    """A global, or the buffers in a parameter of an export."""

    leaves: Leaves
    exported: list[outside.Global] = field(default_factory=list)  # what the host must bind
    initializer: Routine | None = None  # of a static
    ref: GlobalRef | None = None
    tensors: list[outside.Tensor] = field(default_factory=list)
    native_textures: list[NativeTexture] = field(default_factory=list)


@dataclass(frozen=True)
class _HostName:
    """How the host names a buffer. As for any field, the arrays around it come after the members that lead to it."""

    members: outside.FieldPath
    hint: str  # for its slots
    indices: outside.FieldPath = ()
    copies: int = 1  # how many elements those arrays have
    pointees: tuple[Type, ...] = ()  # that lie on the way to it

    @property
    def path(self) -> outside.FieldPath:
        return *self.members, *self.indices

    def at(self, k: int, count: int) -> _HostName:
        return replace(self, hint=f"{self.hint}_{k}", indices=(*self.indices, str(k)), copies=self.copies * count)


class Globals:
    """Each global is laid out when it is first used."""

    def __init__(self, lowering: Lowering) -> None:
        self._lowering = lowering
        self._program = lowering.program
        self._layout = lowering.layout
        self._known: dict[GlobalRef, LoweredGlobal] = {}
        self._parameters: dict[tuple[str, Type, bool], LoweredGlobal] = {}
        self._unfinished: set[GlobalRef] = set()
        self._ids = itertools.count(1)  # of buffers
        self.inputs: set[ir.Slot] = set()  # the slots of buffers that are only read
        self.paired: set[ir.Slot] = set()  # those of tensors that have derivatives
        self.lenient: set[ir.Slot] = set()  # those of tensors that may lose their derivative, and then offer none
        self.recalled: set[ir.Slot] = set()  # the ids in memory that have been read, so that their facts are final
        self._owners: dict[Buffer, LoweredGlobal] = {}
        self._memories: dict[GlobalRef, Buffer] = {}
        self.positions: dict[str, LoweredGlobal] = {}

    def use(self, cx: Context, ref: GlobalRef) -> Leaves:
        if ref not in self._known:
            if ref in self._unfinished:
                message = f"the initial value of `{ref.variable.name}` depends on itself"
                raise refusal(message, cx.span, fix="give it a value that is known beforehand")
            self._unfinished.add(ref)
            try:
                self._known[ref] = self._create(ref, cx.span)
            finally:
                self._unfinished.remove(ref)
        storage = self._known[ref]
        if storage.ref:
            cx.uses.storage[storage] = None
        return storage.leaves

    def parameter(self, name: str, type_: Type, span: Span) -> LoweredGlobal:
        """The buffers in a parameter of an export, which are globals like any others."""
        key = name, type_, isinstance(type_, BufferType) and is_by_column(type_.element)
        if key not in self._parameters:
            self._parameters[key] = self._buffers(name, type_, span)
        return self._parameters[key]

    def position(self, cx: Context, name: str) -> Leaves:
        """Such as `cudaThreadIdx`: a static that an export sets from a parameter."""
        if name not in self.positions:
            self.positions[name] = LoweredGlobal(_slots(name, self._layout.empty(POSITION, cx.span), Space.STATIC))
        cx.uses.storage[self.positions[name]] = None
        return places.read(cx, places.Place(self.positions[name].leaves, POSITION))

    def memory(self, cx: Context, ref: GlobalRef) -> Buffer:
        """A global, as pointers see it."""
        self.use(cx, ref)
        if ref not in self._memories:
            self._memories[ref] = self._as_buffer(self._known[ref], self._program.global_type(ref))
        return self._memories[ref]

    def local_memory(self, cx: Context, name: str, type_: Type) -> Buffer:
        """A static for a local variable that pointers see. No function is entered twice at once."""
        storage = LoweredGlobal(_slots(name, self._layout.resident(type_, cx.span), Space.STATIC))
        cx.uses.storage[storage] = None
        return self._as_buffer(storage, type_)

    def _as_buffer(self, storage: LoweredGlobal, type_: Type) -> Buffer:
        is_array = isinstance(type_, ArrayType)
        return self._owned(storage, storage.leaves, type_.element if isinstance(type_, ArrayType) else type_, is_array)

    def _owned(self, storage: LoweredGlobal, leaves: Leaves, element: Type, is_array: bool = True) -> Buffer:
        buffer = Buffer(next(self._ids), leaves, element, is_array)
        self._owners[buffer] = storage
        return buffer

    def recall(self, cx: Context, value: Leaves) -> None:
        """Note that a value is read from memory. Another function may have put the buffers that it names there."""
        for path, leaf in value.items():
            if path[-1:] == (WHICH,) and isinstance(leaf, View) and leaf.slot.space in (Space.STATIC, Space.GROUP):
                self.recalled.add(leaf.slot)
                named = handles.candidates(part(value, *path[:-1]))
                cx.uses.storage |= {self._owners[x]: None for x in named if x in self._owners}

    def _create(self, ref: GlobalRef, span: Span) -> LoweredGlobal:
        variable, type_ = ref.variable, self._program.global_type(ref)
        if variable.storage == "groupshared":
            return LoweredGlobal(_slots(identifier(str(ref)), self._layout.resident(type_, span), Space.GROUP), ref=ref)
        if variable.storage == "uniform":
            return self._uniform(ref, type_, span)
        self._layout.empty(type_, span)
        node = self._program.initializer(variable)
        assert node is not None
        if variable.storage == "const" and (value := self._literal(ref, node)) is not None:
            return LoweredGlobal(value)
        routine = self._initializer(ref, type_, node)
        shape, name = routine.ports[0].shape, identifier(str(ref))
        if variable.storage == "const" and (value := constants.computed(routine, name)) is not None:
            return LoweredGlobal(value)
        if variable.storage == "static":
            shape = self._layout.resident(type_, span) | shape
        is_zero = isinstance(node, tree.Zero) and not facts(shape)
        return LoweredGlobal(_slots(name, shape, Space.STATIC), [], None if is_zero else routine, ref)

    def _uniform(self, ref: GlobalRef, type_: Type, span: Span) -> LoweredGlobal:
        name = ref.variable.qualified_name
        storage = self._buffers(name, type_, span)
        leaves = _slots(identifier(name), self._layout.full(type_, span), Space.UNIFORM)
        if slots := tuple(view.slot for view in views(leaves)):
            default = self.default(ref, type_, self._program.initializer(ref.variable))
            storage.exported.insert(0, outside.Global((name,), self._layout.data_type(type_, span), slots, default))
        storage.leaves, storage.ref = leaves | storage.leaves, ref
        return storage

    def default(
        self, ref: GlobalRef | FunctionRef, type_: Type, node: tree.Expr | None
    ) -> tuple[tuple[float, ...], ...]:
        """The numbers in each leaf of a uniform's or a parameter's default. The host must give any but a constant."""
        try:
            value = constants.computed(self._initializer(ref, type_, node), "") if node else None
        except UnsupportedError:
            return ()
        if (
            node is None
            or value is None
            or kinds(shape_of(value)).keys() != kinds(self._layout.full(type_, node.span)).keys()
        ):
            return ()
        return tuple(numbers(leaf) for _, leaf in sorted(data(value).items()))

    def _buffers(self, name: str, type_: Type, span: Span) -> LoweredGlobal:
        storage = LoweredGlobal({})
        storage.leaves = self._handles(storage, type_, _HostName((name,), identifier(name)), span)
        return storage

    def _handles(self, storage: LoweredGlobal, type_: Type, name: _HostName, span: Span) -> Leaves:
        """The buffers in a value that comes from the host. What it must bind is added to `storage`."""
        leaves: Leaves = {}
        for path, members, found in self._layout.buffers(type_, self._layout.full(type_, span), span):
            inner = replace(name, members=(*name.members, *members), hint=name_at(name.hint, path))
            make = self._array if isinstance(found, ArrayType) else self._tensor if is_tensor(found) else self._buffer
            make = self._sampler if is_sampler(found) else make
            leaves |= under(make(storage, found, inner, span), *path)
        return leaves

    def _array(self, storage: LoweredGlobal, type_: Type, name: _HostName, span: Span) -> Leaves:
        assert isinstance(type_, ArrayType)
        count = size(type_.count)
        if count * name.copies > limits.BUFFERS:
            return handles.too_many(self._handles(LoweredGlobal({}), without_arrays(type_), name, span))
        return handles.stacked([self._handles(storage, type_.element, name.at(k, count), span) for k in range(count)])

    def _tensor(self, storage: LoweredGlobal, type_: Type, name: _HostName, span: Span) -> Leaves:
        assert isinstance(type_, StructType)
        kind = self._layout.data_type(type_, span)
        if isinstance(kind, TextureType) and self._lowering.is_native(kind):
            leaves, texture, samplers = textures.native(self._layout, type_, kind, name.path, name.hint, self._ids)
            storage.exported += samplers
            storage.native_textures.append(texture)
            return leaves
        leaves, tensor = tensors.given(self._layout, type_, name.path, name.hint, self._ids, span)
        storage.exported += filter(None, (tensor.values, tensor.diff, tensor.layout))
        storage.tensors.append(tensor)
        self._owners |= {x: storage for x in leaves.values() if isinstance(x, Buffer)}
        self.paired.update(tensor.values.slots if tensor.diff else ())
        if tensor.diff and not type_.decl.has("__graded"):
            self.lenient.update(tensor.values.slots)
        return leaves

    def _sampler(self, storage: LoweredGlobal, type_: Type, name: _HostName, span: Span) -> Leaves:
        handle, words = textures.sampler(name.path, name.hint, self._ids)
        storage.exported.append(words)
        ((path, _),) = tensors.inner_buffers(self._layout, type_)
        return under(handle, *path)

    def _buffer(self, storage: LoweredGlobal, type_: Type, name: _HostName, span: Span) -> Leaves:
        assert isinstance(type_, BufferType)
        if isinstance(type_, PointerType) and self._layout.holds_buffers(type_.element, span):
            return self._pointed(storage, type_.element, name, span)
        data_type, element = self._layout.data_type(type_, span), UINT if type_.element is VOID else type_.element
        leaves = _slots(name.hint, with_axes(self._layout.stored(element, span), (DYNAMIC,)), Space.BUFFER)
        slots = tuple(view.slot for view in views(leaves))
        storage.exported.append(outside.Global(name.path, data_type, slots))
        if not type_.writable:
            self.inputs.update(slots)
        handle = handles.naming(self._owned(storage, leaves, element))
        return handles.punned(handle) if type_.element is VOID else handle

    def _pointed(self, storage: LoweredGlobal, element: Type, name: _HostName, span: Span) -> Leaves:
        """A pointer to one value that holds buffers, which the host gives as it would a uniform."""
        if element in name.pointees:
            return handles.foreign(ir.const(I32, 0), ir.const(I32, 0))
        leaves = _slots(name.hint, self._layout.full(element, span), Space.UNIFORM)
        if slots := tuple(view.slot for view in views(leaves)):
            storage.exported.append(outside.Global(name.path, self._layout.data_type(element, span), slots))
        leaves |= self._handles(
            storage, element, _HostName(name.path, name.hint, (), name.copies, (*name.pointees, element)), span
        )
        return handles.naming(self._owned(storage, leaves, element, is_array=False))

    def _literal(self, ref: GlobalRef, node: tree.Expr) -> Leaves | None:
        """The value of a constant that needs no code."""
        cx = Context(self._lowering, node.span, ref.bindings)
        value = expressions.evaluate(cx, node)
        if cx.builder.block.nodes or cx.uses.storage:
            return None
        for path, leaf in value.items():
            if isinstance(leaf, View) and not leaf.slot.name:
                leaf.slot.name = name_at(identifier(str(ref)), path)
        return value

    def _initializer(self, ref: GlobalRef | FunctionRef, type_: Type, node: tree.Expr) -> Routine:
        cx = Context(self._lowering, node.span, ref.bindings)
        cx.differentiable = cx.globals_vary
        draft = Draft(cx, formals_of(Signature((), Formal("", type_))), [{}])
        draft.give([expressions.evaluate(cx, node)])
        routine = draft.finish(f"initial_{ref}", node.span)
        routine.function.opaque = not cx.differentiable
        return routine


def _slots(name: str, shape: LeafTypes, space: Space) -> Leaves:
    slots = {path: ir.Slot(x.type, name_at(name, path), x.axes, space) for path, x in sorted(kinds(shape).items())}
    return {**{path: View(slot) for path, slot in slots.items()}, **facts(shape)}


def initialise(cx: Context, storage: LoweredGlobal) -> None:
    """Give a static its first value."""
    assert storage.initializer and storage.ref
    value = ports.call(cx, storage.initializer, [{}], ())[0]
    places.write(cx, places.Place(storage.leaves, cx.program.global_type(storage.ref)), value)
