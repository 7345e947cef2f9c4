"""Reading a program's files, and following `import` and `__include` from one to the next."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from slangdiff.diagnostics import Diagnostic, Source, Span, refusal
from slangdiff.errors import CompileError
from slangdiff.front import dialects
from slangdiff.front.sema.loading.declare import declare
from slangdiff.front.sema.model.scopes import Module
from slangdiff.front.sema.model.world import World
from slangdiff.front.syntax import ast, source, varying
from slangdiff.front.syntax.lexer import Token, tokenize
from slangdiff.front.syntax.parser import parse
from slangdiff.front.syntax.preprocessor import Preprocessor

_FIRST_VERSION_WITH_VISIBILITY = 2025
_IN_PRELUDE = ("slangpy",)
_VISIBILITY = ("public", "private", "internal")


@dataclass(frozen=True)
class Reading:
    """How the main file is read, beyond its macros and its folders."""

    language: str | None = None  # by default, what the name of the file says
    vary: tuple[str, ...] = ()
    vary_literals: bool = False
    addition: str = ""  # declarations to add, in the file's language, where it has none of that name


class Loader:
    """Declares everything in a file and in those it names. A fault in any file's syntax ends the compilation."""

    def __init__(
        self, world: World, include_dirs: Sequence[Path], defines: Mapping[str, str], reading: Reading
    ) -> None:
        self.sources: list[Source] = []
        self.macros: dict[str, list[Token]] = {}  # the body of each that has no parameters
        self.literals: list[ast.Variable] = []  # those that are varied
        self._world = world
        self._reading = reading
        self._include_dirs = include_dirs
        self._defines = defines
        self._modules: dict[Path, Module] = {}  # by each of its files
        self._waiting: deque[tuple[Source, Module, ast.Import | None]] = deque()

    def load(self, main: Source) -> None:
        language = self._reading.language
        module = self._new_module(main)
        module.dialect = dialects.of_file(main.name) if language is None else dialects.named(language)
        self._add(main, module, None)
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
            preprocessor, tokens = self._preprocess(file, module, found)
            declarations = self._parse(file, module.dialect, preprocessor, tokens)
            self._world.library.has_cooperative_vectors |= any("oopVec" in token.text for token in tokens)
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

    def _preprocess(self, file: Source, module: Module, found: list[Diagnostic]) -> tuple[Preprocessor, list[Token]]:
        """A file that is marked as only Slang is, is Slang whatever its name."""
        preprocessor = Preprocessor(self._include_dirs, self._defines, found, module.dialect.macros, self._reading.vary)
        tokens = preprocessor.run(file)
        is_guess = file is self.sources[0] and self._reading.language is None and module.dialect is not dialects.SLANG
        if not (is_guess and dialects.is_marked(tokens)):
            return preprocessor, tokens
        module.dialect, file.renumbered, found[:] = dialects.SLANG, (), []
        return self._preprocess(file, module, found)

    def _parse(
        self, file: Source, dialect: dialects.Dialect, preprocessor: Preprocessor, tokens: list[Token]
    ) -> list[ast.Declaration]:
        """The declarations of a file, and those that it is given without asking."""
        is_main, added = file is self.sources[0], list[ast.Declaration]()
        if is_main and self._reading.vary_literals:
            tokens, self.literals = varying.name_literals(tokens, file)
            added += self.literals
        for name, body in preprocessor.values.values():
            self.macros.setdefault(name.text, body)
            if name.text in self._reading.vary:
                added.append(varying.macro_declaration(name, preprocessor.expand(body), dialect.grammar))
        declarations = parse(tokens, Span(file, 1, 1), dialect.grammar) + added
        names = {each.name for each in declarations}
        texts = [text for name, text in dialect.provided.items() if name in names]
        if text := "".join([*texts, self._reading.addition * is_main]):
            extra = Source("<provided>", text.splitlines(), is_provided=True)
            provided = parse(tokenize(extra), Span(extra, 1, 1), dialect.grammar)
            declarations += [each for each in provided if each.name not in names]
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
