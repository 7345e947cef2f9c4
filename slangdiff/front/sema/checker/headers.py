"""What declarations say of themselves, resolved: types, bases, constraints and signatures. Bodies are elsewhere."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from slangdiff.front.sema.checker import (
    bit_fields,
    conformance,
    constants,
    conversions,
    differentials,
    expressions,
    generics,
    names,
)
from slangdiff.front.sema.loading import declare
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Known
from slangdiff.front.sema.model.scopes import Fact, Frame, Scope
from slangdiff.front.sema.model.symbols import (
    Adapter,
    Alias,
    Container,
    Direction,
    Enum,
    Field,
    Formal,
    Function,
    FunctionRef,
    Global,
    Interface,
    Signature,
    Struct,
    Symbol,
    Variable,
)
from slangdiff.front.sema.model.types import (
    ERROR,
    INT,
    LAYOUTS,
    VOID,
    Argument,
    ArrayType,
    EnumType,
    InterfaceType,
    Parameter,
    ScalarType,
    StructType,
    Type,
    UnsupportedType,
    ValueParameter,
    as_value,
    is_concrete,
    with_layout,
    without_arrays,
)
from slangdiff.front.sema.model.world import Fault, Lacking, preset, query
from slangdiff.front.syntax import ast, limits

_ROUTE_SHOWN = 8


@query
def self_type(container: Container) -> Type:
    """What `This` means inside `container`."""
    match container:
        case Interface():
            return container.this_type
        case Struct():
            return StructType(container, container.generics)
        case Enum():
            return enum_type(container, container.generics)
    assert isinstance(container.syntax, ast.Aggregate) and container.syntax.target
    target = names.resolve_type(container.scope, container.syntax.target)
    if isinstance(target, InterfaceType):
        fix = f"extend the types that conform to it: `extension<T : {target}> T`"
        raise Fault(f"the interface `{target}` cannot be extended", container.span, fix=fix)
    return target


def enum_type(decl: Enum, arguments: tuple[Argument, ...]) -> EnumType:
    decl.tag = next((base for base in bases(decl) if isinstance(base, ScalarType)), INT)
    return EnumType(decl, arguments)


@query
def bases(container: Container) -> list[Type]:
    """The types after the colon."""
    assert isinstance(container.syntax, ast.Aggregate)
    found: list[Type] = []
    for written in container.syntax.bases:
        with _premise(container.scope):
            base = names.resolve_type(container.scope, written)
            _check_base(container, base, written, is_first=not found)
            found.append(base)
    return found


@contextmanager
def _premise(scope: Scope) -> Iterator[None]:
    """Resolve a base or a constraint. If that fails, the code inside `scope` cannot be judged."""
    try:
        yield
    except (Fault, Lacking) as failure:
        scope.world.record(failure)
        scope.unsound = failure if isinstance(failure, Lacking) else Fault()


def require_sound(symbol: Symbol) -> None:
    """Fail silently if a base or a constraint that `symbol` may rely on is faulty or unsupported."""
    all_facts(symbol)
    for level in symbol.scope.outwards():
        if level.container:
            bases(level.container)
        if level.unsound:
            raise level.unsound


def _check_base(container: Container, base: Type, written: ast.Expr, is_first: bool) -> None:
    if is_first and isinstance(container, Struct) and isinstance(base, StructType):
        if base.decl is container:
            raise Fault(f"`{container.name}` inherits from itself", written.span)
        bases(base.decl)  # which finds any longer cycle
    elif is_first and isinstance(container, Enum) and isinstance(base, ScalarType):
        if base.kind == "float":
            raise Fault(f"an enum is held as an integer, not as `{base}`", written.span)
    elif not isinstance(base, InterfaceType):
        raise Fault(f"`{base}` is not an interface", written.span)


@query
def alias_type(alias: Alias) -> Type:
    assert isinstance(alias.syntax, ast.Alias) and alias.syntax.type
    return _laid_out(alias, names.resolve_type(alias.scope, alias.syntax.type))


def _laid_out(symbol: Symbol, type_: Type) -> Type:
    word = symbol.syntax.modifiers.get(*LAYOUTS)
    return with_layout(type_, LAYOUTS[word.name.lower()]) if word else type_


def fact(scope: Scope, constraint: ast.Constraint) -> Fact | None:
    """A constraint of `scope`, resolved. None if it is faulty, or cannot be resolved yet."""
    world, key = scope.world, (scope, constraint)
    if key not in world.memo:
        # One such as `T.A : IFoo` may rest on any constraint before it.
        needed = [constraint] if isinstance(constraint.subject, ast.Name) else scope.constraints
        if any((scope, each) in world.running for each in needed[: needed.index(constraint) + 1]):
            world.cuts += 1
            return None
        resolved = None
        with world.working_on(key), _premise(scope):
            resolved = _resolve_fact(scope, constraint)
        world.memo[key] = resolved
    result: Fact | None = world.memo[key]
    return result


def _resolve_fact(scope: Scope, constraint: ast.Constraint) -> Fact:
    subject, bound = names.resolve_type(scope, constraint.subject), names.resolve_type(scope, constraint.bound)
    if isinstance(bound, StructType) and bound.decl.is_prelude and bound.decl.has("__tensor"):
        return Fact(subject, bound, True, constraint.is_optional)  # slangpy's interfaces are base structs here
    if not constraint.is_equality and not isinstance(bound, InterfaceType):
        raise Fault(
            f"`{bound}` is not an interface", constraint.span, fix=f"to require it, write `where {subject} == {bound}`"
        )
    return Fact(subject, bound, constraint.is_equality, constraint.is_optional)


def _facts_of(scopes: list[Scope] | tuple[Scope, ...]) -> list[Fact]:
    return [found for scope in scopes for c in scope.constraints if (found := fact(scope, c))]


def own_facts(symbol: Symbol) -> list[Fact]:
    """The constraints of `symbol`. Those of a subscript count as its accessors'."""
    has_property = symbol.owner is not None and symbol.owner is not symbol.holder
    return _facts_of([symbol.owner.scope] if symbol.owner and has_property else [symbol.scope])


def all_facts(symbol: Symbol) -> list[Fact]:
    """The constraints of `symbol` and of the declarations around it."""
    return _facts_of(symbol.scope.premises)


def parameter_type(scope: Scope, parameter: ValueParameter) -> Type:
    if parameter not in scope.world.written:
        return INT
    written, home = scope.world.written[parameter]
    assert written.type
    type_ = names.resolve_type(home, written.type)
    if not (isinstance(type_, EnumType) or (isinstance(type_, ScalarType) and type_.kind != "float")):
        raise Fault(f"a generic value is an integer, a boolean or an enum, not `{type_}`", written.type.span)
    return type_


def default_argument(scope: Scope, parameter: Parameter) -> Argument | None:
    written, home = scope.world.written.get(parameter, (None, scope))
    if written is None or written.default is None:
        return None
    if written.default in scope.world.running:
        raise Fault(f"the default of `{parameter}` is defined in terms of itself", written.default.span)
    with scope.world.working_on(written.default):
        return names.argument_for(home, parameter, names.resolve(home, written.default), written.default.span)


def declared_type(scope: Scope, written: ast.Expr) -> Type:
    """A type that a declaration can carry on with, even if it is faulty or unsupported."""
    try:
        return names.resolve_type(scope, written)
    except Fault as fault:
        scope.world.record(fault)
        return ERROR
    except Lacking as lack:
        return UnsupportedType(lack.feature)


def storable(scope: Scope, syntax: ast.Variable, type_: Type) -> Type:
    is_field = isinstance(scope.parent and scope.parent.container, Struct) and not syntax.modifiers.has("static")
    if syntax.bits is not None and not is_field:
        scope.world.record(Fault("only a field of a struct can have a width in bits", syntax.span))
    if type_ is not VOID:
        return type_
    scope.world.record(Fault(f"`{syntax.name}` cannot be of type `void`", syntax.span))
    return ERROR


def initialised(scope: Scope, syntax: ast.Variable) -> tree.Expr:
    """The value of a variable that takes its type, or the length of its array, from that value."""
    if syntax.value is None:
        raise Fault(f"the type of `{syntax.name}` is not known", syntax.span, fix="give it a full type or a value")
    value = expressions.check(scope, syntax.value)
    if not isinstance(syntax.type, ast.Index):
        return conversions.settled(value)
    return conversions.coerce_to_unsized(scope, value, names.resolve_type(scope, syntax.type.base))


def is_inferred(syntax: ast.Variable) -> bool:
    return syntax.type is None or (declare.is_unsized(syntax.type) and syntax.value is not None)


@query
def variable_type(symbol: Field | Global) -> Type:
    syntax = symbol.syntax
    if syntax.type is not None and not is_inferred(syntax):
        return storable(symbol.scope, syntax, _laid_out(symbol, declared_type(symbol.scope, syntax.type)))
    value = initialised(symbol.scope, syntax)
    initial: tuple[tree.Expr, Variable | None] | None = value, None
    preset(initializer, symbol, initial)
    return storable(symbol.scope, syntax, _laid_out(symbol, value.type))


@query
def initializer(symbol: Field | Global) -> tuple[tree.Expr, Variable | None] | None:
    """The value after `=`. That of a field may use earlier fields, through the variable `this` that comes with it."""
    type_, scope, written = variable_type(symbol), symbol.scope, symbol.syntax.value
    if written is None:
        return None
    if is_inferred(symbol.syntax):
        return initialised(scope, symbol.syntax), None
    this = None
    if isinstance(symbol, Field) and isinstance(symbol.owner, Struct):
        scope, this = scope.child(), Variable("this", self_type(symbol.owner), symbol.span, mutable=False)
        scope.frame = Frame(None, VOID, this)
    value = conversions.coerce(scope, expressions.check(scope, written), type_)
    uses_this = any(isinstance(node, tree.Local) and node.variable is this for node in tree.walk(value))
    return value, this if uses_this else None


@query
def fields(struct: Struct) -> list[Field]:
    found = bit_fields.stored(struct, [member for member in struct.declared if isinstance(member, Field)])
    if base := conformance.base_of(struct.scope, StructType(struct, struct.generics)):
        syntax = ast.Variable(struct.span, "base", ast.Modifiers(), Known(struct.span, base))
        found.insert(0, Field("base", syntax, struct.inner, struct))
    for index, field in enumerate(found):
        field.index = index
    return found


@query
def require_finite(struct: Struct) -> None:
    """Refuse a struct that holds a value of its own type, however indirectly, or that is absurdly large."""
    counts: dict[Type, int] = {}

    def count_fields(type_: Type, route: list[Field]) -> int:
        type_ = without_arrays(type_)
        if not isinstance(type_, StructType):
            return 1
        if route and (type_ == self_type(struct) or len(route) > limits.NESTING):
            cause = "through " + ".".join(field.name for field in route[:_ROUTE_SHOWN])
            raise Fault(f"`{struct.name}` contains itself, so it has no size", route[0].span, cause)
        if type_ not in counts:
            generics.limit_size(type_.arguments, struct.span)
            if route and ("require_finite", type_.decl) not in struct.scope.world.running:
                require_finite(type_.decl)  # so that a fault is reported once, in the struct that has it
            counts[type_] = 1 + sum(count_fields(part, [*route, f]) for f, part in field_types(struct.scope, type_))
        if counts[type_] > limits.FIELDS:
            raise Fault(f"`{struct.name}` has too many fields", struct.span, f"the limit is {limits.FIELDS:,}")
        return counts[type_]

    count_fields(self_type(struct), [])


def field_types(scope: Scope, struct: StructType) -> list[tuple[Field, Type]]:
    bindings = struct.bindings
    return [(field, generics.apply(scope, _type_so_far(field), bindings)) for field in fields(struct.decl)]


def _type_so_far(field: Field) -> Type:
    try:
        return variable_type(field)
    except Lacking as lack:
        return UnsupportedType(lack.feature)


@query
def signature(function: Function) -> Signature:
    syntax, scope = function.syntax, function.scope
    parameters = [_parameter(function, parameter) for parameter in syntax.parameters]
    result = VOID if syntax.result is None else declared_type(scope, syntax.result)
    if function.takes_this or function.is_constructor:
        if not isinstance(function.holder, Container) or function.holder.inner.container is None:
            raise Fault("a constructor belongs inside a type", function.span)
        this = self_type(function.holder)
        if function.is_constructor:
            result = this
        else:
            mutates = function.has("mutating", "__ref") or (
                function.name == "set" and function.owner is not function.holder
            )
            mutates &= not function.has("nonmutating")
            parameters.insert(
                0, _formal(function, "this", this, "inout" if mutates else "in", function.traits.no_diff_this)
            )
    return Signature(tuple(parameters), _formal(function, "result", result, "out", function.has("no_diff")))


def _parameter(function: Function, syntax: ast.Variable) -> Formal:
    scope, has = function.scope, syntax.modifiers.has
    assert syntax.type
    if isinstance(syntax.type, ast.Index) and declare.is_unsized(syntax.type):
        count = scope.locals[declare.unsized_count(syntax)]
        assert not isinstance(count, Variable)
        type_: Type = ArrayType(declared_type(scope, syntax.type.base), as_value(count))
    else:
        type_ = storable(scope, syntax, declared_type(scope, syntax.type))
    direction: Direction = (
        "inout" if has("inout", "__ref") or (has("in") and has("out")) else "out" if has("out") else "in"
    )
    return _formal(function, syntax.name, type_, direction, has("no_diff"), syntax.semantic)


def _formal(
    function: Function, name: str, type_: Type, direction: Direction, no_diff: bool, semantic: str = ""
) -> Formal:
    if no_diff:
        return Formal(name, type_, direction, None, no_diff, semantic)
    if is_transparent(function) and not is_concrete(type_):
        return Formal(name, type_, direction, "value")  # until the generic arguments say otherwise
    return Formal(name, type_, direction, differentials.differentiability(function.scope, type_), False, semantic)


def is_transparent(function: Function) -> bool:
    """Whether derivatives pass through whatever types the function is given, as in the prelude."""
    is_plain = not function.is_requirement and not isinstance(function, Adapter)
    return function.is_prelude and is_plain and not function.has("__opaque")


def specialised(scope: Scope, ref: FunctionRef) -> Signature:
    """The signature of a function under its generic arguments."""
    function, declared = ref.function, signature(ref.function)
    result = generics.apply_signature(scope, declared, ref.bindings)
    if not (ref.arguments and (is_transparent(function) or function.is_requirement)):
        return result

    def formal(old: Formal, new: Formal) -> Formal:
        # A requirement's parameters of type `This` are differentiable for the types that are, as in Slang.
        is_this_type = isinstance(function.holder, Interface) and old.type is function.holder.this_type
        if old.no_diff or (function.is_requirement and (not is_this_type or old.name == "this")):
            return new
        return Formal(new.name, new.type, new.direction, differentials.differentiability(scope, new.type))

    return Signature(tuple(map(formal, declared.parameters, result.parameters)), formal(declared.result, result.result))


@query
def default_values(function: Function) -> list[tree.Expr | None]:
    """For each parameter after `this`, the value that it takes if none is passed."""
    formals, scope = signature(function).parameters[function.takes_this :], function.scope
    return [
        conversions.coerce(scope, expressions.check(scope, written.value), formal.type) if written.value else None
        for written, formal in zip(function.syntax.parameters, formals, strict=True)
    ]


def payload_size(interface: Interface) -> int | None:
    attribute = interface.syntax.modifiers.get("anyValueSize")
    if not attribute or not attribute.arguments:
        return None
    size = constants.require(interface.scope, expressions.check(interface.scope, attribute.arguments[0]), INT)
    if not isinstance(size, int) or size < 0:
        raise Fault("`[anyValueSize]` takes a constant number of bytes", attribute.span)
    return size


def group_size(function: Function) -> tuple[int, int, int]:
    attribute = function.syntax.modifiers.get("numthreads")
    sizes = [1, 1, 1]
    for axis, written in enumerate(attribute.arguments if attribute else []):
        size = constants.require(function.scope, expressions.check(function.scope, written), INT)
        if axis >= len(sizes) or not isinstance(size, int) or size < 1:
            raise Fault("`[numthreads]` takes up to three positive constants", written.span)
        sizes[axis] = size
    return sizes[0], sizes[1], sizes[2]
