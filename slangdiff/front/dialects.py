"""The languages that the front end reads. Each is Slang, but for what its `Dialect` says."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import PurePath

from slangdiff.errors import ArgumentError
from slangdiff.front.prelude import glsl
from slangdiff.front.syntax import traits
from slangdiff.front.syntax.glsl import GlslParser
from slangdiff.front.syntax.lexer import Token
from slangdiff.front.syntax.parser import Parser
from slangdiff.front.syntax.preprocessor import SLANG_MACROS


@dataclass(frozen=True, eq=False)
class Dialect:
    """How the text of a file is to be understood. The defaults are Slang's."""

    name: str
    extensions: tuple[str, ...] = ()
    grammar: type[Parser] = Parser
    macros: Mapping[str, str] = field(default_factory=lambda: SLANG_MACROS)
    names: Mapping[str, tuple[str, ...]] | None = None  # all its built-in names, each with those that it stands for
    lacking: Mapping[str, str] = field(default_factory=dict)  # for each feature that we lack, a pattern of its names
    provided: Mapping[str, str] = field(default_factory=dict)  # what a host declares for a function of some name
    swizzles: tuple[str, ...] = ("xyzw", "rgba")
    infers: bool = False  # structs, globals and functions carry derivatives with no word said
    is_ordered: bool = False  # a declaration hides or overloads a name only from there on
    is_strict: bool = False  # an argument is never broadcast or narrowed to fit one of the user's functions
    has_algebra: bool = False  # `*` multiplies matrices, `==` compares wholes, and `mat2(x)` is diagonal
    truncates: bool = False  # a vector or a matrix is cut to fit a smaller one
    zeroes_uniforms: bool = False
    channels: tuple[str, ...] = ()  # textures that are black if left out, and whose kind only the host knows

    def meanings(self, name: str) -> tuple[str, ...]:
        """What the prelude and the checker call a built-in name."""
        return (name,) if self.names is None else self.names.get(name, ())

    @cached_property
    def spellings(self) -> Mapping[str, str]:
        """Its first word for each of Slang's."""
        return {meant[0]: name for name, meant in reversed(list((self.names or {}).items()))}


SLANG = Dialect("Slang")
HLSL = Dialect("HLSL", (".hlsl", ".hlsli"), infers=True, truncates=True)
GLSL = Dialect(
    "GLSL",
    (".glsl", ".frag", ".vert", ".comp", ".fs", ".fsh"),
    GlslParser,
    {"__VERSION__": "430", "__SLANGDIFF__": "1"},
    glsl.NAMES,
    glsl.LACKING,
    {"mainImage": glsl.SHADERTOY},
    ("xyzw", "rgba", "stpq"),
    infers=True,
    is_ordered=True,
    is_strict=True,
    has_algebra=True,
    zeroes_uniforms=True,
    channels=glsl.CHANNELS,
)
DIALECTS = {dialect.name.lower(): dialect for dialect in (SLANG, HLSL, GLSL)}


def named(language: str) -> Dialect:
    if not isinstance(language, str) or language not in DIALECTS:
        raise ArgumentError(f"`language` must be one of {', '.join(DIALECTS)}, but got {language!r}")
    return DIALECTS[language]


def of_file(name: str) -> Dialect:
    extension = PurePath(name).suffix.lower()
    return next((dialect for dialect in DIALECTS.values() if extension in dialect.extensions), SLANG)


def is_marked(tokens: list[Token]) -> bool:
    """Whether a file says what is differentiable, as only Slang does."""
    return any(
        token.text == "IDifferentiable" or (token.text in traits.ATTRIBUTES and before.text in ("[", ","))
        for before, token in pairwise(tokens)
    )
