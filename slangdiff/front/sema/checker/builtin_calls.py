"""The functions that cannot be written in the prelude, because they take functions, types or any number of values."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from slangdiff.abi.layout import SLANG, Layout
from slangdiff.diagnostics import Span
from slangdiff.front.sema.checker import (
    access,
    constants,
    conversions,
    expressions,
    headers,
    names,
    numeric,
    pointers,
    type_constructors,
)
from slangdiff.front.sema.loading.library import is_named
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Builtin, Meaning, Overloads, Projection
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.types import (
    BOOL,
    INT,
    UINT,
    UINT64,
    VOID,
    ArrayType,
    BufferType,
    Measure,
    StructType,
    Symbolic,
    Type,
    Value,
    VectorType,
    is_concrete,
)
from slangdiff.front.sema.model.world import Fault, Lacking
from slangdiff.front.syntax import ast
from slangdiff.levels import Mode

MODES: dict[str, Mode] = {
    "fwd_diff": "fwd",
    "__fwd_diff": "fwd",
    "bwd_diff": "bwd",
    "__bwd_diff": "bwd",
}
_BOOL_BYTES = 4
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def call(scope: Scope, callee: Builtin, node: ast.Call) -> Meaning:
    function, counts = _FUNCTIONS[callee.name]
    if counts and len(node.arguments) not in counts:
        raise Fault(f"`{callee.name}` takes {counts[0]} argument(s), but is given {len(node.arguments)}", node.span)
    if callee.name == "makeTuple" and callee.generic_arguments:
        type_ = type_constructors.instantiate(scope, "Tuple", callee.generic_arguments, node.span)
        return conversions.coerce(scope, expressions.check(scope, ast.List(node.span, node.arguments, "{}")), type_)
    return function(scope, callee.name, node.arguments, node.span)


def _derivative(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    function = names.resolve(scope, arguments[0])
    if not isinstance(function, Overloads):
        fix = f"write `{name}(f)(arguments)`" if isinstance(arguments[0], ast.Call) else ""
        raise Fault(f"`{name}` takes a function", arguments[0].span, fix=fix)
    return replace(function, modes=(*function.modes, MODES[name]))


def _launch(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    kernel = names.resolve(scope, arguments[0])
    if not isinstance(kernel, Overloads) or kernel.candidates[0].symbol.is_prelude:
        raise Fault(f"`{name}` takes a kernel", arguments[0].span)
    sizes = [conversions.coerce(scope, expressions.check(scope, x), VectorType(UINT, 3)) for x in arguments[1:]]
    return replace(kernel, launch=tuple(sizes))


def _address(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    return pointers.address(expressions.check(scope, arguments[0]), span)


def _type_of(scope: Scope, node: ast.Expr) -> Type:
    meaning = names.resolve(scope, node)
    return meaning.type if isinstance(meaning, tree.Expr) else names.meant_as_type(scope, meaning, node.span)


def _layout(scope: Scope, type_: Type, span: Span) -> Layout:
    if scalar := constants.scalar_of(numeric.element(type_)):
        size = _BOOL_BYTES if scalar is BOOL else scalar.bits // 8
        return SLANG.vector(SLANG.scalar(size), numeric.scalar_count(type_) or 0)
    if pointers.is_pointer(type_):
        return SLANG.scalar(UINT64.bits // 8)
    if type_ is VOID:
        return SLANG.struct([])
    if isinstance(type_, ArrayType) and isinstance(type_.count, int):
        return SLANG.array(_layout(scope, type_.element, span), type_.count)
    if not isinstance(type_, StructType):
        raise Lacking(f"the size of `{type_}`", span)
    headers.require_finite(type_.decl)
    return SLANG.struct([_layout(scope, part, span) for _, part in headers.field_types(scope, type_)])


def measure(scope: Scope, term: Measure) -> Value:
    if not is_concrete(term.type):
        return term
    laid = _layout(scope, term.type, term.span)
    return laid.alignment if term.name == "alignof" else laid.size


def _size(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    return constants.literal(measure(scope, Measure(name, _type_of(scope, arguments[0]), span)), INT, span)


def _count(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    type_ = _type_of(scope, arguments[0])
    if isinstance(type_, ArrayType):
        return constants.literal(type_.count, INT, span)
    return constants.literal(len(_tuple_type(type_, arguments[0].span).arguments), INT, span)


def _length(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    """GLSL's `x.length()`."""
    value = expressions.check(scope, arguments[0])
    if isinstance(value.type, BufferType):
        return tree.BuiltinCall(span, INT, "buffer_length", [value])
    sizes = (value.type.count,) if isinstance(value.type, ArrayType) else numeric.sizes(value.type)
    if not sizes:
        raise Fault(f"`{value.type}` has no `length()`", span)
    return constants.literal(sizes[0], INT, span)


def _tuple_type(type_: Type, span: Span) -> StructType:
    if not (isinstance(type_, StructType) and is_named(type_.decl, "Tuple")):
        raise Fault(f"expected a tuple, found `{type_}`", span)
    return type_


def make_tuple(scope: Scope, values: list[tree.Expr], span: Span) -> tree.Expr:
    types = [conversions.settled(value).type for value in values]
    return tree.Construct(span, type_constructors.variadic_type(scope, "Tuple", types, span), values)


def _make_tuple(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    return make_tuple(scope, [expressions.check(scope, argument) for argument in arguments], span)


def _make_array(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    values = [expressions.check(scope, argument) for argument in arguments]
    if not values:
        raise Fault(f"`{name}` takes at least one value", span)
    element = conversions.settled(values[0]).type
    return tree.Construct(
        span, ArrayType(element, len(values)), [conversions.coerce(scope, v, element) for v in values]
    )


def _elements(scope: Scope, value: tree.Expr, steps: access.Steps) -> list[tree.Expr]:
    fields = headers.field_types(scope, _tuple_type(value.type, value.span))
    held = access.temporary(value, steps)
    return [tree.Member(value.span, type_, held, field) for field, type_ in fields]


def tuple_swizzle(scope: Scope, value: tree.Expr, indices: list[int], span: Span) -> tree.Expr:
    fields = headers.field_types(scope, _tuple_type(value.type, span))
    if max(indices) >= len(fields):
        raise Fault(f"`{value.type}` has no element `_{max(indices)}`", span)

    def get(whole: tree.Expr) -> tree.Expr:
        steps: access.Steps = []
        elements = _elements(scope, whole, steps)
        return access.after(steps, make_tuple(scope, [elements[i] for i in indices], span))

    def put(whole: tree.Expr, parts: tree.Expr) -> access.Steps:
        if len(set(indices)) < len(indices):
            raise Fault("cannot assign to a swizzle that repeats an element", span)
        steps: access.Steps = []
        for i, part in zip(indices, _elements(scope, parts, steps), strict=True):
            place = tree.Member(span, part.type, whole, fields[i][0])
            steps.append(tree.Evaluate(span, tree.Assign(span, part.type, place, part)))
        return steps

    return access.projected(scope, Projection(value, get, put))


def _concat(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    steps: access.Steps = []
    elements = [each for argument in arguments for each in _elements(scope, expressions.check(scope, argument), steps)]
    return access.after(steps, make_tuple(scope, elements, span))


def _static_assert(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    condition = conversions.condition(scope, expressions.check(scope, arguments[0]))
    message = f"the assertion `{arguments[0].span.text}` does not hold"
    if isinstance(arguments[-1], ast.String):
        message += f": {arguments[-1].text}"
    value = constants.evaluate(scope, condition)
    if value == 0 and not scope.generics:
        raise Fault(message, span)
    if isinstance(value, Symbolic) and scope.frame and scope.frame.function:
        scope.world.assertions[scope.frame.function].append((value, message, span))
    return tree.Zero(span, VOID)


def _print(scope: Scope, name: str, arguments: list[ast.Expr], span: Span) -> Meaning:
    """The first string is the format, and each later one takes the place of a `%s` in it."""
    text, *pieces = [_unescaped(each.text) for each in arguments if isinstance(each, ast.String)] or [""]
    quoted = (piece.replace("%", "%%") for piece in pieces)
    text = re.sub("%[%s]", lambda found: next(quoted, "%s") if found[0] == "%s" else "%%", text)
    values = [expressions.check(scope, each) for each in arguments if not isinstance(each, ast.String)]
    return tree.BuiltinCall(span, VOID, name, list(map(conversions.settled, values)), text)


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), text)


# Each with the numbers of arguments that it takes, if there is a rule.
_FUNCTIONS: dict[str, tuple[Callable[[Scope, str, list[ast.Expr], Span], Meaning], tuple[int, ...]]] = {
    **dict.fromkeys(MODES, (_derivative, (1,))),
    "__getAddress": (_address, (1,)),
    "sizeof": (_size, (1,)),
    "alignof": (_size, (1,)),
    "countof": (_count, (1,)),
    "__length_of": (_length, (1,)),
    "makeTuple": (_make_tuple, ()),
    "makeArray": (_make_array, ()),
    "concat": (_concat, (2,)),
    "static_assert": (_static_assert, (2, 1)),
    "__dispatch_kernel": (_launch, (3,)),
    "printf": (_print, ()),
}
NAMES = tuple(_FUNCTIONS)
