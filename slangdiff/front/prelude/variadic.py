"""The prelude's variadic types. We have no variadic generics, so each is written out for the size that is asked for."""

import functools

from slangdiff.diagnostics import Source
from slangdiff.front.prelude import Chunk

# The attributes of each one's `operator()`, and the interfaces that it inherits.
_CALLABLES: dict[str, tuple[str, tuple[str, ...]]] = {
    "IMutatingFunc": ("[mutating]", ()),
    "IFunc": ("", ("IMutatingFunc",)),
    "IDifferentiableMutatingFunc": ("[Differentiable] [mutating]", ("IMutatingFunc",)),
    "IDifferentiableFunc": ("[Differentiable]", ("IFunc", "IDifferentiableMutatingFunc")),
}
NAMES = ("Tuple", *_CALLABLES)


@functools.cache
def chunk(name: str, size: int) -> Chunk:
    """Declarations, of which the first is the type `name` with `size` generic parameters."""
    lines = _tuple(size) if name == "Tuple" else _callable(name, size)
    return Chunk(Source(f"<prelude>/{name}", lines, is_prelude=True), 1, len(lines))


def _tuple(size: int) -> list[str]:
    def each(pattern: str, separator: str = ", ") -> str:
        return separator.join(pattern.replace("#", str(i)) for i in range(size))

    self_type, first_difference = f"Tuple<{each('T#')}>", each("if (_# != other._#) return _# < other._#;", " ")
    return [
        f"struct {self_type} {{ {each('T# _#;', ' ')} }}",
        f"extension<{each('T# : IDifferentiable')}> {self_type} : IDifferentiable {{",
        f"    typealias Differential = Tuple<{each('T#.Differential')}>;",
        "}",
        f"extension<{each('T# : IComparable')}> {self_type} : IComparable {{",
        f"    bool equals(This other) {{ return true {each('&& _# == other._#', ' ')}; }}",
        f"    bool lessThan(This other) {{ {first_difference} return false; }}",
        f"    bool lessThanOrEquals(This other) {{ {first_difference} return true; }}",
        "}",
    ]


def _callable(name: str, size: int) -> list[str]:
    bound = " : IDifferentiable" * ("Differentiable" in name)
    generics = ", ".join(f"T{i}{bound}" for i in range(size))
    parameters = ", ".join(f"T{i} argument{i}" for i in range(1, size))
    attributes, bases = _CALLABLES[name]
    inherits = ", ".join(f"{base}<{', '.join(f'T{i}' for i in range(size))}>" for base in bases)
    return [
        f"interface {name}<{generics}> {':' * bool(bases)} {inherits} {{ {attributes} T0 operator()({parameters}); }}"
    ]
