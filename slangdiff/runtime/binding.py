"""Matches what a user passes to the parameters and globals of a function, and gives results the same form."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from slangdiff.abi.kernels import Key, Role
from slangdiff.abi.signature import (
    RESULT,
    VOID,
    BufferType,
    DataType,
    Export,
    Field,
    FieldPath,
    PointerType,
    StructType,
    dotted_prefixes,
    fields,
    within,
)
from slangdiff.abi.textures import SAMPLER_WORDS, TextureType
from slangdiff.errors import ArgumentError, CompileError, Error
from slangdiff.markers import Grid
from slangdiff.runtime.buffers import Buffer
from slangdiff.runtime.indices import of_grid
from slangdiff.runtime.memory import Array, Description, Shape, on_host, viewed
from slangdiff.runtime.structs import Convert, elements, form_of, nest, unpair, walk
from slangdiff.runtime.tensors import TensorBinder
from slangdiff.runtime.textures import TextureBinder, sampler_words
from slangdiff.runtime.values import (
    STORED,
    as_array,
    check_out,
    default_arrays,
    describe,
    innermost,
    listing,
    look_up,
    rounded,
    shape_text,
    split,
    title,
    unflattened,
    unknown_name,
)

_NOT_SIMPLE: tuple[Any, ...] = (None,) * 4


@dataclass(slots=True)
class Arguments:
    """All that one call is given, checked but not yet converted."""

    arrays: dict[Key, Array] = field(default_factory=dict)  # inputs, uniforms, tangents and cotangents
    buffers: dict[FieldPath, Any] = field(default_factory=dict)
    out: dict[Key, Array] = field(default_factory=dict)  # where gradients go
    # What a pullback saved of the buffers, and which of them the primal went on to write.
    snapshots: dict[FieldPath, Buffer] = field(default_factory=dict)
    overwritten: frozenset[FieldPath] = frozenset()
    group_shape: tuple[int, int, int] | None = None  # the threads in a group, if the caller chooses them

    def fork(self) -> Arguments:
        """The same arguments, to which more can be added."""
        return Arguments(dict(self.arrays), self.buffers, {}, self.snapshots, self.overwritten)


class Binder:
    def __init__(
        self,
        export: Export,
        other_globals: Collection[str],
        dispatched: bool = False,
        unread: Callable[[], Collection[int]] = tuple,
    ) -> None:
        """`other_globals` may be passed though the function never reads them. A dispatch supplies system values.

        `unread` finds the positions of the parameters that the export's function has no use for.
        """
        _refuse_hidden_globals(export)
        self.name = export.name
        self._dispatched = dispatched
        self._unread = unread
        taken = [p for p in export.parameters if p.direction != "out" and not (dispatched and p.semantics)]
        self.parameters = {parameter.name: parameter for parameter in taken}
        self.results = [p for p in (export.result, *export.parameters) if p.direction != "in" and p.type != VOID]
        self.inputs = [port for port in export.ports if port.is_input and port.parameter.name in self.parameters]
        self.outputs = [port for port in export.ports if port.is_output]
        self.output_paths = tuple(port.field.path for port in self.outputs)
        self.differentiable = [port.field.path for port in self.inputs if port.differentiable]
        self.tensors = [
            (TextureBinder if isinstance(x.type, TextureType) else TensorBinder)(export, x) for x in export.tensors
        ]
        self.textures = {x.path: x for x in self.tensors if isinstance(x, TextureBinder)}
        self.differentiable += [path for tensor in self.tensors for path in tensor.differentiable]
        self.varied = [part.path for x in export.uniforms for part in fields(x.type, (x.name,))]  # of uniforms
        unasked = {*self.varied, *(path for x in self.tensors if x.tensor.is_buffer for path in x.differentiable)}
        self._default_wrt = frozenset(self.differentiable) - unasked
        self.differentiable += self.varied
        self._flat = {x.path for x in self.tensors if x.tensor.is_buffer and not x.parts[0].by_column}  # may be flat
        self.globals = export.plain_globals
        # The arrays of buffers and tensors, with their lengths.
        self.lists = {x.path[:k]: int(n) + 1 for x in export.globals for k, n in enumerate(x.path) if n.isdigit()}
        self._defaults = {x.path: default_arrays(x.type, x.path, x.default) for x in self.globals if x.default}
        self.buffers = {x.path: x.type for x in self.globals if isinstance(x.type, BufferType)}
        self.uniforms = {part.path: part for x in export.globals for part in fields(x.type, x.path)}
        self.tensor_fields = {
            part.path: part for tensor in self.tensors for part in tensor.parts
        }  # no axis is the batch's
        self.uniforms |= self.tensor_fields
        self.fields = self.uniforms | {port.field.path: port.field for port in export.ports}
        # The parameters and results that are one array of floats. A tiny call has no time to take them apart.
        self._simple = {
            path[0]: (path, STORED[part.scalar], part.shape, slice(-len(part.shape) or sys.maxsize, None))
            for path, part in self.fields.items()
            if len(path) == 1 and part.scalar.is_float and not part.is_half and path not in self.uniforms
        }
        stored = [part.path for path, type in self.buffers.items() for part in fields(type.element, path)]
        self.form = form_of([*((name,) for name in self.parameters), *self.fields, *stored])
        sampled = [path for path, texture in self.textures.items() if texture.kind.has_levels]
        self._tensor_paths = tuple(tensor.path for tensor in self.tensors if tensor.path not in sampled)
        self._writable = [path for path, type in self.buffers.items() if type.writable]
        self._writable += [tensor.path for tensor in self.tensors if tensor.is_written]
        self.names = dict.fromkeys([*self.parameters, *(x.path[0] for x in export.globals), *other_globals])
        self._global_names = {*self.names.keys() - self.parameters.keys(), *(".".join(x) for x in self.buffers)}
        self._global_names.update(".".join(x) for x in self.lists if any(within(path, x) for path in self.buffers))
        self.has_globals = bool(self._global_names)
        self._written_only = {p.name for p in export.parameters if p.direction == "out"}
        self._has_one_result = self.results == [export.result] and bool(export.result.differentiable)
        self._ported = {port.field.path for port in self.inputs}
        self._all = frozenset(self.differentiable)
        self._selections: dict[str, list[FieldPath]] = {}  # by what `wrt` may name
        for path in self.differentiable:
            for name in dotted_prefixes(path):
                self._selections.setdefault(name, []).append(path)

    def by_name(self, positional: Collection[Any], named: Mapping[str, Any], what: str = "argument") -> dict[str, Any]:
        if len(positional) > len(self.parameters):
            raise ArgumentError(
                f"`{self.name}` takes {len(self.parameters)} {what}{'s' * (len(self.parameters) != 1)} by position "
                f"({listing(self.parameters)}), but got {len(positional)}"
            )
        values = dict(zip(self.parameters, positional, strict=False))
        for name in named if positional or not named.keys() <= self.parameters.keys() else ():
            if name in values:
                raise ArgumentError(f"`{self.name}` got `{name}` twice, by position and by name")
            if name in self._written_only:
                raise ArgumentError(f"`{name}` is an `out` parameter: `{self.name}` returns it, and does not take it")
            if name not in self.names:
                raise unknown_name(name, self.names, f"`{self.name}` has no parameter or global", "names")
        values.update(named)
        return values

    def walk(self, values: Mapping[str, Any], convert: Convert) -> dict[str, Any]:
        """`values` with a dict for each struct, and with what `convert` makes of all else."""
        return {
            name: walk(x, self.form.get(name, {}), self._tensor_paths, convert, (name,)) for name, x in values.items()
        }

    def is_writable(self, path: FieldPath) -> bool:
        """Whether it is part of something that the function may change in place."""
        return bool(self._writable) and any(within(path, whole) for whole in self._writable)

    def globals_among(self, names: Iterable[object]) -> frozenset[str]:
        """Those that are of a uniform or a buffer, or of a member of one, and have no derivative in this export."""
        unknown = (name for name in names if isinstance(name, str) and name not in self._selections)
        return frozenset(x for x in unknown if not self._global_names.isdisjoint(dotted_prefixes(tuple(x.split(".")))))

    def given_tangents(self, tangents: Any) -> list[str]:
        """The names of the globals and the buffers among them."""
        values = self.unpack({} if tangents is None else tangents, "tangent")
        paths = [*((name,) for name in values), *self.buffers]
        return [".".join(path) for path in paths if look_up(values, path) is not None]

    def unpack(self, args: Any, what: str = "argument") -> dict[str, Any]:
        """`args` by name, from a tuple or a dict. The only argument of a function need not be wrapped."""
        if args.__class__ is dict and args.keys() <= self.parameters.keys():
            return args
        if isinstance(args, Mapping):
            return self.by_name((), args, what)
        if isinstance(args, tuple | list):
            return self.by_name(args, {}, what)
        if len(self.parameters) == 1:
            return self.by_name((args,), {}, what)
        raise ArgumentError(f"the {what}s of `{self.name}` must be a tuple or a dict by name, but got {describe(args)}")

    def leading_axes(self, path: FieldPath, shape: Shape) -> Shape:
        return () if path in self.tensor_fields else shape[: len(shape) - len(self.fields[path].shape)]

    def bind(self, values: Mapping[str, Any], targets: Mapping[FieldPath, Any] | None = None) -> Arguments:
        """A global that is left out is missed only if the kernel turns out to need it.

        `targets` are where outputs will go. They may be all that gives `call_id` a shape.
        """
        bound, grids = Arguments(), []
        if self.lists:
            self._check_lists(values, "input")
        for name in self._take_ready(bound, "input", self.parameters, values):
            parameter = self.parameters[name]
            if name not in values and parameter.default:
                defaults = default_arrays(parameter.type, (name,), parameter.default)
                bound.arrays |= {("input", path): array for path, array in defaults}
                continue
            if name not in values:
                raise ArgumentError(f"`{self.name}` is missing its argument `{name}` ({parameter.type})")
            given = unflattened(values[name], parameter.type) if self._dispatched else values[name]
            for path, type, value in split(given, parameter.type, (name,), is_unread=self._is_unread):
                if isinstance(value, Grid) and not self._dispatched:
                    grids.append((value, self.fields[path], type))
                else:
                    bound.arrays["input", path] = self._array(value, type, path, "input")
        for variable in self.globals:
            given = look_up(values, variable.path)
            if given is not None and variable.type is SAMPLER_WORDS:
                given = sampler_words(given, variable.path)
            if given is not None and variable.path in self.buffers:
                bound.buffers[variable.path] = viewed(given)
            bound.arrays |= {("input", path): array for path, array in self._defaults.get(variable.path, ())}
            for path, type, value in split(
                unflattened(given, variable.type), variable.type, variable.path, partial=True
            ):
                bound.arrays["input", path] = self._array(value, type, path, "input")
        for texture in self.textures.values():
            if (given := look_up(values, texture.path)) is not None:
                texture.bind(bound, given)
            elif texture.tensor.is_optional:
                texture.bind(bound, texture.black())
        for tensor in (x for x in self.tensors if x.path not in self.textures):
            given, derivatives = map(viewed, unpair(look_up(values, tensor.path)))
            if given is not None:
                for path, type, value in _split_tensor(given, tensor, "input"):
                    bound.arrays["input", path] = self._array(value, type, path, "input")
                tensor.complete(bound, given, derivatives, may_slice=not self._dispatched)
            elif tensor.path[0] in self.parameters and not tensor.path[-1].isdigit():
                raise ArgumentError(f"{title(tensor.path)} has type {tensor.type}, so it wants an array, but got None")
        if grids:
            shaped = [*bound.arrays.items(), *((("output", path), x) for path, x in (targets or {}).items())]
            others = [
                x.shape if role == "index" else self.leading_axes(path, getattr(x, "shape", ()))
                for (role, path), x in shaped
            ]
            others += [grid.shape for grid, _, _ in grids if grid.shape]
            bound.arrays |= {("index", part.path): of_grid(grid, part, type, others) for grid, part, type in grids}
        return bound

    def _check_lists(self, values: Mapping[str, Any], role: str) -> None:
        for path, length in self.lists.items():
            given = look_up(values, path)
            items = None if given is None else elements(given)
            if given is not None and (items is None or not items.keys() <= set(map(str, range(length)))):
                got = describe(given) if items is None else f"one of {len(items)}"
                raise ArgumentError(f"{title(path, role)} wants a list of {length}, but got {got}")

    def _is_unread(self, path: FieldPath) -> bool:
        port = next(port for port in self.inputs if port.field.path == path)
        return not port.is_output and all(k in self._unread() for k in port.params)

    def _take_ready(self, bound: Arguments, role: Role, names: Iterable[str], values: Mapping[str, Any]) -> list[str]:
        """Binds the values that need no more checking than their dtype and their last axes. Returns the other names."""
        rest = []
        for name in names:
            value: Any = values.get(name)
            path, dtype, shape, last = self._simple.get(name, _NOT_SIMPLE)
            if value.__class__ is np.ndarray and value.dtype is dtype and value.shape[last] == shape:
                bound.arrays[role, path] = value
            elif value.__class__ is float and shape == () and abs(value) < 1e38:
                bound.arrays[role, path] = np.array(value, dtype)
            else:
                rest.append(name)
        return rest

    def _split(
        self, bound: Arguments, values: Mapping[str, Any], name: str, role: str
    ) -> list[tuple[FieldPath, DataType, Any]]:
        """The fields of `values[name]` that are given, those of its tensors included."""
        whole = self.parameters.get(name) or next((x for x in self.globals if x.path == (name,)), None)
        parts = split(values[name], whole.type, (name,), role, partial=True) if whole else []
        for tensor in (tensor for tensor in self.tensors if tensor.path[0] == name):
            given = look_up(values, tensor.path)
            if isinstance(tensor, TextureBinder):
                given = tensor.tangent(bound, given) if role == "tangent" else tensor.take_out(bound, given)
            parts += _split_tensor(given, tensor, role)
        return parts

    def add_tangents(self, bound: Arguments, tangents: Any) -> None:
        values = self.unpack({} if tangents is None else tangents, "tangent")
        self._check_lists(values, "tangent")
        for name, given in values.items():
            if given is not None and name not in self.parameters and name not in self._selections:
                raise ArgumentError(f"`{name}` is a global that is written or has no floats, so it takes no tangent")
            for path, type, value in self._split(bound, values, name, "tangent"):
                if path in self._all:
                    bound.arrays["tangent", path] = self._array(value, type, path, "tangent")
                    _check_whole(bound, path, path in self.tensor_fields)
                elif np.any(on_host(value)):
                    raise ArgumentError(f"{title(path)} is not differentiable, so its tangent must be zero or left out")

    def add_cotangents(self, bound: Arguments, cotangent: Any) -> None:
        """One that belongs to a result with no derivative has no effect, and is ignored."""
        if self._has_one_result and not self._take_ready(bound, "cotangent", [RESULT], {RESULT: cotangent}):
            return
        written = [x for x in self.tensors if x.is_written and x.differentiable and not self.results]
        if written and not any(tensor.diff_path in bound.buffers for tensor in written):
            raise ArgumentError(
                f"`{self.name}` only writes to {title(written[0].path)}, so it has no result to take a cotangent: "
                "pass that tensor as a pair (values, cotangent)"
            )
        several = len(self.results) != 1 and not (cotangent is None and not self.results)
        if several and not (isinstance(cotangent, tuple | list) and len(cotangent) == len(self.results)):
            got = f"{len(cotangent)}" if isinstance(cotangent, tuple | list) else describe(cotangent)
            raise ArgumentError(
                f"`{self.name}` has {len(self.results)} results ({', '.join(title((r.name,)) for r in self.results)}), "
                f"so its cotangent must be a tuple of as many, but got {got}"
            )
        if len(self.results) == 1 and cotangent is None and self.results[0].differentiable:
            raise ArgumentError(f"the cotangent of `{self.name}` wants type {self.results[0].type}, but got None")
        for result, given in zip(self.results, cotangent if several else [cotangent], strict=False):
            for path, type, value in split(given, result.type, (result.name,), "cotangent", partial=True):
                if self.fields[path].first_leaf in result.differentiable:
                    bound.arrays["cotangent", path] = self._array(value, type, path, "cotangent")

    def add_out(self, bound: Arguments, out: Mapping[str, Any], wrt: Collection[FieldPath]) -> None:
        for name, array in out.items():
            given: Array = bound.arrays.get(("input", (name,))) if (name,) in wrt else None
            is_alike = array.__class__ is given.__class__ is np.ndarray and array.dtype is given.dtype
            if is_alike and array.shape == given.shape and array.flags.carray and array.dtype.kind == "f":
                bound.out["gradient", (name,)] = array
                continue
            if (name,) not in wrt and not any(path[0] == name for path in wrt):
                wanted = dict.fromkeys(path[0] for path in self.differentiable if path in wrt)
                raise unknown_name(name, wanted, "`out` does not match this call, which has no gradient", "gradients")
            for path, _, part in self._split(bound, out, name, "out"):
                if path in wrt:
                    check_out(part := viewed(part), bound.arrays["input", path].shape, path)
                    bound.out["gradient", path] = part

    def select(self, wrt: Any, bound: Arguments | None = None) -> frozenset[FieldPath]:
        """The fields that `wrt` names: parameters, or members such as "ray.origin". A grid has no gradient."""
        chosen = self._named(wrt)
        grids = [path for role, path in (bound.arrays if bound else ()) if role == "index" and path in self._ported]
        for path in chosen.intersection(grids) if grids and wrt is not None else ():
            raise ArgumentError(f"`wrt` names {title(path)}, which is a grid, with no array to have a gradient")
        return chosen.difference(grids) if grids else chosen

    def _named(self, wrt: Any) -> frozenset[FieldPath]:
        if wrt is None:
            return self._default_wrt
        if wrt.__class__ is not tuple and wrt.__class__ is not list and not isinstance(wrt, Iterable):
            raise ArgumentError(f"`wrt` must be a name or several, but got {describe(wrt)}")
        chosen: set[FieldPath] = set()
        for name in [wrt] if isinstance(wrt, str) else wrt:
            if str(name) not in self._selections:
                raise self._not_differentiable(tuple(str(name).split(".")))
            chosen.update(self._selections[name])
        return frozenset(chosen)

    def pack(self, values: Mapping[FieldPath, Any], targets: Mapping[str, Any] | None = None) -> Any:
        """Values by output field, in the form in which a call returns its results. Some went into `targets`."""
        nested = nest(values.items())
        if targets:
            nested.update(targets)
        results = [nested.get(result.name, {}) for result in self.results]
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def _not_differentiable(self, prefix: FieldPath) -> Error:
        if lost := [x.tensor.losses for x in self.tensors if within(x.path, prefix) and x.tensor.losses]:
            return CompileError(lost[0])
        name = ".".join(prefix)
        known = dict.fromkeys(".".join(path[: len(prefix)]) for path in self.differentiable)
        if (len(prefix) == 1 and name in self.names) or any(within(path, prefix) for path in self.fields):
            return ArgumentError(
                f"`wrt` names `{name}`, which is not a differentiable input of `{self.name}`: it has {listing(known)}"
            )
        known |= dict.fromkeys(variable.path[0] for variable in self.globals)
        return unknown_name(name, known, f"in `wrt`, `{self.name}` has no parameter", "differentiable inputs")

    def _array(self, value: Any, type: DataType, path: FieldPath, role: Role) -> Array:
        part = self.fields[path]
        array = as_array(value, part.scalar, path, type, role)
        array = rounded(array, part) if role == "input" else array
        if part.shape and array.shape[-len(part.shape) :] != part.shape:
            is_flat = path in self._flat and len(array.shape) == 1 and array.size % math.prod(part.shape) == 0
            return array if is_flat else _reshaped(array, part, type, role)
        return array


def _split_tensor(value: Any, tensor: TensorBinder, role: str) -> list[tuple[FieldPath, DataType, Any]]:
    is_raw = isinstance(value, bytes | bytearray | memoryview) or getattr(value, "dtype", None) == np.uint8
    if is_raw and tensor.tensor.is_buffer:
        raise ArgumentError(f"{title(tensor.path)} is raw bytes, which have no gradient: pass an array of numbers")
    parts = split(value, tensor.type.element, tensor.path, role, partial=role != "input")
    return [(path, tensor.type if path == tensor.path else type, part) for path, type, part in parts]


def _check_whole(bound: Arguments, path: FieldPath, is_tensor: bool) -> None:
    """The tangent of a tensor is one number, or has the tensor's shape."""
    given, wanted = bound.arrays["tangent", path], bound.arrays.get(("input", path))
    if is_tensor and wanted is not None and given.shape != wanted.shape and any(given.strides):
        raise ArgumentError(f"{title(path, 'tangent')} wants the shape {wanted.shape}, but got {given.shape}")


def _refuse_hidden_globals(export: Export) -> None:
    """The buffers in a parameter count as globals, but any other global of that name could not be told from it."""
    types = {parameter.name: parameter.type for parameter in export.parameters}
    paths = [variable.path for variable in (*export.plain_globals, *(x.values for x in export.tensors))]
    for name, *rest in paths:
        type = types.get(name)
        for member in rest:
            if not member.isdigit():
                struct = innermost(type) if type else None
                struct = innermost(struct.element) if isinstance(struct, PointerType) else struct
                type = dict(struct.members).get(member) if isinstance(struct, StructType) else None
        if name in types and (not (type and isinstance(innermost(type), BufferType)) or paths.count((name, *rest)) > 1):
            raise Error(f"`{export.name}` has a parameter `{name}` and also uses a global of that name: rename one")


def _reshaped(array: Array, part: Field, type: DataType, role: Role) -> Array:
    """An array that lacks the axes of its type is refused, unless it can mean only one thing."""
    if isinstance(array, np.ndarray):
        if role != "input" and not array.shape:
            return np.broadcast_to(array, part.shape)
        if array.shape == (0,):
            return array.reshape((0, *part.shape))
    if isinstance(array, Description) and array.shape == (0,):
        return Description((0, *part.shape), array.dtype)
    raise ArgumentError(
        f"{title(part.path, role)} has type {type}, so it wants shape {shape_text(part.shape)}, but got {array.shape}"
    )
