"""How a type meets each requirement of an interface.

A requirement is met by whatever a call with the requirement's signature would resolve to. If that is a function with
the very same signature it is the witness. Otherwise the call is kept as the body of an adapter, so that conversions,
default arguments, fields in place of properties and static methods in place of instance ones need no rules of their
own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from slangdiff.diagnostics import Note, Span, near_miss
from slangdiff.front.sema.checker import (
    access,
    calls,
    conformance,
    construction,
    conversions,
    derivatives,
    differentials,
    dynamic,
    generics,
    headers,
    inference,
    lookup,
    names,
    statements,
)
from slangdiff.front.sema.model import tree
from slangdiff.front.sema.model.meanings import Found, Overloads
from slangdiff.front.sema.model.scopes import Frame, Scope
from slangdiff.front.sema.model.symbols import (
    Adapter,
    Alias,
    Associated,
    Container,
    Field,
    Function,
    FunctionRef,
    Global,
    GlobalRef,
    Interface,
    Nominal,
    Property,
    Signature,
    Symbol,
    Variable,
)
from slangdiff.front.sema.model.types import VOID, Bindings, InterfaceType, NominalType, Type, as_type, is_dynamic
from slangdiff.front.sema.model.world import Fault, Lacking, preset
from slangdiff.front.syntax import ast, limits, traits
from slangdiff.levels import Level


def make_adapter(
    scope: Scope, name: str, span: Span, signature: Signature, level: Level, body: tree.Body
) -> FunctionRef:
    """A function, generic over all that `scope` is, with this signature and body."""
    modifiers = ast.Modifiers([ast.Attribute(span, "ForceInline")])
    adapter = Adapter(name, ast.Function(span, name, modifiers, [], None, ast.Block(span, [])), scope, None)
    adapter.traits = traits.Traits(level)
    preset(headers.signature, adapter, signature)
    preset(statements.body, adapter, body)
    return FunctionRef(adapter, adapter.generics)


def one_expression(signature: Signature, span: Span, build: Callable[[list[tree.Expr]], tree.Expr]) -> tree.Body:
    """A body that returns what `build` makes of the parameters."""
    parameters = [
        Variable(formal.name, formal.type, span, mutable=formal.name != "this" or formal.direction != "in")
        for formal in signature.parameters
    ]
    return statements.returning(parameters, build([tree.Local(span, each.type, each) for each in parameters]))


def _wanted(symbol: Symbol, bindings: Bindings) -> tuple[InterfaceType, Type]:
    """The interface of a requirement, and the type that it is required of."""
    interface = symbol.holder
    assert isinstance(interface, Interface)
    return InterfaceType(interface, generics.arguments_for(interface, bindings)), as_type(bindings[interface.this_type])


def resolve(scope: Scope, ref: FunctionRef, span: Span) -> FunctionRef:
    """The function that a call of `ref` runs, given that its arguments are concrete."""
    for _ in range(limits.NESTING):
        if not ref.function.is_requirement:
            return ref
        interface, this = _wanted(ref.function, ref.bindings)
        way = conformance.exactly(scope, this, interface)
        if way is None:
            raise Fault(f"`{this}` does not conform to `{interface}`", span)
        if way.source is None:
            return dynamic.dispatcher(scope, ref) if is_dynamic(this) else ref
        stated = conformance.inherited(way.source)
        declared = next(each for each in stated if generics.apply(scope, each, way.bindings) == interface)
        found = witness(way.source, declared, ref.function)
        if found is None:
            return ref
        bindings = {**way.bindings, **{each: ref.bindings[each] for each in calls.inferable(ref.function)}}
        ref = FunctionRef(found.function, generics.apply_all(scope, found.arguments, bindings))
    raise Fault(f"`{ref.function.name}` is defined in terms of itself", span)


def resolve_global(scope: Scope, ref: GlobalRef) -> GlobalRef:
    if not isinstance(ref.variable.owner, Interface):
        return ref
    found = _providers(scope, _wanted(ref.variable, ref.bindings)[1], ref.variable)
    if not found or not isinstance(variable := found[0].symbol, Global):
        return ref
    return GlobalRef(variable, generics.arguments_for(variable, found[0].bindings))


def _providers(scope: Scope, type_: Type, requirement: Symbol) -> list[Found]:
    """The members of `type_` that could meet a requirement, leaving out those that only stand for requirements."""
    found = lookup.members(scope, type_, requirement.name)
    return [
        each
        for each in found
        if not isinstance(each.symbol.owner, Interface)
        or (each.rank == lookup.REQUIRED and each.symbol is not requirement)
    ]


def associated_type(source: Container, requirement: Associated) -> Type:
    """The type that `source` gives for an `associatedtype`, in terms of its own generic parameters."""
    world, key = source.scope.world, ("associated", source, requirement.name)
    if key not in world.memo:
        if key in world.running:
            raise Fault(f"`{source.name}.{requirement.name}` is defined in terms of itself", source.span)
        with world.working_on(key):
            world.memo[key] = _find_associated(source, requirement)
    found: Type = world.memo[key]
    return found


def _find_associated(source: Container, requirement: Associated) -> Type:
    scope = source.inner
    found = sorted(
        _providers(scope, headers.self_type(source), requirement), key=lambda each: each.symbol.owner is not source
    )
    if found := [each for each in found if isinstance(each.symbol, Alias | Nominal | Associated)]:
        return names.meant_as_type(scope, names.meaning_of(scope, found, None, source.span), found[0].symbol.span)
    if requirement.is_prelude and requirement.owner and requirement.owner.name == "IDifferentiable":
        return differentials.synthesise_type(source)
    raise _missing(source, requirement, fix=f"add `typealias {requirement.name} = ...;`")


def _missing(
    source: Container, requirement: Symbol, cause: str = "", fix: str = "", notes: tuple[Note, ...] = ()
) -> Fault:
    shown = requirement.owner if isinstance(requirement.owner, Property) else requirement
    assert shown.owner
    message = f"`{headers.self_type(source)}` does not provide `{shown.name}`, which `{shown.owner.name}` requires"
    return Fault(message, source.span, cause, fix, [Note("the requirement is here", requirement.span), *notes])


def witness(source: Container, interface: InterfaceType, requirement: Function) -> FunctionRef | None:
    """What meets `requirement`, in terms of the generic parameters of both. None if its own default does."""
    world, key = source.scope.world, ("witness", source, interface, requirement)
    if key not in world.memo:
        world.memo[key] = _Search(source, interface, requirement).run()
    found: FunctionRef | None = world.memo[key]
    return found


class _Search:
    """Looks for the witness of one requirement."""

    def __init__(self, source: Container, interface: InterfaceType, requirement: Function) -> None:
        self.source, self.requirement, self.span = source, requirement, source.span
        self.member: Symbol = requirement.owner if isinstance(requirement.owner, Property) else requirement
        self.this = headers.self_type(source)
        bindings = conformance.with_this(interface, self.this)
        facts = [
            replace(
                fact,
                subject=generics.apply(source.inner, fact.subject, bindings),
                bound=generics.apply(source.inner, fact.bound, bindings),
            )
            for fact in headers.own_facts(requirement)
        ]
        self.scope = source.inner.assuming(facts)
        self.scope.generics += calls.inferable(requirement)
        self.scope.frame = Frame(None, VOID, None)
        self.signature = headers.specialised(
            self.scope, FunctionRef(requirement, generics.arguments_for(requirement, bindings))
        )
        self.candidates = _providers(self.scope, self.this, self.member)

    def run(self) -> FunctionRef | None:
        requirement = self.requirement
        if requirement.syntax.body is not None:
            self.candidates = [each for each in self.candidates if self._overrides(each)]
        self.candidates = self.candidates or self._other_defaults()
        if not self.candidates and requirement.syntax.body is not None:
            return None
        try:
            body = one_expression(self.signature, self.span, self._build)
        except Lacking as lack:
            failure = tree.Unsupported(lack.span, VOID, lack.feature)
            body = one_expression(self.signature, self.span, lambda _: failure)
        except Fault as fault:
            raise self._explain(fault) from None
        used = [n for n in tree.walk(body) if isinstance(n, tree.Call) and n.callee.function.name == requirement.name]
        for call in used[:1]:
            self._check_level(call.callee)
            if self._is_direct(body, call):
                return call.callee
        return make_adapter(
            self.scope, requirement.name, self.span, self.signature, derivatives.own_level(requirement), body
        )

    def _overrides(self, found: Found) -> bool:
        """A default gives way to a method with the same parameters, not to another overload of the name."""
        if not isinstance(found.symbol, Function) or found.symbol.has("override") or found.symbol.own_generics:
            return True
        own = generics.apply_signature(self.scope, headers.signature(found.symbol), found.bindings)
        have, want = own.parameters[found.symbol.takes_this :], self.signature.parameters[self.requirement.takes_this :]
        return [formal.type for formal in have] == [formal.type for formal in want]

    def _other_defaults(self) -> list[Found]:
        """Defaults that other interfaces give, most derived first, down to the requirement's own."""
        found = []
        for each in lookup.members(self.scope, self.this, self.member.name):
            if each.symbol is self.member and lookup.has_default(self.member):
                break
            if each.symbol is not self.member and lookup.has_default(each.symbol) and self._overrides(each):
                found.append(each)
        return found

    def _build(self, parameters: list[tree.Expr]) -> tree.Expr:
        scope, requirement, span = self.scope, self.requirement, self.span
        receiver, arguments = (parameters[0], parameters[1:]) if requirement.takes_this else (None, parameters)
        if requirement.is_constructor:
            value = construction.construct(scope, self.this, arguments, span)
        elif self.member is not requirement:
            is_setter = requirement.name == "set"
            value = self._read(receiver, arguments[: len(arguments) - is_setter])
            value = access.assign(scope, value, arguments[-1], span) if is_setter else value
        elif not self.candidates and requirement.is_prelude and requirement.name in differentials.SYNTHESISED:
            value = differentials.synthesise_method(scope, self.this, requirement.name, arguments, span)
        else:
            value = self._call(receiver, arguments)
        if self.signature.result.type is VOID:
            return (
                access.after([tree.Evaluate(span, value)], tree.Zero(span, VOID)) if value.type is not VOID else value
            )
        return conversions.coerce(scope, value, self.signature.result.type)

    def _read(self, receiver: tree.Expr | None, indices: list[tree.Expr]) -> tree.Expr:
        if (
            self.member.name == "__subscript"
            and receiver
            and not self.candidates
            and not isinstance(self.this, NominalType)
        ):
            return access.index(self.scope, receiver, indices, self.span)
        found = [each for each in self.candidates if isinstance(each.symbol, Property | Field | Global)]
        if not found:
            raise _Absent
        if self.member.name == "__subscript":
            return access.accessor(self.scope, found, receiver, indices, self.span)
        return names.as_value(names.meaning_of(self.scope, found, receiver, self.span), self.span)

    def _call(self, receiver: tree.Expr | None, arguments: list[tree.Expr]) -> tree.Expr:
        found = [each for each in self.candidates if isinstance(each.symbol, Function)]
        if not found:
            raise _Absent
        overloads = Overloads(self.requirement.name, self.span, found, receiver)
        own = self.requirement.own_generics[: len(self.requirement.syntax.generics)]
        if own and any(len(each.symbol.own_generics) >= len(own) for each in found):
            overloads.generic_arguments = [
                (names.parameter_meaning(self.scope, each, self.span), self.span) for each in own
            ]
        choice = calls.choose(self.scope, overloads, arguments, self.span)
        for have, want in zip(
            choice.signature.parameters[choice.ref.function.takes_this :],
            self.signature.parameters[self.requirement.takes_this :],
            strict=False,
        ):
            if have.direction != want.direction:
                raise Fault(f"`{have.name}` is `{have.direction}`, but is required to be `{want.direction}`", self.span)
        return calls.emit(self.scope, choice, overloads, self.span)

    def _is_direct(self, body: tree.Body, call: tree.Call) -> bool:
        statement = body.block.statements[0]
        if not isinstance(statement, tree.Return | tree.Evaluate) or statement.value is not call:
            return False
        return _shape(headers.specialised(self.scope, call.callee)) == _shape(self.signature)

    def _check_level(self, method: FunctionRef) -> None:
        wanted, have = derivatives.own_level(self.requirement), derivatives.level(self.scope, method)
        if wanted:
            self.scope.world.differentiable_witnesses.add(method.function)
        if have >= wanted:
            return
        if not have and self.requirement.is_prelude and self.requirement.name in differentials.SYNTHESISED:
            self.scope.world.inferred[method.function] = wanted  # `dzero` and `dadd` need no mark
            return
        mark, holder = traits.MARKS[wanted], self.requirement.holder
        assert holder
        name = method.function.qualified_name
        message = f"`{name}` is {have.shortfall}, but `{holder.name}` requires it to be [{mark}]"
        fix = f"mark it [{mark}], give it a custom derivative, or mark it [TreatAsDifferentiable] for a zero derivative"
        self.scope.world.record(
            Fault(
                message, method.function.span, fix=fix, notes=[Note("the requirement is here", self.requirement.span)]
            )
        )

    def _explain(self, fault: Fault) -> Fault:
        if isinstance(fault, _Absent):
            own = replace(self.signature, parameters=self.signature.parameters[self.requirement.takes_this :])
            addition = f"add `{calls.spell(own, self.member.name)}`" if self.member is self.requirement else ""
            similar = near_miss(self.member.name, self.source.members).replace("did you mean", "or rename").rstrip("?")
            return _missing(
                self.source, self.requirement, fix=", ".join(filter(None, (addition, addition and similar)))
            )
        if fault.diagnostic is None:
            return fault
        notes = tuple(Note("this does not meet it", each.symbol.span) for each in self.candidates[:1])
        return _missing(self.source, self.requirement, fault.diagnostic.message, notes=notes)


class _Absent(Fault):
    """The type has no member of the required name and kind."""


def _shape(signature: Signature) -> list[object]:
    return [
        (formal.type, formal.direction, formal.differentiability)
        for formal in (*signature.parameters, signature.result)
    ]


def check_conformances(source: Container) -> None:
    """Report every requirement that `source` fails to meet."""
    world, scope, this = source.scope.world, source.inner, headers.self_type(source)
    for interface in conformance.inherited(source):
        if not conformance.conforms(scope, this, interface):
            world.record(Fault(f"only built-in types conform to `{interface}`", source.span))
        for requirement in interface.decl.declared:
            with world.recovering():
                _check_requirement(source, interface, requirement)


def _check_requirement(source: Container, interface: InterfaceType, requirement: Symbol) -> None:
    scope, this = source.inner, headers.self_type(source)
    bindings = conformance.with_this(interface, this)
    match requirement:
        case Function():
            is_synthesised = requirement.is_prelude and requirement.name in differentials.SYNTHESISED
            if not is_synthesised or _providers(scope, this, requirement):
                witness(source, interface, requirement)
        case Property():
            for accessor in [group[0] for name, group in requirement.members.items() if name != "ref"]:
                assert isinstance(accessor, Function)
                witness(source, interface, accessor)
        case Associated():
            associated_type(source, requirement)
            if reason := inference.unmet(scope, requirement, bindings):
                raise _missing(source, requirement, reason)
        case Global() if requirement.syntax.value is None:
            found = _providers(scope, this, requirement)
            if not found or not isinstance(variable := found[0].symbol, Global):
                raise _missing(source, requirement, fix=f"add a `static const` named `{requirement.name}`")
            have = generics.apply(scope, headers.variable_type(variable), found[0].bindings)
            if have != (want := generics.apply(scope, headers.variable_type(requirement), bindings)):
                raise _missing(source, requirement, f"it must be of type `{want}`, not `{have}`")
