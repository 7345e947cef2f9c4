"""Reading and writing parts of values.

An index into an array or a buffer goes to its slots. The components of a vector or a matrix are separate leaves, so an
index into one becomes a list of options, of which a chain of selects picks one. Large ones are held as arrays are.
A place in one of several buffers is `Indirect` until it is used, and then becomes a branch for each.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from slangdiff.abi.signature import within
from slangdiff.diagnostics import refusal
from slangdiff.front.lower import aggregates, bytewise, handles, punning
from slangdiff.front.lower.context import Context
from slangdiff.front.lower.frame import Cell, scalar_or_zero
from slangdiff.front.lower.layout import as_array, components, grid, is_large, size
from slangdiff.front.lower.leaves import (
    ABSENT,
    INDEX,
    WHICH,
    Buffer,
    Data,
    LeafPath,
    LeafType,
    Leaves,
    Step,
    View,
    axes_of,
    data,
    either,
    facts,
    name_at,
    part,
    under,
    views,
)
from slangdiff.front.lower.pairs import without_shadows
from slangdiff.front.lower.punning import Punned
from slangdiff.front.sema.model.types import VOID, ArrayType, BufferType, MatrixType, Type
from slangdiff.front.syntax import limits
from slangdiff.ir.builder import named
from slangdiff.ir.nodes import FALSE, TRUE, Const, Space, Value, Var, const
from slangdiff.ir.types import I32, Scalar, dense_strides

Option = tuple[Value, tuple[LeafPath, ...]]  # a condition, and the components that are meant if it holds


@dataclass(frozen=True)
class Indirect:
    """An element of whichever buffer a handle names."""

    handle: Leaves
    position: Value
    element: Type


@dataclass(frozen=True)
class Place:
    """A part of a variable, of a global, or of a value that has no home."""

    root: Cell | Leaves | Indirect | Punned
    type: Type
    path: LeafPath = ()
    indices: tuple[Value, ...] = ()
    axes: tuple[int, ...] = ()  # those that `indices` go along
    options: tuple[Option, ...] | None = None  # set once it is inside a vector or a matrix
    swizzled: Type | None = None  # the large vector or matrix whose components those are
    no_diff: bool = False
    in_buffer: bool = False

    def member(self, step: Step, type_: Type, no_diff: bool = False) -> Place:
        return replace(self, type=type_, path=(*self.path, step), no_diff=self.no_diff or no_diff)

    def swizzle(self, picks: tuple[int, ...], type_: Type) -> Place:
        options = tuple((condition, tuple(paths[k] for k in picks)) for condition, paths in self.all_options)
        swizzled = self.swizzled or (self.type if is_large(self.type) else None)
        return replace(self, type=type_, options=options, swizzled=swizzled)

    @property
    def all_options(self) -> tuple[Option, ...]:
        return ((TRUE, components(self.type)),) if self.options is None else self.options


def whole(cell: Cell, type_: Type) -> Place:
    return Place(cell, type_, no_diff=cell.no_diff)


def index(cx: Context, base: Place, position: Value, type_: Type) -> Place:
    position = as_index(cx, position)
    if isinstance(base.type, BufferType):
        handle = bound(cx, read(cx, base))
        position = punning.plus(cx, scalar_or_zero(handle, (INDEX,), I32), position)
        return Place(Indirect(handle, position, type_), type_)
    if isinstance(array := as_array(base.type), ArrayType):
        return replace(base, type=type_, indices=(*base.indices, position), axes=(*base.axes, size(array.count)))
    rows, columns = grid(base.type)
    count, width = (rows, columns) if isinstance(base.type, MatrixType) else (columns, 1)
    tests = [(k, cx.builder.apply("eq", position, k)) for k in range(count)]
    options = tuple(
        (_both(cx, condition, test), paths[k * width : (k + 1) * width])
        for condition, paths in base.all_options
        for k, test in tests
        if test is not FALSE
    )
    return replace(base, type=type_, options=options)


def _both(cx: Context, first: Value, second: Value) -> Value:
    return second if first is TRUE else first if second is TRUE else cx.builder.apply("and", first, second)


def as_index(cx: Context, position: Value) -> Value:
    builder = cx.builder
    origin = position.origin if isinstance(position, Var) else None
    if origin and origin.op.name == "cast" and origin.args[0].type is I32 and position.type.bits >= 32:
        return origin.args[0]  # such as the counter of a loop over a `uint`
    if position.type.bits == 64:
        position = builder.apply("min", builder.cast(position, Scalar.U64), I32.highest)
    return builder.cast(position, I32)


def bound(cx: Context, handle: Leaves) -> Leaves:
    """A handle that must name a buffer."""
    if not handles.candidates(handle):
        raise cx.unsupported("a buffer that is not bound to a global or a parameter")
    return handle


def candidates(cx: Context, handle: Leaves) -> list[Buffer]:
    """The real buffers that a handle may name."""
    found = handles.candidates(handle)
    if handles.HOSTED in found:
        raise cx.unsupported("reaching the elements of a tensor from the host, outside a kernel,")
    if handles.TOO_MANY in found:
        raise cx.unsupported(f"an array of more than {limits.BUFFERS} buffers or tensors")
    if handles.FOREIGN in found:
        cause = "a pointer is a buffer and an index, and a number does not say which buffer"
        fix = "pass the pointer itself, or keep an index and add it to one"
        raise refusal(
            "this pointer came from a number or out of a buffer, so it cannot be followed", cx.span, cause, fix
        )
    return [buffer for buffer in found if buffer is not ABSENT]


def through(cx: Context, handle: Leaves, use: Callable[[Buffer], Leaves | None], type_: Type) -> Leaves:
    """What `use` gives for the buffer that a handle names, or zero if it names none."""
    buffers = candidates(cx, handle)
    if buffers and len(handles.candidates(handle)) == 1:
        return use(buffers[0]) or {}
    which = scalar_or_zero(handle, (WHICH,), I32)
    return _first_of(cx, [(partial(cx.builder.apply, "eq", which, x.id), partial(use, x)) for x in buffers], type_)


def _first_of(
    cx: Context, ways: Sequence[tuple[Callable[[], Value], Callable[[], Leaves | None]]], type_: Type
) -> Leaves:
    """The value of the first whose condition holds, or zero."""
    result = whole(cx.cell(), type_)

    def give(value: Callable[[], Leaves | None]) -> None:
        write(cx, result, value() or {})

    cx.choose([(test, partial(give, value)) for test, value in ways], partial(give, partial(cx.zero, type_)))
    return read(cx, result)


def resolved(cx: Context, place: Place, use: Callable[[Place], Leaves | None], type_: Type) -> Leaves:
    """What `use` gives for a place that is not `Indirect`, and is the same as this one."""
    root = place.root
    if not isinstance(root, Indirect):
        return use(place) or {}

    def within_buffer(buffer: Buffer) -> Leaves | None:
        if handles.is_punned(root.handle) and place.swizzled:
            raise cx.unsupported(f"a swizzle of a `{place.swizzled}` through a pointer that is cast")
        if handles.is_punned(root.handle):
            offset = punning.byte_offset(cx, root.handle | {(INDEX,): root.position}, root.element)
            return use(replace(place, root=Punned(buffer, offset, root.element)))
        if buffer.is_array:
            is_stored = all(view.slot.space is Space.BUFFER for view in views(buffer.leaves))
            return use(replace(place, root=buffer.leaves, indices=(root.position, *place.indices), in_buffer=is_stored))
        is_first = cx.builder.apply("eq", root.position, 0)
        return _first_of(cx, [(lambda: is_first, lambda: use(replace(place, root=buffer.leaves)))], type_)

    return through(cx, root.handle, within_buffer, type_)


def peek(cx: Context, place: Place) -> Leaves:
    """Its leaves, with nothing loaded. Inside a vector or a matrix, they are those of the whole."""
    if isinstance(place.root, Indirect | Punned):
        return {}
    value = cx.get(place.root) if isinstance(place.root, Cell) else place.root
    if place.path:
        value = part(value, *place.path)
    if place.indices:
        value = {path: leaf.at(place.indices) if isinstance(leaf, View) else leaf for path, leaf in value.items()}
    return {**aggregates.spread(value, place.swizzled)} if place.swizzled else value


def read(cx: Context, place: Place) -> Leaves:
    if isinstance(place.root, Indirect):
        return resolved(cx, place, partial(read, cx), place.type)
    if isinstance(root := place.root, Punned):
        loaded: Leaves = {
            at: punning.load(cx, root.buffer, x) for at, x in root.spots(cx, place.path, place.indices).items()
        }
        return read(cx, Place(loaded, place.type, options=place.options, in_buffer=True))
    value = peek(cx, place)
    if not isinstance(root, Cell):
        cx.lowering.globals.recall(cx, value)
    if place.options is None:
        value = {path: _fetch(cx, path, leaf) if isinstance(leaf, View) else leaf for path, leaf in value.items()}
        value = handles.narrowed(value) if place.indices else value
        return bytewise.from_buffer(cx, value, place.type) if place.in_buffer else value
    leaves = data(value)
    found: Leaves = {}
    for k, path in enumerate(components(place.type)):
        result: Value = const(cx.layout.scalar(place.type, cx.span), 0)
        for condition, paths in reversed(place.options):
            result = _select(cx, condition, cx.element(leaves[paths[k]], ()), result)
        found[path] = result
    return found


def _fetch(cx: Context, path: LeafPath, view: View) -> Data:
    """An id that a table holds is known at once, so that a constant index picks one buffer of an array."""
    known = [int(x.value) for x in view.indices if isinstance(x, Const)]
    if path[-1:] != (WHICH,) or view.slot.space is not Space.CONSTANT or len(known) < len(view.slot.shape):
        return cx.fetch(view)
    if not all(0 <= k < length for k, length in zip(known, view.slot.shape, strict=True)):
        return const(I32, ABSENT.id)
    return const(I32, view.slot.data[sum(map(operator.mul, known, dense_strides(view.slot.shape)))])


def _select(cx: Context, condition: Value, x: Value, y: Value) -> Value:
    return x if condition is TRUE else cx.builder.apply("select", condition, x, y)


def write(cx: Context, place: Place, value: Leaves) -> None:
    if cx.differentiable and (place.no_diff or not (isinstance(place.root, Cell) or cx.globals_vary)):
        value = cx.detached(value)
    if isinstance(place.root, Indirect):
        resolved(cx, place, lambda each: write(cx, each, value), VOID)
    elif isinstance(place.root, Punned):
        _write_punned(cx, place.root, place, value)
    elif place.options is not None:
        _write_components(cx, place, aggregates.unpack(cx, value, place.type))
    elif isinstance(place.root, Cell):
        _write_variable(cx, place.root, place, _apart(cx, value, peek(cx, place)))
    else:
        _write_global(cx, place.root, place, bytewise.to_buffer(cx, value, place.type) if place.in_buffer else value)


def _write_punned(cx: Context, root: Punned, place: Place, value: Leaves) -> None:
    require_writable(cx, root.buffer.leaves)
    spots = root.spots(cx, place.path, place.indices)
    if place.options is None:
        stored = data(bytewise.to_buffer(cx, value, place.type))
        stored = {path: cx.snapshot(x) if isinstance(x, View) else x for path, x in stored.items()}  # it may overlap
        for path, spot in spots.items():
            punning.store(cx, root.buffer, spot, stored[path])
    for condition, paths in place.options or ():
        for path, x in zip(paths, aggregates.unpack(cx, value, place.type), strict=True):
            cx.branch(condition, partial(punning.store, cx, root.buffer, spots[path], x))


def require_writable(cx: Context, targets: Leaves) -> None:
    for view in views(targets):
        if view.slot.space not in (Space.STATIC, Space.GROUP, Space.BUFFER):
            raise cx.unsupported("assigning to a uniform, or to a struct with pointers that the host gave,")
        if view.slot in cx.lowering.globals.inputs:
            raise refusal("this writes to a buffer that is read-only", cx.span, fix="declare the buffer writable")


def _write_components(cx: Context, place: Place, values: list[Value]) -> None:
    old, changed = data(peek(cx, place)), Leaves()
    if not isinstance(place.root, Cell):
        require_writable(cx, {**old})
    for condition, paths in place.all_options:
        for path, value in zip(paths, values, strict=True):
            leaf = old[path]
            if isinstance(leaf, View):
                cx.branch(condition, partial(cx.copy, leaf, value))
            else:
                changed[path] = old[path] = _select(cx, condition, value, leaf)
    if changed:
        assert isinstance(place.root, Cell)
        _set(cx, place.root, cx.get(place.root), under(changed, *place.path))


def _apart(cx: Context, value: Leaves, targets: Leaves) -> Leaves:
    """`value`, safe from being overwritten leaf by leaf while it is copied to `targets`."""
    owners = {leaf.slot: path for path, leaf in targets.items() if isinstance(leaf, View)}
    if not owners:
        return value
    return {
        path: cx.snapshot(leaf) if isinstance(leaf, View) and owners.get(leaf.slot, path) != path else leaf
        for path, leaf in value.items()
    }


def _write_variable(cx: Context, cell: Cell, place: Place, value: Leaves) -> None:
    old, new = cx.get(cell), under(value, *place.path)
    for path, leaf in new.items():
        if not isinstance(leaf, Value | View):
            new[path] = either(old.get(path), leaf) if place.indices else leaf
        elif axes := place.axes + axes_of(leaf):
            new[path] = view = View(cx.slot(cell, path, LeafType(leaf.type, axes)))
            cx.copy(view.at(place.indices), leaf)
    dropped = set()
    for path, leaf in old.items():
        if path in new or not within(path, place.path):
            continue
        if isinstance(leaf, View):
            cx.clear(leaf.at(place.indices))
        elif not place.indices:
            dropped.add(path)
    _set(cx, cell, {path: leaf for path, leaf in old.items() if path not in dropped} if dropped else old, new)


def _set(cx: Context, cell: Cell, old: Leaves, new: Leaves) -> None:
    for path, leaf in new.items():
        if isinstance(leaf, Value) and not leaf.name and not isinstance(leaf, Const):
            named(leaf, name_at(cell.name, path))
    cx.set(cell, old | new)


def _write_global(cx: Context, root: Leaves, place: Place, value: Leaves) -> None:
    targets = peek(cx, place)
    require_writable(cx, targets)
    for path, fact in facts(without_shadows(value)).items():
        if path not in targets:
            which = targets.get((*handles.owner(path), WHICH))
            if not (isinstance(fact, Buffer) and isinstance(which, View)):
                raise cx.unsupported("assigning a value that holds its own type to a global, or changing a uniform,")
            if which.slot in cx.lowering.globals.recalled:
                raise cx.unsupported(
                    "putting another buffer in a global or behind a pointer, after that has been read,"
                )
            root[*place.path, *path] = fact
    sources: dict[LeafPath, Data] = data(_apart(cx, value, targets))
    for path, target in targets.items():
        if isinstance(target, View):
            cx.copy(target, sources.get(path, const(target.type, 0)))
        elif isinstance(target, Value) and sources.get(path) is not target:
            raise cx.unsupported("changing a pointer that the host gave")


def initialise(cx: Context, cell: Cell, type_: Type, value: Leaves, is_constant: bool) -> None:
    """Give a new cell its first value. It takes over temporaries and, if it never changes, shares what does not."""
    if cell.no_diff and cx.differentiable:
        value = cx.detached(value)
    shared: Leaves = {}
    for path, leaf in value.items():
        if not isinstance(leaf, View) or cell.home is not cx.builder.block:
            continue
        if not leaf.indices and cx.loose.get(leaf.slot) is cell.home:
            del cx.loose[leaf.slot]
            cell.slots[path] = leaf.slot
            leaf.slot.name = name_at(cell.name, path)
        elif is_constant and cx.is_fixed(leaf):
            shared[path] = leaf
            leaf.slot.name = leaf.slot.name or name_at(cell.name, path)
    own = {path: leaf for path, leaf in value.items() if path not in shared}
    _write_variable(cx, cell, whole(cell, type_), own)
    if shared:
        cx.set(cell, value | cx.get(cell))
    if is_constant:
        cx.fixed.update(cell.slots.values())
