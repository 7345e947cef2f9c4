"""Reading a program's files, and following `import` and `__include` from one to the next."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from slangdiff.diagnostics import Diagnostic, Source, Span, refusal
from slangdiff.errors import CompileError
from slangdiff.front.sema.loading.declare import declare
from slangdiff.front.sema.model.scopes import Module
from slangdiff.front.sema.model.world import World
from slangdiff.front.syntax import ast, source
from slangdiff.front.syntax.parser import parse
from slangdiff.front.syntax.preprocessor import Preprocessor

_FIRST_VERSION_WITH_VISIBILITY = 2025
_IN_PRELUDE = ("slangpy",)
_VISIBILITY = ("public", "private", "internal")


class Loader:
    """Declares everything in a file and in those it names. A fault in any file's syntax ends the compilation."""

    def __init__(self, world: World, include_dirs: Sequence[Path], defines: Mapping[str, str]) -> None:
        self.sources: list[Source] = []
        self._world = world
        self._include_dirs = include_dirs
        self._defines = defines
        self._modules: dict[Path, Module] = {}  # by each of its files
        self._waiting: deque[tuple[Source, Module, ast.Import | None]] = deque()

    def load(self, main: Source) -> None:
        self._add(main, self._new_module(main), None)
        declarations: list[tuple[ast.Declaration, Module]] = []
        while self._waiting:
            file, module, named_by = self._waiting.popleft()
            declarations += [(declaration, module) for declaration in self._read(file, module, named_by)]
        self._world.raise_errors()
        for module in self._world.modules:
            _add_reexports(module)
        for declaration, module in declarations:
            declare(declaration, module.scope, None)

    def _new_module(self, file: Source) -> Module:
        self._world.modules.append(Module(self._world, Path(file.name).stem))
        return self._world.modules[-1]

    def _add(self, file: Source, module: Module, named_by: ast.Import | None) -> None:
        self._modules[Path(file.name).resolve()] = module
        self._waiting.append((file, module, named_by))
        self.sources.append(file)

    def _read(self, file: Source, module: Module, named_by: ast.Import | None) -> list[ast.Declaration]:
        found: list[Diagnostic] = []
        declarations: list[ast.Declaration] = []
        try:
            preprocessor = Preprocessor(self._include_dirs, self._defines, found)
            declarations = parse(preprocessor.run(file), Span(file, 1, 1))
            self.sources += preprocessor.included
            module.language_version = max(module.language_version, preprocessor.language_version)
            module.is_legacy &= module.language_version < _FIRST_VERSION_WITH_VISIBILITY
        except CompileError as failure:
            found += failure.diagnostics
        for declaration in _with_members(declarations):
            module.is_legacy &= not declaration.modifiers.has(*_VISIBILITY)
            if isinstance(declaration, ast.Import):
                try:
                    self._follow(declaration, module, named_by)
                except CompileError as failure:
                    found += failure.diagnostics
        for diagnostic in found:
            self._world.report(diagnostic)
        return declarations

    def _follow(self, statement: ast.Import, module: Module, named_by: ast.Import | None) -> None:
        module.is_legacy &= statement.kind == "import"
        if statement.kind == "implementing" and named_by and named_by.kind == "import":
            message = f"`{named_by.name}` is only a part of module `{statement.name}`"
            raise refusal(message, named_by.span, fix=f"import `{statement.name}`")
        if statement.kind in ("module", "implementing") or statement.name.removesuffix(".slang") in _IN_PRELUDE:
            return
        path = self._find(statement)
        if (target := self._modules.get(path.resolve())) is None:
            file = source.read(path, statement.span)
            target = self._new_module(file) if statement.kind == "import" else module
            self._add(file, target, statement)
        if target is not module and target not in module.imports:
            module.imports.append(target)
        if statement.modifiers.has("__exported"):
            module.exports.append(target)

    def _find(self, statement: ast.Import) -> Path:
        name = statement.name.removesuffix(".slang")
        names = list(dict.fromkeys([f"{name.replace('_', '-')}.slang", f"{name}.slang"]))
        path = source.find(names, statement.span.source, self._include_dirs)
        if path is None and name.startswith("slang/"):
            raise refusal(f"Slang's module `{name.replace('/', '.')}` is not supported", statement.span)
        if path is None:
            cause = f"there is no {' or '.join(names)} beside this file or in the include directories"
            raise refusal(f"cannot find module `{name}`", statement.span, cause)
        return path


def _with_members(declarations: list[ast.Declaration]) -> Iterator[ast.Declaration]:
    for declaration in declarations:
        yield declaration
        if isinstance(declaration, ast.Aggregate):
            yield from _with_members(declaration.members)


def _add_reexports(module: Module) -> None:
    for imported in module.imports:  # which grows as we go
        module.imports += [other for other in imported.exports if other is not module and other not in module.imports]
