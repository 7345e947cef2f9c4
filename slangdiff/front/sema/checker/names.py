"""What a name means: a value, a type, a namespace or some functions. Likewise `a.b`, `a<b>` and `a[b]`."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import takewhile

from slangdiff.diagnostics import Note, Span, near_miss
from slangdiff.front.prelude import variadic
from slangdiff.front.sema.checker import (
    access,
    builtin_calls,
    constants,
    conversions,
    expressions,
    generics,
    headers,
    inference,
    lookup,
    packs,
    pointers,
    type_constructors,
)
from slangdiff.front.sema.loading import library
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Builtin, Found, Known, Meaning, NamespaceName, Overloads
from slangdiff.front.sema.model.scopes import NamespacePath, Scope
from slangdiff.front.sema.model.symbols import (
    Alias,
    Associated,
    Case,
    Enum,
    Field,
    Function,
    Global,
    GlobalRef,
    Interface,
    Namespace,
    Nominal,
    Property,
    Struct,
    Symbol,
    Variable,
)
from slangdiff.front.sema.model.types import (
    BOOL,
    ERROR,
    LAYOUTS,
    NONE,
    NULLPTR,
    Argument,
    AssociatedType,
    Bindings,
    InterfaceType,
    Parameter,
    PointerType,
    StructType,
    Type,
    TypeParameter,
    UnsupportedType,
    ValueParameter,
    as_type,
    is_by_column,
    with_layout,
)
from slangdiff.front.sema.model.world import Fault, Lacking
from slangdiff.front.syntax import ast

_CONSTANTS = {"true": True, "false": False}


def resolve(scope: Scope, node: ast.Expr) -> Meaning:
    match node:
        case ast.Name():
            meaning = _name(scope.module.scope if node.is_global else scope, node.name, node.span)
        case ast.Member():
            meaning = _member(scope, _complete(scope, resolve(scope, node.base), node.base.span), node)
        case ast.Generic():
            meaning = _generic(scope, resolve(scope, node.base), node)
        case ast.Index():
            base = _complete(scope, resolve(scope, node.base), node.base.span)
            if isinstance(base, Type):
                meaning = type_constructors.array(scope, base, node)
            else:
                indices = [expressions.check(scope, index) for index in node.arguments]
                meaning = access.index(scope, as_value(base, node.base.span), indices, node.span)
        case ast.Call():
            meaning = expressions.call(scope, node)
        case ast.LaidOut():
            meaning = with_layout(resolve_type(scope, node.type), LAYOUTS[node.layout])
        case ast.Pointer() | ast.Callable() | ast.Thrown():
            meaning = type_constructors.spelled(scope, node)
        case Known():
            meaning = node.type
        case _:
            meaning = expressions.check(scope, node)
    if isinstance(meaning, tree.Expr | Type):
        usable(meaning if isinstance(meaning, Type) else meaning.type, node.span)
    return meaning


def usable(type_: Type, span: Span) -> Type:
    """Stop at a type that is faulty or unsupported."""
    if type_ is ERROR:
        raise Fault
    if isinstance(type_, UnsupportedType):
        raise Lacking(type_.name, span)
    return type_


def resolve_type(scope: Scope, node: ast.Expr) -> Type:
    return meant_as_type(scope, resolve(scope, node), node.span)


def meant_as_type(scope: Scope, meaning: Meaning, span: Span) -> Type:
    meaning = _complete(scope, meaning, span)
    if not isinstance(meaning, Type):
        raise Fault(f"`{span.text}` is {_describe(meaning)}, not a type", span)
    return meaning


def as_value(meaning: Meaning, span: Span) -> tree.Expr:
    if not isinstance(meaning, tree.Expr):
        fix = f"call it: `{span.text}(...)`" if isinstance(meaning, Overloads) else ""
        raise Fault(f"`{span.text}` is {_describe(meaning)}, not a value", span, fix=fix)
    return meaning


def _describe(meaning: Meaning) -> str:
    match meaning:
        case tree.Expr():
            return "a value"
        case NamespaceName():
            return "a namespace"
        case Overloads():
            return "a function"
        case Builtin() if meaning.name in builtin_calls.NAMES:
            return "a function"
    return "a type"


def _complete(scope: Scope, meaning: Meaning, span: Span) -> Meaning:
    """A generic type with no arguments means itself inside its own declaration, and elsewhere takes its defaults."""
    if isinstance(meaning, Builtin) and meaning.name not in builtin_calls.NAMES:
        return type_constructors.instantiate(scope, meaning.name, [], span)
    if not isinstance(meaning, Found):
        return meaning
    if isinstance(meaning.symbol, Struct) and any(level.container is meaning.symbol for level in scope.outwards()):
        return headers.self_type(meaning.symbol)
    return instantiate(scope, meaning, [], span)


def _name(scope: Scope, name: str, span: Span) -> Meaning:
    """Look outwards. The first thing found wins, except that functions gather those further out as overloads."""
    functions: list[Found] = []
    hidden: list[Found] = []
    receiver = None
    for distance, level in enumerate([*scope.outwards(), None]):
        if level and name in level.locals and not functions:
            return _local(scope, level.locals[name], span)
        found = _visible_at(level, scope, name) if level else _in_prelude(scope, name)
        if level is not scope.module.scope:  # in `typedef Point Point;` the first `Point` is further out
            found = [each for each in found if ("alias_type", each.symbol) not in scope.world.running]
        elif scope.module.dialect.is_ordered:
            found = _declared_earlier(scope, found, name)
        hidden += found
        found = [each for each in found if lookup.is_accessible(scope, each.symbol)]
        if not found:
            continue
        this = _implicit_this(scope, level, span)
        if not found[0].can_overload and not functions:
            return meaning_of(scope, found, this, span)
        receiver = receiver or this
        offset = distance * lookup.RANKS_PER_SCOPE
        functions += [replace(each, rank=each.rank + offset) for each in found if each.can_overload]
    if functions:
        meaning = meaning_of(scope, functions, receiver, span)
        return replace(meaning, name=name) if isinstance(meaning, Overloads) else meaning
    return _predefined(scope, name, span, hidden)


def functions_named(scope: Scope, name: str) -> list[Found]:
    """The functions outside types that have this name, such as `operator+`."""
    levels = [level for level in scope.outwards() if not level.container]
    found = [each for level in levels for each in _visible_at(level, scope, name)]
    return [each for each in found if isinstance(each.symbol, Function) and lookup.is_accessible(scope, each.symbol)]


def _in_prelude(scope: Scope, name: str) -> list[Found]:
    meanings = scope.module.dialect.meanings(name)
    return [Found(symbol, {}) for meant in meanings for symbol in scope.world.library.find(meant)]


def _declared_earlier(scope: Scope, found: list[Found], name: str) -> list[Found]:
    """A name that is used too early is forgiven, unless it means something there already."""
    earlier = [each for each in found if each.symbol.position < scope.horizon]
    return earlier if earlier or scope.module.dialect.meanings(name) else found


def _visible_at(level: Scope, scope: Scope, name: str) -> list[Found]:
    if level.container:
        return lookup.members(scope, headers.self_type(level.container), name)
    found = [Found(symbol, {}) for symbol in level.names.get(name, [])]
    paths = [path for written, home in level.usings if (path := used_namespace(home, written))]
    if level.namespace is not None and level.module is not scope.world.library.module:
        paths.append(level.namespace)
    return found + _in_namespaces(level, paths, name) if paths else found


def _in_namespaces(scope: Scope, paths: list[NamespacePath], name: str) -> list[Found]:
    """Look in some namespaces and in those that they use. A `using` at the top of a module is not exported."""
    for path in paths:  # which grows as we go
        for module in [scope.module, *scope.module.imports] if path else [scope.module]:
            for written, home in module.usings.get(path, []):
                if (used := used_namespace(home, written)) and used not in paths:
                    paths.append(used)
    return [each for path in dict.fromkeys(paths) for each in lookup.in_namespace(scope, path, name)]


def used_namespace(scope: Scope, written: ast.Expr) -> NamespacePath | None:
    """The namespace after a `using`. While it is being looked up, that `using` shows nothing."""
    world = scope.world
    if written not in world.memo:
        world.memo[written] = None
        with world.recovering():
            meaning = resolve(scope, written)
            if not isinstance(meaning, NamespaceName):
                raise Fault(f"`{written.span.text}` is {_describe(meaning)}, not a namespace", written.span)
            world.memo[written] = meaning.path
    path: NamespacePath | None = world.memo[written]
    return path


def _implicit_this(scope: Scope, level: Scope | None, span: Span) -> tree.Expr | None:
    this = scope.frame and scope.frame.this
    if this and level and level.container and this.type == headers.self_type(level.container):
        return tree.Local(span, this.type, this)
    return None


def _local(scope: Scope, local: Variable | Argument, span: Span) -> Meaning:
    if isinstance(local, Variable):
        home = next(level for level in scope.outwards() if level.locals.get(local.name) is local)
        between = takewhile(lambda level: level.frame is not home.frame, scope.outwards())
        if not all(level.frame and level.frame.is_lambda for level in between):
            constant = scope.world.constants.get(local)
            if constant is None or constants.evaluate(scope, constant) is None:
                raise Lacking("using a local variable in a static variable or a local type", span)
            return constant
        return tree.Local(span, local.type, local)
    assert isinstance(local, TypeParameter | ValueParameter)
    return parameter_meaning(scope, local, span)


def parameter_meaning(scope: Scope, parameter: Parameter, span: Span) -> Meaning:
    if parameter in scope.world.written and scope.world.written[parameter][0].is_pack:
        raise Lacking("a variadic generic", span)
    if isinstance(parameter, TypeParameter):
        return parameter
    return tree.GenericValue(span, headers.parameter_type(scope, parameter), parameter)


def _predefined(scope: Scope, name: str, span: Span, hidden: list[Found]) -> Meaning:
    dialect = scope.module.dialect
    if not (meanings := dialect.meanings(name)):
        if lack := next((lack for lack, pattern in dialect.lacking.items() if re.fullmatch(pattern, name)), None):
            raise Lacking(lack, span)
        raise _undefined(scope, name, span)
    name = meanings[0]
    if type_ := library.builtin_type(name):
        return type_
    if name in _CONSTANTS:
        return tree.Literal(span, BOOL, _CONSTANTS[name])
    if name in (NONE.name, NULLPTR.name):
        return tree.Zero(span, NONE if name == NONE.name else NULLPTR)
    if name in type_constructors.NAMES or name in builtin_calls.NAMES or name in variadic.NAMES:
        return Builtin(name)
    if name == "this" and scope.frame and scope.frame.this:
        return tree.Local(span, scope.frame.this.type, scope.frame.this)
    if name == "This" and (container := next((level.container for level in scope.outwards() if level.container), None)):
        return headers.self_type(container)
    if name in ("this", "This"):
        where = "a method that is not static" if name == "this" else "a type"
        raise Fault(f"`{name}` can be used only inside {where}", span)
    if hidden:
        raise lookup.hidden(hidden[0].symbol, span)
    if feature := library.lacking(name):
        raise Lacking(feature, span)
    raise _undefined(scope, name, span)


def _undefined(scope: Scope, name: str, span: Span) -> Fault:
    dialect = scope.module.dialect
    own_word = f"in {dialect.name}, write `{dialect.spellings[name]}`" if name in dialect.spellings else ""
    return Fault(f"`{name}` is not defined", span, fix=own_word or near_miss(name, _names_in_sight(scope)))


def _names_in_sight(scope: Scope) -> list[str]:
    dialect = scope.module.dialect
    known = [*library.known_names(dialect), *filter(dialect.meanings, (*type_constructors.NAMES, *builtin_calls.NAMES))]
    for level in scope.outwards():
        known += [*level.locals, *level.names, *(level.container.members if level.container else ())]
        if level.namespace is not None:
            known += _names_in_namespace(scope, level.namespace)
    return known


def _names_in_namespace(scope: Scope, path: NamespacePath) -> list[str]:
    return [name for module in (scope.module, *scope.module.imports) for name in module.tables.get(path, {})]


def _member(scope: Scope, base: Meaning, node: ast.Member) -> Meaning:
    name, span = node.name, node.name_span
    if isinstance(base, Overloads) and name in builtin_calls.MODES:
        return replace(base, modes=(*base.modes, builtin_calls.MODES[name]))
    if isinstance(base, NamespaceName):
        found = lookup.accessible(scope, _in_namespaces(scope, [base.path], name), span)
        if not found:
            fix = near_miss(name, _names_in_namespace(scope, base.path))
            raise Fault(f"namespace `{'.'.join(base.path)}` has no `{name}`", span, fix=fix)
        return meaning_of(scope, found, None, node.span)
    return member(scope, base if isinstance(base, Type) else as_value(base, node.base.span), name, span, node.span)


def member(scope: Scope, base: tree.Expr | Type, name: str, name_span: Span, span: Span) -> Meaning:
    type_, receiver = (base, None) if isinstance(base, Type) else (base.type, conversions.settled(base))
    if receiver and (swizzled := access.swizzle(scope, receiver, name, span)):
        return swizzled
    found = lookup.accessible(scope, lookup.members(scope, type_, name), name_span)
    if not found and receiver and isinstance(type_, PointerType):
        return member(scope, pointers.followed(receiver, receiver.span), name, name_span, span)
    if not found:
        raise access.no_member(scope, type_, name, name_span)
    return meaning_of(scope, found, receiver, span)


def meaning_of(scope: Scope, found: list[Found], receiver: tree.Expr | None, span: Span) -> Meaning:
    """What it means to name these symbols, of which the first decides unless they are functions."""
    first = found[0]
    symbol, bindings = first.symbol, first.bindings
    if isinstance(symbol, Function):
        return Overloads(symbol.name, span, [each for each in found if isinstance(each.symbol, Function)], receiver)
    if isinstance(symbol, Namespace):
        return NamespaceName(tuple(symbol.qualified_name.split(".")))
    _refuse_ambiguity(found, span)
    match symbol:
        case Field() | Property() if receiver is None and not symbol.has("static"):
            cause = f"it belongs to each `{symbol.holder and symbol.holder.name}`, and there is no `this` here"
            raise Fault(f"`{symbol.name}` is not static", span, cause)
        case Field() if receiver:
            return access.field(scope, receiver, symbol, bindings, span)
        case Property():
            return access.accessor(
                scope, [each for each in found if isinstance(each.symbol, Property)], receiver, [], span
            )
        case Global():
            type_ = generics.apply(scope, headers.variable_type(symbol), bindings)
            return tree.GlobalUse(span, type_, GlobalRef(symbol, generics.arguments_for(symbol, bindings)))
        case Case() if isinstance(symbol.owner, Enum):
            type_ = headers.enum_type(symbol.owner, generics.arguments_for(symbol.owner, bindings))
            return constants.literal(generics.apply_value(scope, constants.case_value(symbol), bindings), type_, span)
    return first if symbol.own_generics else _type_named(scope, symbol, bindings)


def _refuse_ambiguity(found: list[Found], span: Span) -> None:
    rivals = [
        each.symbol for each in found if each.rank == found[0].rank and not isinstance(each.symbol.owner, Nominal)
    ]
    if len({symbol.scope.module for symbol in rivals}) > 1 and not any(symbol.has("extern") for symbol in rivals):
        notes = [Note("it could be this", symbol.span) for symbol in rivals]
        raise Fault(f"`{rivals[0].name}` is ambiguous", span, "more than one module declares it", notes=notes)


def _type_named(scope: Scope, symbol: Symbol, bindings: Bindings) -> Type:
    arguments = generics.arguments_for(symbol, bindings)
    match symbol:
        case Struct():
            return StructType(symbol, arguments)
        case Interface():
            return InterfaceType(symbol, arguments)
        case Enum():
            return headers.enum_type(symbol, arguments)
        case Associated() if isinstance(symbol.owner, Interface):
            interface = InterfaceType(symbol.owner, generics.arguments_for(symbol.owner, bindings))
            this = as_type(bindings[symbol.owner.this_type])
            return as_type(generics.reduce(scope, AssociatedType(this, interface, symbol)))
        case Alias():
            return generics.apply(scope, headers.alias_type(symbol), bindings)
    raise Fault("an `associatedtype` belongs inside an interface", symbol.span)


def _generic(scope: Scope, base: Meaning, node: ast.Generic) -> Meaning:
    arguments = [(resolve(scope, argument), argument.span) for argument in packs.spread(scope, node.arguments)]
    match base:
        case Overloads() if not base.modes:
            return replace(base, generic_arguments=arguments, span=node.span)
        case Builtin() if base.name in builtin_calls.NAMES:
            return Builtin(base.name, arguments)
        case Builtin():
            return type_constructors.instantiate(scope, base.name, arguments, node.span)
        case Found():
            return instantiate(scope, base, arguments, node.span)
    raise Fault(f"`{node.base.span.text}` takes no generic arguments", node.span)


def instantiate(scope: Scope, generic: Found, arguments: list[tuple[Meaning, Span]], span: Span) -> Type:
    """A generic struct, interface or alias with these arguments."""
    if any(parameter.is_pack for parameter in generic.symbol.syntax.generics):
        generic = packs.instance(generic, len(arguments), span)
    symbol = generic.symbol
    solver = inference.Solver(scope, symbol, symbol.own_generics, explicit_bindings(scope, generic, arguments, span))
    for parameter in solver.unknowns:
        default = headers.default_argument(scope, parameter)
        if default is None:
            raise Fault(f"`{symbol.name}` needs an argument for `{parameter}`", span, notes=[declared_here(symbol)])
        solver.bindings[parameter] = generics.apply_any(scope, default, solver.bindings)
    return checked_instance(scope, symbol, solver.bindings, span)


def checked_instance(scope: Scope, symbol: Symbol, bindings: Bindings, span: Span) -> Type:
    def check_constraints() -> None:
        if (reason := inference.unmet(scope, symbol, bindings)) and not any(each.unsound for each in scope.premises):
            raise Fault(f"`{symbol.name}` cannot take these arguments", span, reason, notes=[declared_here(symbol)])

    generics.limit_size(tuple(bindings.values()), span)
    if symbol.syntax.constraints and not span.source.is_prelude:
        scope.world.pending.append(check_constraints)
    return _type_named(scope, symbol, bindings)


def explicit_bindings(scope: Scope, generic: Found, arguments: list[tuple[Meaning, Span]], span: Span) -> Bindings:
    """The bindings of `generic`, and those that the arguments in angle brackets add."""
    symbol, bindings = generic.symbol, dict(generic.bindings)
    if len(arguments) > len(symbol.own_generics):
        message = f"`{symbol.name}` takes {len(symbol.own_generics)} generic argument(s), but is given {len(arguments)}"
        raise Fault(message, span, notes=[declared_here(symbol)])
    for parameter, (meaning, where) in zip(symbol.own_generics, arguments, strict=False):
        bindings[parameter] = argument_for(scope, parameter, meaning, where)
        if isinstance(meaning, Type) and is_by_column(meaning) and not isinstance(symbol, Alias):
            message = "`column_major` is ignored in a generic argument, so the bytes of this matrix go by row"
            scope.world.warn(message, where, fix="make the matrix a field of a struct")
    return bindings


def argument_for(scope: Scope, parameter: Parameter, meaning: Meaning, span: Span) -> Argument:
    if isinstance(parameter, TypeParameter):
        return meant_as_type(scope, meaning, span)
    return constants.require(scope, as_value(meaning, span), headers.parameter_type(scope, parameter))


def declared_here(symbol: Symbol) -> Note:
    return Note(f"`{symbol.name}` is declared here", symbol.span)
