"""The colour of a pixel, as one function of its place, whichever way a shader is written."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from slangdiff.abi import signature as outside
from slangdiff.compilation import Compilation
from slangdiff.edges.mean import has_edges
from slangdiff.errors import Error
from slangdiff.fitting.pictures import Floats
from slangdiff.front.sema.model.symbols import Formal, FunctionRef, Signature
from slangdiff.front.sema.model.types import FLOAT, VOID, Type, VectorType
from slangdiff.front.syntax import traits
from slangdiff.runtime.module import Library
from slangdiff.runtime.values import listing

NAME = "slangdiff_pixel"
_USUAL_NAMES = ("mainImage", "main")
_RESOLUTIONS = ("iResolution", "u_resolution", "uResolution", "resolution")
_PIXELS_AT_ONCE = 1 << 20
_PLACE = VectorType(FLOAT, 2)
_COLOURS: dict[Type, str] = {FLOAT: "", VectorType(FLOAT, 3): "", VectorType(FLOAT, 4): ".rgb"}


def choose(compilation: Compilation, name: str | None) -> FunctionRef:
    """The function that draws: the one named, or else the usual one, or else the only one that could."""
    program = compilation.program
    if name is not None:
        refs = [compilation.find(name)]
    else:
        refs = [FunctionRef(function) for function in program.functions if not function.generics]
    fitting = [ref for ref in refs if _draws(program.signature(ref), ref.function.name)]
    fitting = next(filter(None, ([x for x in fitting if x.function.name == usual] for usual in _USUAL_NAMES)), fitting)
    if len(fitting) == 1:
        return fitting[0]
    file = program.sources[0].name
    if fitting:
        raise Error(f"name the function that draws with -f: {file} has {listing(map(str, fitting))}")
    what = f"`{name}` is not" if name else f"{file} has no"
    raise Error(f"{what} `mainImage`, a fragment shader's `main`, or a function from a pixel's place to a colour")


def _draws(signature: Signature, name: str) -> bool:
    formals = [x for x in (*signature.parameters, signature.result) if x.type is not VOID]
    inputs, outputs = [x for x in formals if x.direction == "in"], [x for x in formals if x.direction != "in"]
    if not formals:
        return name == "main"
    are_places = all(x.type == _PLACE or _is_position(x) for x in inputs)
    is_one_place = len(inputs) == 1 or (bool(inputs) and all(x.semantic for x in inputs))
    return are_places and is_one_place and len(outputs) == 1 and outputs[0].type in _COLOURS


def _is_position(formal: Formal) -> bool:
    return formal.type == VectorType(FLOAT, 4) and formal.semantic == "SV_POSITION"


def source(compilation: Compilation, ref: FunctionRef, size: tuple[int, int], given: Collection[str]) -> str:
    """Declarations to add to the shader, of which the function `NAME` takes a pixel's centre and gives its colour."""
    program, signature = compilation.program, compilation.program.signature(ref)
    two, three, four = (program.dialect.spellings.get(f"float{n}", f"float{n}") for n in (2, 3, 4))
    at, colour = f"{NAME}_at", f"{NAME}_colour"
    position, fraction = f"{four}({at}, 0.5, 1.0)", f"{at} / {two}{size}"
    head, steps = [], []
    if program.dialect.names is not None:
        head = [f"{four} gl_FragCoord, gl_FragColor;"]
        inputs = [x for x in program.globals if x.has("varying") and x.name not in given]
        steps = [f"{x.name} = {fraction};" for x in inputs if program.variable_type(x) == _PLACE]
        steps += [f"gl_FragCoord = {position};"]
    elif level := program.level(ref):
        head = [f"[{traits.MARKS[level]}]"] * (not program.is_inferred(ref.function))

    def argument(formal: Formal) -> str:
        if formal.direction != "in":
            return colour
        return position if _is_position(formal) else fraction if formal.semantic.startswith("TEXCOORD") else at

    value, type_ = f"{ref}({', '.join(map(argument, signature.parameters))})", signature.result.type
    if type_ is VOID:
        written = [x.type for x in signature.parameters if x.direction != "in"]
        steps += [f"{program.spell(each)} {colour};" for each in written] + [f"{value};"]
        value, type_ = (colour, written[0]) if written else _fragment_output(compilation)
    return "\n".join([*head, f"{three} {NAME}({two} {at}) {{", *steps, f"return {three}({value}{_COLOURS[type_]}); }}"])


def _fragment_output(compilation: Compilation) -> tuple[str, Type]:
    program = compilation.program
    if program.dialect.names is None:
        raise Error("`main` gives no colour: name a function from a pixel's place to a colour with -f")
    outputs = [(x.name, program.variable_type(x)) for x in program.globals if x.has("out")]
    return next((each for each in outputs if each[1] in _COLOURS), ("gl_FragColor", VectorType(FLOAT, 4)))


class Canvas:
    """A shader that has been given the declarations of `source`, with values for its uniforms."""

    def __init__(self, library: Library, size: tuple[int, int], given: Mapping[str, Any]) -> None:
        self.size = size
        self.has_edges = False  # which `slopes` follows
        self.function = library.find(NAME)
        export = library.compilation.export(library.compilation.find(NAME))
        self.uniforms = {".".join(each.path): each for each in export.globals}  # those that the picture may read
        self.given: dict[str, Any] = {
            name: [*size, 1, 1][: each.type.length]
            for name, each in self.uniforms.items()
            if name in _RESOLUTIONS and isinstance(each.type, outside.VectorType)
        }
        if "iChannelResolution" in self.uniforms:
            shapes = (np.shape(given.get(name, ())) for name in library.compilation.program.dialect.channels)
            self.given["iChannelResolution"] = [(*x[1::-1], 1) if len(x) == 3 else (0, 0, 0) for x in shapes]
        self.given |= given

    def centres(self, indices: Any) -> Floats:
        """Of pixels that are counted in rows from the top. The shader's `y` goes upward."""
        rows, columns = np.divmod(indices, self.size[0])
        return np.stack([columns + 0.5, self.size[1] - rows - 0.5], axis=-1).astype(np.float32)

    def colours(self, centres: Floats, values: Mapping[str, Any]) -> Floats:
        found: Floats = self.function(centres, **{**self.given, **values})
        return found

    def follow_edges(self, compilation: Compilation) -> None:
        """Makes `slopes` those of a mean. Its box is wide enough for the pixels on both sides of an edge to see it."""
        export, place = compilation.export(compilation.find(NAME)), f"{NAME}_at"
        with compilation.working():
            self.has_edges = has_edges(export, place, compilation.pipeline.prepare)
        if self.has_edges:
            self.function = self.function.averaged(place, size=2, samples=1)

    def slopes(self, centres: Floats, values: Mapping[str, Any]) -> Floats:
        """For each pixel and channel, the derivative by each number of `values` in turn.

        Every tangent is given each time, so that one kernel serves them all.
        """
        arguments = {f"{NAME}_at": centres, **self.given, **values}
        tangents = {name: np.zeros(np.shape(value), np.float32) for name, value in values.items()}
        columns = []
        for tangent in tangents.values():
            for index in np.ndindex(tangent.shape):
                tangent[index] = 1
                columns.append(self.function.jvp(arguments, tangents)[1])
                tangent[index] = 0
        return np.stack(columns, axis=-1)

    def draw(self, values: Mapping[str, Any]) -> Floats:
        width, height = self.size
        parts = np.array_split(np.arange(width * height), 1 + width * height // _PIXELS_AT_ONCE)
        return np.concatenate([self.colours(self.centres(part), values) for part in parts]).reshape(height, width, 3)
