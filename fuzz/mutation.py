"""Our own shaders, damaged at random. The compiler may raise `CompileError`, and must not crash or hang."""

from __future__ import annotations

import functools
import re
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random

from fuzz import programs
from fuzz.code import fixed, optional
from fuzz.model import Function
from fuzz.oracle import Fault
from fuzz.programs import Program
from slangdiff.abi.kernels import Request
from slangdiff.compilation import Compilation
from slangdiff.errors import CompileError
from slangdiff.front.sema.program import Reading, check_text
from slangdiff.ir.verifier import verify
from slangdiff.kernel.tasks import plan_task
from slangdiff.levels import Level

_ROOT = Path(__file__).parent.parent
_TOKEN = re.compile(r"\s*(?:\w[\w.]*(?<=\d)\w*|\w+|[-+*/<>=!&|:]{2}|\S)")
_COMMENT = re.compile(r"//.*")
_CPU_SECONDS = 10
_FILES = {
    "slang": ("shaders/**/*.slang", "tests/cases/**/*.slang"),
    "glsl": ("examples/*.glsl", "tests/front/**/*.glsl"),
}

_WORDS = """
    ( ) [ ] { } < > << >> , ; : :: . ? = += ++ - ! ~ & * / % # ## \\ " ' /* */ // @ $ \0 é 0 -1 1e999 0x 1.e 08
    4294967296 2147483647 1.0h 1u 'a' "text"
    void bool int uint float double half float3 float2x2 int3 vector matrix Array Optional
    Tuple struct interface enum extension typedef typealias namespace import using let var const static uniform in out
    inout no_diff this This if else for while do switch case default break continue return defer true none as is where
    operator property get set __init __subscript associatedtype sizeof each expand fwd_diff bwd_diff diffPair detach
    DifferentialPair Differential IDifferentiable IFloat StructuredBuffer<float> groupshared cbuffer public private
    [Differentiable] [mutating] [ForceUnroll] [MaxIters(0)] [ForwardDerivative(f)] <T> [] () {} .x .p .d [0] [-1]
    vec2 vec3 mat2 mat3x2 bvec2 sampler2D precision highp layout(x) varying buffer shared discard ^^ *= == .length() .st
""".split()  # noqa: SIM905

_DIRECTIVES = [
    "#define @ @ @",
    "#define @(x, ...) #x ## __VA_ARGS__ @",
    "#define @(x) x ## @ @(x)",
    "#define @",
    "#undef @",
    "#if @",
    "#if defined(@) && 1 / @",
    "#if (1 << 64) > @(",
    "#ifdef @",
    "#elif @",
    "#else",
    "#endif",
    "#include @",
    '#include "@"',
    "#line @",
    "#pragma @",
    "#error @",
    "#version @ es",
    "#pragma glslify: @ = require(@)",
]

Tokens = list[str]


@functools.cache
def _shaders(language: str) -> list[str]:
    paths = sorted(path for pattern in _FILES[language] for path in _ROOT.glob(pattern))
    return [_COMMENT.sub("", path.read_text(encoding="utf-8")) for path in paths]


def _alike(rng: Random, tokens: Tokens, k: int) -> Tokens:
    """A name for a name, or a sign for a sign: the result often parses, and so reaches the checker."""
    is_word = tokens[k][-1].isalnum()
    return [" " + rng.choice([x for x in (*tokens, *_WORDS) if x[-1].isalnum() == is_word]).strip()]


def _directive(rng: Random, tokens: Tokens, k: int) -> Tokens:
    text = re.sub("@", lambda _: rng.choice(tokens[k : k + 9]).strip(), rng.choice(_DIRECTIVES))
    return [f"\n{text}\n", tokens[k]]


def _borrowed(rng: Random, tokens: Tokens, k: int) -> Tokens:
    donor = _TOKEN.findall(rng.choice(_shaders(rng.choice(list(_FILES)))))
    start = rng.randrange(len(donor))
    return [*donor[start : start + rng.randint(1, 12)], tokens[k]]


def _other_line(rng: Random, tokens: Tokens, k: int) -> Tokens:
    line = rng.choice("".join(tokens).splitlines())
    return [f"\n{line}", tokens[k]] if "\n" in tokens[k] else _alike(rng, tokens, k)


# Each gives what takes the place of token `k`.
_MUTATIONS: list[Callable[[Random, Tokens, int], Tokens]] = [
    *[_alike] * 6,
    *[_other_line] * 2,
    _directive,
    _borrowed,
    lambda rng, tokens, k: [],
    lambda rng, tokens, k: [tokens[k]] * rng.choice([2, 2, 3, 3000]),
    lambda rng, tokens, k: tokens[k : k + rng.randint(2, 6)] * rng.choice([1, 2, 500]),
    *[lambda rng, tokens, k: [f" {rng.choice(_WORDS)}", tokens[k]]] * 2,
]


def generate(seed: int, language: str = "slang") -> Program:
    rng = Random(seed)
    is_ours = language != "slang" or rng.random() < 0.8
    tokens = _TOKEN.findall(rng.choice(_shaders(language)) if is_ours else programs.generate(seed).source)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        k = rng.randrange(len(tokens))
        tokens[k : k + 1] = rng.choice(_MUTATIONS)(rng, tokens, k)
    text = "".join(tokens[: rng.randrange(len(tokens))] if rng.random() < 0.03 else tokens)
    paragraphs = re.split(r"(?<=\n\})|(?<=\n\};)", text)
    code = fixed(*(optional(*map(optional, paragraph.splitlines(keepends=True))) for paragraph in paragraphs))
    return Program(seed, code, Function("", [], None), stops=False)


@contextmanager
def _time_limit() -> Iterator[None]:
    def expire(*_: object) -> None:
        raise Fault("the compiler hangs", f"it ran for {_CPU_SECONDS} s")

    previous = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def check(mutants: Sequence[Program], language: str = "slang") -> int:
    (mutant,) = mutants
    with _time_limit():
        try:
            _compile(mutant.source, language)
        except CompileError as refusal:
            if not refusal.diagnostics or not str(refusal):
                raise Fault("a refusal gives no reason") from None
    return 1


def _compile(source: str, language: str) -> None:
    """What the checker accepts must also lower and differentiate to valid IR, or be refused there."""
    compilation = Compilation(check_text(source, reading=Reading(language)), optimize=True, warn=lambda _: None)
    entries = [compilation.find(entry.name) for entry in compilation.program.entry_points[:1]]
    for ref in compilation.differentiable()[-2:] + entries:
        with suppress(CompileError), compilation.working():
            export = compilation.export(ref)
            paths = frozenset(port.field.path for port in export.ports)
            request = (
                Request("bwd", cotangents=paths, wrt=paths) if export.level == Level.BACKWARD else Request("primal")
            )
            verify(compilation.pipeline.finish(plan_task(export, request).function))
