"""Lays a module out through the templates, adding the support functions that it turns out to use."""

from __future__ import annotations

import functools
import itertools
import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import jinja2

from slangdiff.abi.kernels import Kernel
from slangdiff.emit.module import ModuleEmitter
from slangdiff.emit.statements import Definition
from slangdiff.emit.targets import SUFFIXES, Target
from slangdiff.errors import ArgumentError
from slangdiff.ir.types import F64, Scalar

_PACKAGE = Path(__file__).parent.parent
_OURS = next(filter(Path.is_dir, [_PACKAGE / "templates", _PACKAGE.parent / "templates"]))  # a wheel, or a checkout
_SCALARS = {suffix: scalar for scalar, suffix in SUFFIXES.items()}
_SUPPORT = re.compile(rf"\bsd_(\w+)_({'|'.join(_SCALARS)})(\d*)(?=\()")
_COMMENT = re.compile(r"//.*")


@dataclass(frozen=True)
class SupportType:
    """What a support macro is told of the type that it is to define its function for."""

    target: Target
    scalar: Scalar
    lanes: int

    def __str__(self) -> str:
        return self.like(self.target.scalars[self.scalar])

    def like(self, scalar: str) -> str:
        """Another scalar type with as many lanes."""
        return f"{scalar}{self.lanes if self.lanes > 1 else ''}"

    def integer(self, bits: int, is_signed: bool = False) -> str:
        """An integer type with as many lanes."""
        types = (x for x in Scalar if x.is_integer and (x.bits, x.is_signed) == (bits, is_signed))
        return self.like(self.target.scalars[next(types)])

    @property
    def suffix(self) -> str:
        return self.like(SUFFIXES[self.scalar])


@dataclass(frozen=True)
class Rendered:
    definition: Definition
    text: str

    def __str__(self) -> str:
        return self.text


def emit_kernel(kernel: Kernel, target: Target) -> ModuleEmitter:
    module = ModuleEmitter(target)
    module.namer.claim(kernel.name)
    module.plan([kernel])
    module.add_kernel(kernel, kernel.name)
    return module


def render_kernel(kernel: Kernel, target: Target) -> str:
    return render(emit_kernel(kernel, target), kernel.group_size if kernel.schedule == "lanes" else 1)


def render(module: ModuleEmitter, lanes: int, heading: str = "", templates: str | PathLike[str] | None = None) -> str:
    """A file in `templates` takes the place of ours at the same relative path."""
    if templates is not None and not Path(templates).is_dir():
        raise ArgumentError(f"the templates folder {templates} does not exist")
    module.use_lanes(lanes)
    target, folder = module.target, _OURS / module.target.templates
    own = _own_environment(folder)
    environment = own if templates is None else _new_environment(folder, [Path(templates)])
    for_floats = target.in_lanes.library if target.in_lanes and lanes > 1 else None

    def template(name: str, among: jinja2.Environment = environment) -> jinja2.Template:
        return among.get_template(f"{folder.name}/{name}.{target.extension}.j2")

    def define(name: str, suffix: str, width: int) -> str:
        libraries = (for_floats, *target.libraries) if for_floats and suffix == "f" else target.libraries
        for among, library in itertools.product((environment, own), libraries):
            if macro := getattr(template(library, among).module, name, None):  # a user's copy lacks those added since
                type = SupportType(target, _SCALARS[suffix], width)
                return str(macro(width if library == for_floats else type)).strip()
        raise jinja2.TemplateError(f"no macro defines the support function `{name}`")

    def once(name: str, definition: str) -> str:
        """Another file in the same shader may define it too."""
        macro, text = f"SD_HAS_{name}", definition.strip()
        is_guarded = target.is_pasted and target.has_preprocessor
        return f"#ifndef {macro}\n#define {macro}\n{text}\n#endif" if is_guarded else text

    support: dict[tuple[str, str, str], str] = {}
    seen: set[tuple[str, str, str]] = set()

    def require(text: str) -> None:
        for name, suffix, width in _SUPPORT.findall(_COMMENT.sub("", text)):
            if (name, suffix, width) not in seen:
                seen.add((name, suffix, width))
                require(definition := define(name, suffix, int(width or 1)))
                support[name, suffix, width] = definition

    try:
        layout = template("function")
        functions = [Rendered(x, layout.render(function=x, target=target).strip()) for x in module.definitions]
        require("\n".join(map(str, functions)))
        return template("module").render(
            heading=heading,
            target=target,
            bindings=module.bindings,
            uses_doubles=F64 in module.scalars,
            macro_like=sorted(module.namer.macro_like),
            structs=module.structs,
            tables=module.tables,
            textures=module.textures,
            support=[once(f"sd_{name}_{suffix}{width}", text) for (name, suffix, width), text in support.items()],
            once=once,
            functions=functions,
        )
    except jinja2.TemplateError as error:
        if templates is None:
            raise
        place = f"{error.filename}:{error.lineno}: " if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise ArgumentError(f"a template in {templates} is at fault: {place}{error.message}") from None


def overriding_files(folder: str) -> list[str]:
    names = jinja2.FileSystemLoader(_OURS).list_templates()
    places = (Path(folder, place) for name in names for place in (name, Path(name).name))
    return [str(place) for place in places if place.is_file()]


@functools.cache
def _own_environment(folder: Path) -> jinja2.Environment:
    return _new_environment(folder, [])


def _new_environment(folder: Path, overrides: list[Path]) -> jinja2.Environment:
    """`folder` is the target's. A template there takes the place of a common one of the same name."""
    try:
        cache = jinja2.FileSystemBytecodeCache(pattern="slangdiff-%s.cache")  # compiling takes longer than rendering
    except (OSError, RuntimeError):
        cache = None
    given, own, ours = map(jinja2.FileSystemLoader, (overrides, [folder], [_OURS]))
    flat = jinja2.PrefixLoader({folder.name: jinja2.ChoiceLoader([given, own])})  # a copy of that folder serves too
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader([given, flat, own, ours]),
        bytecode_cache=cache,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
    )
