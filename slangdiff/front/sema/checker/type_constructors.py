"""The generic types that are built in rather than declared in the prelude: vectors, arrays, buffers and their kin."""

from __future__ import annotations

from slangdiff.diagnostics import Span
from slangdiff.front.prelude import variadic
from slangdiff.front.sema.checker import constants, expressions, generics, names, numeric, packs
from slangdiff.front.sema.model.meanings import Meaning
from slangdiff.front.sema.model.scopes import Scope
from slangdiff.front.sema.model.types import (
    FLOAT,
    INT,
    NO_LAYOUT,
    VOID,
    Argument,
    ArrayType,
    AssociatedType,
    BufferType,
    MatrixType,
    PointerType,
    ScalarType,
    StructType,
    Type,
    TypeParameter,
    Value,
    VectorType,
    as_type,
    as_value,
)
from slangdiff.front.sema.model.world import Fault, Lacking
from slangdiff.front.syntax import ast, limits

# Each one's parameters: `Type` or `int` if it must be given, and otherwise its default.
_PARAMETERS: dict[str, tuple[type | Argument, ...]] = {
    "vector": (FLOAT, 4),
    "matrix": (FLOAT, 4, 4, NO_LAYOUT),
    "Array": (Type, int),
    "StructuredBuffer": (Type,),
    "RWStructuredBuffer": (Type,),
    "ConstantBuffer": (Type,),
    "ParameterBlock": (Type,),
    "__Like": (Type, Type),
}
NAMES = (*_PARAMETERS, "Ptr")


def instantiate(scope: Scope, name: str, given: list[tuple[Meaning, Span]], span: Span) -> Type:
    if name in variadic.NAMES:
        return variadic_type(scope, name, [names.meant_as_type(scope, *each) for each in given], span)
    if name == "Ptr":
        return _pointer(scope, given, span)
    first, *rest = arguments = _arguments(scope, name, given, span)
    generics.limit_size(tuple(arguments), span)
    element = as_type(first)
    if name in ("vector", "matrix"):
        return _shaped(name, element, [as_value(each) for each in rest], span)
    if name == "Array":
        return ArrayType(element, as_value(rest[0]))
    if name == "__Like":
        return numeric.like(scope, element, as_type(rest[0]))
    return BufferType(element, name.startswith("RW")) if name.endswith("StructuredBuffer") else element


def spelled(scope: Scope, node: ast.Pointer | ast.Callable | ast.Thrown) -> Type:
    """A type that has syntax of its own."""
    match node:
        case ast.Pointer():
            return _pointer(scope, [(names.resolve(scope, node.element), node.span)], node.span)
        case ast.Callable():
            types = [names.resolve_type(scope, each) for each in (node.result, *node.parameters)]
            return variadic_type(scope, "IFunc", types, node.span)
        case ast.Thrown():
            return StructType(scope.world.library.struct("Optional"), (names.resolve_type(scope, node.error),))


def _pointer(scope: Scope, given: list[tuple[Meaning, Span]], span: Span) -> Type:
    """`Ptr<T, access, address space, layout>`."""
    if not 1 <= len(given) <= 4:
        raise Fault(f"`Ptr` takes 1 to 4 generic arguments, but is given {len(given)}", span)
    element = names.meant_as_type(scope, *given[0])
    generics.limit_size((element,), span)
    access = [constants.require(scope, names.as_value(*each), INT) for each in given[1:3]]
    return PointerType(element, not access or access[0] == 0 or not isinstance(access[0], int))


def _shaped(name: str, element: Type, values: list[Value], span: Span) -> Type:
    if not isinstance(element, ScalarType | TypeParameter | AssociatedType):
        raise Fault(f"a {name} is made of scalars, not of `{element}`", span)
    type_ = VectorType(element, *values) if name == "vector" else MatrixType(element, *values)
    if (numeric.scalar_count(type_) or 0) > limits.SCALARS:
        cause = f"it has more than {limits.SCALARS} scalars outside its arrays"
        raise Fault(f"`{type_}` is too large", span, cause, "keep repeated parts in arrays")
    return type_


def _arguments(scope: Scope, name: str, given: list[tuple[Meaning, Span]], span: Span) -> list[Argument]:
    parameters = _PARAMETERS[name]
    if name.endswith("Buffer") and len(given) > 1 and _is_layout(given[-1][0]):
        given = given[:-1]
    if len(given) > len(parameters):
        raise Fault(f"`{name}` takes {len(parameters)} generic argument(s), but is given {len(given)}", span)
    arguments: list[Argument] = []
    for i, parameter in enumerate(parameters):
        if i < len(given):
            wants_type = parameter is Type or isinstance(parameter, Type)
            arguments.append(names.meant_as_type(scope, *given[i]) if wants_type else size(scope, *given[i]))
        elif isinstance(parameter, type):
            raise Fault(f"`{name}` takes {len(parameters)} generic argument(s), but is given {len(given)}", span)
        else:
            arguments.append(parameter)
    if arguments[0] is VOID:
        raise Fault(f"there is no `{name}` of `void`", span)
    return arguments


def _is_layout(meaning: Meaning) -> bool:
    return isinstance(meaning, StructType) and meaning.decl.is_prelude and meaning.decl.name.endswith("DataLayout")


def variadic_type(scope: Scope, name: str, arguments: list[Type], span: Span) -> Type:
    if not arguments and name != "Tuple":
        raise Fault(f"`{name}` needs its result type as a generic argument", span)
    decl = scope.world.library.variadic(name, len(arguments))
    packs.extend(scope.world, name, len(arguments))
    return names.checked_instance(scope, decl, dict(zip(decl.generics, arguments, strict=True)), span)


def size(scope: Scope, meaning: Meaning, span: Span) -> Value:
    value = constants.require(scope, names.as_value(meaning, span), INT)
    if isinstance(value, int) and value < 0:
        raise Fault(f"a size cannot be negative, but this is {value}", span)
    return value


def array(scope: Scope, element: Type, node: ast.Index) -> Type:
    """`element[size]`."""
    if not node.arguments:
        raise Lacking("an array whose length is not known until run time", node.span)
    if len(node.arguments) > 1 or element is VOID:
        raise Fault("an array type has one size, and elements that are not `void`", node.span)
    generics.limit_size((element,), node.span)
    return ArrayType(element, size(scope, expressions.check(scope, node.arguments[0]), node.arguments[0].span))
