"""Working out generic arguments from the types that are passed, and checking them against their constraints."""

from __future__ import annotations

from collections.abc import Sequence

from slangdiff.front.sema.checker import conformance, generics, headers, numeric
from slangdiff.front.sema.model.scopes import Fact, Scope
from slangdiff.front.sema.model.symbols import Symbol
from slangdiff.front.sema.model.types import (
    FLOAT,
    INT,
    NO_LAYOUT,
    Argument,
    ArrayType,
    AssociatedType,
    Bindings,
    BufferType,
    InterfaceType,
    MatrixType,
    NominalType,
    Parameter,
    PointerType,
    ScalarType,
    ShapedLike,
    StructType,
    Type,
    TypeParameter,
    ValueParameter,
    VectorType,
    as_type,
    subterms,
)


class Solver:
    """Collects what is known of some generic parameters, the `unknowns`, of `symbol`."""

    def __init__(self, scope: Scope, symbol: Symbol, unknowns: Sequence[Parameter], known: Bindings) -> None:
        self.scope = scope
        self.symbol = symbol
        self.unknowns = [parameter for parameter in unknowns if parameter not in known]
        self.bindings = dict(known)
        self._loose: dict[Parameter, Type] = {}  # types that the argument must only be convertible from
        self._guesses: dict[Parameter, Argument] = {}

    def equate(self, pattern: Argument, actual: Argument) -> None:
        """Learn from `pattern` having to be exactly `actual`. A contradiction shows when the result is used."""
        if isinstance(pattern, TypeParameter | ValueParameter):
            if pattern in self.unknowns and isinstance(actual, Type) == isinstance(pattern, Type):
                self.bindings.setdefault(pattern, actual)
        elif isinstance(pattern, Type) and isinstance(actual, Type) and _same_head(pattern, actual):
            for part, actual_part in zip(pattern.parts, actual.parts, strict=True):
                self.equate(part, actual_part)
            self._guess_layout(pattern)

    def _guess_layout(self, pattern: Type) -> None:
        """One instance serves matrices of every layout."""
        if isinstance(pattern, MatrixType) and isinstance(pattern.layout, ValueParameter):
            self._guesses[pattern.layout] = NO_LAYOUT

    def accept(self, pattern: Type, actual: Type) -> None:
        """Learn from a value of type `actual` having to convert to `pattern`."""
        if isinstance(pattern, TypeParameter):
            earlier = self._loose.get(pattern, actual)
            self._loose[pattern] = numeric.join(self.scope, earlier, actual) or earlier
        elif isinstance(pattern, VectorType | MatrixType):
            self._accept_numeric(pattern, actual)
        elif isinstance(pattern, PointerType) and isinstance(actual, PointerType):
            self.equate(pattern.element, actual.element)
        elif isinstance(pattern, InterfaceType):
            self._conform(actual, pattern)
        elif isinstance(pattern, StructType) and pattern.decl.name == "Optional" and not _same_head(pattern, actual):
            self.accept(as_type(pattern.arguments[0]), actual)
        else:
            self.equate(pattern, conformance.ancestor(self.scope, actual, pattern))

    def _accept_numeric(self, pattern: VectorType | MatrixType, actual: Type) -> None:
        if type(pattern) is type(actual):
            for size, actual_size in zip(numeric.sizes(pattern), numeric.sizes(actual), strict=True):
                self.equate(size, actual_size)
        elif not numeric.is_scalar(self.scope, actual):
            return
        elif isinstance(pattern, VectorType) and isinstance(pattern.count, ValueParameter):
            self._guesses[pattern.count] = 1
        self.accept(pattern.element, numeric.element(actual))
        self._guess_layout(pattern)

    def _conform(self, actual: Type, interface: InterfaceType) -> None:
        if self._is_open(interface):
            for found in conformance.find(self.scope, actual, interface.decl)[:1]:
                self.equate(interface, found.interface)

    def _is_open(self, argument: Argument) -> bool:
        return any(term in self.unknowns and term not in self.bindings for term in subterms(argument))

    def solve(self) -> Parameter | None:
        """Bind all the unknowns, or give the first that cannot be."""
        facts = headers.all_facts(self.symbol)
        for parameter in self.unknowns:
            if parameter in self._loose and parameter not in self.bindings:
                self.bindings[parameter] = self._promoted(self._loose[parameter], parameter, facts)
        for _ in self.unknowns:
            if all(parameter in self.bindings for parameter in self.unknowns):
                return None
            for fact in facts:
                self._learn(fact)
        for parameter in self.unknowns:
            if parameter not in self.bindings:
                fallback = self._guesses.get(parameter, headers.default_argument(self.scope, parameter))
                if fallback is None:
                    return parameter
                self.bindings[parameter] = generics.apply_any(self.scope, fallback, self.bindings)
        return None

    def _learn(self, fact: Fact) -> None:
        if not self._is_open(fact.subject):
            subject = generics.apply(self.scope, fact.subject, self.bindings)
            if fact.is_equality:
                self.equate(fact.bound, subject)
            elif isinstance(fact.bound, InterfaceType):
                self._conform(subject, fact.bound)

    def _promoted(self, type_: Type, parameter: Parameter, facts: list[Fact]) -> Type:
        """`type_`, or if only that meets the constraints, its like in `int` or `float`: `sqrt(2)` is a float."""
        for fact in (fact for fact in facts if fact.subject is parameter and fact.is_equality):
            type_ = conformance.ancestor(self.scope, type_, fact.bound)
        scalar = numeric.element(type_)
        if not isinstance(scalar, ScalarType) or scalar.kind == "float":
            return type_
        wanted = [f.bound.decl for f in facts if f.subject is parameter and isinstance(f.bound, InterfaceType)]
        for option in (scalar, *[INT] * (scalar.kind == "bool"), FLOAT):
            promoted = numeric.like(self.scope, type_, option)
            if all(conformance.find(self.scope, promoted, decl) for decl in wanted):
                return promoted
        return type_


def _same_head(a: Type, b: Type) -> bool:
    if type(a) is not type(b) or isinstance(a, AssociatedType | ShapedLike):
        return False
    if isinstance(a, NominalType) and isinstance(b, NominalType):
        return a.decl is b.decl
    return not (isinstance(a, BufferType) and isinstance(b, BufferType)) or a.writable == b.writable


def unmet(scope: Scope, symbol: Symbol, bindings: Bindings, facts: list[Fact] | None = None) -> str | None:
    """Why `bindings` break the constraints of `symbol`, if they do."""
    for fact in headers.own_facts(symbol) if facts is None else facts:
        subject, bound = generics.apply(scope, fact.subject, bindings), generics.apply(scope, fact.bound, bindings)
        if (
            fact.is_equality
            and subject != bound
            and Fact(subject, bound, True) not in conformance.facts(scope, subject)
        ):
            return f"`{fact.subject}` must be `{bound}`, but is `{subject}`"
        is_required = not fact.is_equality and not fact.is_optional
        if is_required and isinstance(bound, InterfaceType) and not conformance.conforms(scope, subject, bound):
            return f"`{subject}` {_failure_to_conform(bound)}"
    return None


def _failure_to_conform(bound: InterfaceType) -> str:
    shaped = {"__Floats": "floats", "__Integers": "integers", "__Numbers": "numbers", "__Values": "numbers or booleans"}
    if bound.decl.name in shaped:
        return f"is not a scalar, vector or matrix of {shaped[bound.decl.name]}"
    return f"does not conform to `{bound}`"


def match(scope: Scope, symbol: Symbol, patterns: Sequence[Argument], actuals: Sequence[Argument]) -> Bindings | None:
    """Generic arguments for `symbol` that make each pattern its actual and meet the constraints."""
    if len(patterns) != len(actuals):
        return None
    solver = Solver(scope, symbol, symbol.generics, {})
    for pattern, actual in zip(patterns, actuals, strict=True):
        is_rigid = isinstance(pattern, NominalType | BufferType | ArrayType | VectorType | MatrixType)
        if is_rigid and not _same_head(as_type(pattern), as_type(actual)):
            return None
        solver.equate(pattern, actual)
    if solver.solve() is not None or unmet(scope, symbol, solver.bindings, headers.all_facts(symbol)):
        return None
    return solver.bindings if generics.apply_all(scope, tuple(patterns), solver.bindings) == tuple(actuals) else None
