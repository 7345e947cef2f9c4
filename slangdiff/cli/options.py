"""The command line of every subcommand."""

from __future__ import annotations

import argparse
import math
import os
import re
from collections.abc import Sequence

from slangdiff.backends import BACKENDS, DEFAULT, offering
from slangdiff.levels import TRANSLATED, VARIANTS

LANGUAGES = ("slang", "hlsl", "glsl")
STAGES = ("lowered", "optimised", "differentiated", "final")
_SIZE = re.compile(r"([1-9]\d{0,9})[xX,]([1-9]\d{0,9})")
_NEGATIVE = re.compile(r"-(\.?\d|inf\b)")

Parser = argparse.ArgumentParser


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise argparse.ArgumentTypeError(f"expected names between commas, but got {text!r}")
    return names


def _modes(text: str) -> list[str]:
    modes = _names(text)
    for mode in modes:
        if mode not in TRANSLATED:
            raise argparse.ArgumentTypeError(f"unknown mode {mode!r} (choose from {', '.join(TRANSLATED)})")
    return modes


def _stage(text: str) -> str:
    return "optimised" if text == "optimized" else text


def _define(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name.partition("(")[0].isidentifier():
        raise argparse.ArgumentTypeError(f"expected NAME or NAME=VALUE, but got {text!r}")
    return name, value if equals else "1"


def _count(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, but got {text!r}")
    return int(text)


def _threads(text: str) -> list[int]:
    if text.count(",") > 2:
        raise argparse.ArgumentTypeError(f"expected at most three counts, but got {text!r}")
    return [_count(count) for count in text.split(",")]


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, bounds = text.partition("=")
    try:
        low, high = map(float, bounds.replace(",", ":").split(":"))
    except ValueError:
        low = high = math.nan
    if not -math.inf < low <= high < math.inf:
        raise argparse.ArgumentTypeError(f"expected NAME=LOW:HIGH, but got {text!r}")
    return name, (low, high)


def _size(text: str) -> tuple[int, int]:
    if not (found := _SIZE.fullmatch(text.strip())):
        raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, such as 640x360, but got {text!r}")
    return int(found[1]), int(found[2])


def _sizes(text: str) -> list[float]:
    try:
        return [float(size) for size in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers between commas, but got {text!r}") from None


def _source(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "-I",
        dest="include_dirs",
        action="append",
        default=[],
        metavar="DIR",
        help="search DIR for includes and imports",
    )
    add("-D", dest="defines", action="append", default=[], type=_define, metavar="NAME=VALUE", help="define a macro")
    add("-x", dest="language", choices=LANGUAGES, help="the language of the source (default: by its extension)")
    add(
        "--vary",
        type=_names,
        action="extend",
        default=[],
        metavar="A,B",
        help="global constants or macros to vary",
    )


def _compiled(parser: Parser, with_wrt: bool = True) -> None:
    add = parser.add_argument
    add("file", metavar="FILE")
    _source(parser)
    add(
        "-t", "--target", choices=list(BACKENDS), default=DEFAULT, help=f"the language to generate (default: {DEFAULT})"
    )
    add("-O0", dest="optimize", action="store_false", help="turn optimisation off")
    if with_wrt:
        add("--wrt", type=_names, action="extend", metavar="A,B", help="the parameters to differentiate (default: all)")


def _executed(parser: Parser) -> None:
    _compiled(parser)
    add = parser.add_argument
    add(
        "values",
        nargs="*",
        metavar="[NAME=]VALUE",
        help="an argument: a literal such as 0.5 or [1,2,3], or a .npy file",
    )
    _device(parser)


def _device(parser: Parser) -> None:
    add = parser.add_argument
    add("--device", help="an index or part of a name from `slangdiff devices`")
    add("--schedule", choices=("auto", "items", "lanes"), default="auto", help="how work is laid out (default: auto)")


def _translate(parser: Parser) -> None:
    _compiled(parser)
    add = parser.add_argument
    add("-f", "--function", action="append", default=[], metavar="FUNC", help="(default: every differentiable one)")
    add("-e", "--entry", action="append", default=[], help="a compute entry point")
    add("--mode", type=_modes, action="extend", metavar=",".join(TRANSLATED), help="(default: all but grad)")
    add("--averaged", metavar="P", help="translate the mean over a box around this parameter, to follow its edges")
    add("--size", type=_sizes, metavar="S[,S,S]", help="the size of that box, or its size along each axis")
    add("--samples", type=_count, metavar="N", help="along each axis of that box (default: 2)")
    rows = [row for row in BACKENDS.values() if row.profiles]
    kinds = [f"the kind of {row.language} (default: {row.profiles[0]})" for row in rows]
    kinds += [f"{profile} implies --functions-only" for row in rows for profile in row.kernelless]
    add("--profile", choices=[profile for row in rows for profile in row.profiles], help="; ".join(kinds))
    add("--functions-only", action="store_true", help="leave out the kernels, to include the code in your own")
    add("-o", "--output", metavar="OUT", help="write the code to OUT (default: standard output)")
    add("--reflect", metavar="OUT.json", help="describe the functions and the kernels' bindings")
    add("--templates", metavar="DIR", help="templates that override the built-in ones")
    add("--schedule", choices=("items", "lanes"), default="items", help="how kernels lay out work (default: items)")
    stages = (*STAGES, "all")
    add("--dump-ir", type=_stage, choices=stages, metavar="STAGE", help=f"print the IR: {', '.join(stages)}")
    add("--explain", action="store_true", help="say what backward derivatives save and recompute")


def _check(parser: Parser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    _source(parser)


def _run(parser: Parser) -> None:
    _executed(parser)
    add = parser.add_argument
    chosen = parser.add_mutually_exclusive_group()
    chosen.add_argument("-f", "--function", metavar="FUNC", help="the function to call (default: the only one)")
    chosen.add_argument("-e", "--entry", help="the compute entry point to dispatch")
    add("--threads", type=_threads, metavar="X,Y,Z", help="how many threads to dispatch in all (default: one group)")
    add(
        "--mode",
        choices=VARIANTS,
        help="(default: fwd with --tangent, bwd with --cotangent or --wrt, otherwise primal)",
    )
    add("--tangent", action="append", default=[], metavar="NAME=VALUE", help="the tangent of an argument")
    add("--cotangent", action="append", default=[], metavar="VALUE", help="that of each result in turn (default: 1)")
    add("-o", "--output", metavar="OUT", help="save the results in a .npz file, or a single one in a .npy file")


def _gradcheck(parser: Parser) -> None:
    _executed(parser)
    add = parser.add_argument
    add("-f", "--function", action="append", default=[], metavar="FUNC", help="(default: every differentiable one)")
    add("--range", dest="ranges", action="append", default=[], type=_range, metavar="NAME=LOW:HIGH", help="sample here")
    add("--samples", type=_count, default=16, metavar="N", help="how many inputs to try (default: 16)")
    add("--seed", type=_count, default=0, metavar="N", help="(default: 0)")
    add("--json", action="store_true", help="print the report as JSON")


def _drawn(parser: Parser) -> None:
    _compiled(parser, with_wrt=False)
    _device(parser)
    add = parser.add_argument
    add("-f", "--function", metavar="FUNC", help="the function that draws (default: mainImage, main, or the only one)")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="the value of a uniform or a constant")


def _render(parser: Parser) -> None:
    _drawn(parser)
    add = parser.add_argument
    add("--size", type=_size, default=(640, 360), metavar="WxH", help="(default: 640x360)")
    add("-o", "--output", required=True, metavar="OUT.png", help="the picture to write")


def _fit(parser: Parser) -> None:
    _drawn(parser)
    add = parser.add_argument
    add("picture_to_match", metavar="TARGET.png")
    add("--vary-literals", action="store_true", help="fit every float that is written in the file")
    add("--no-edges", dest="edges", action="store_false", help="use ordinary derivatives, which miss hard edges")
    add("--steps", type=_count, metavar="N", help="take this many steps (default: until nothing more is gained)")
    add("-o", "--output", default="-", metavar="FITTED", help="write the source here (default: standard output)")
    add("--picture", metavar="OUT.png", help="draw the fitted shader")


_COMMANDS = {
    "translate": (_translate, "write functions, their derivatives and kernels as source code"),
    "check": (_check, "report the errors and warnings in files"),
    "run": (_run, "call a function or a derivative, or dispatch an entry point"),
    "gradcheck": (_gradcheck, "compare derivatives with finite differences"),
    "render": (_render, "draw a shader to a picture"),
    "fit": (_fit, "fit the constants of a shader to a picture"),
    "devices": (lambda _: None, "list the devices, the best first"),
}


def _translation_conflict(options: argparse.Namespace) -> str:
    row = BACKENDS[options.target]
    if options.profile and options.profile not in row.profiles:
        return f"--profile goes with -t {' or '.join(offering(options.profile))} only"
    if os.path.realpath(options.output or "-") == (options.reflect and os.path.realpath(options.reflect)):
        return "the code and the reflection would go to the same place: give -o and --reflect different files"
    if not options.averaged and (options.size or options.samples is not None):
        return "--size and --samples describe the box of --averaged, which is missing"
    if options.averaged and (options.entry or not options.function or not options.size):
        return "--averaged needs a --size, and a function that -f names, and takes no -e"
    options.functions_only |= options.profile in row.kernelless
    if options.functions_only and (options.entry or options.schedule == "lanes"):
        profiles = " or ".join(profile for each in BACKENDS.values() for profile in each.kernelless)
        return f"-e and --schedule lanes are about kernels, which --functions-only and --profile {profiles} leave out"
    return ""


def _conflict(options: argparse.Namespace) -> str:
    """Settles the mode of `run`, and returns what is wrong with the options taken together, if anything."""
    if options.command == "gradcheck" and not options.samples:
        return "--samples must be at least 1"
    if "schedule" in options and options.schedule not in ("auto", *BACKENDS[options.target].schedules):
        return f"--schedule {options.schedule} goes with -t {' or '.join(offering(options.schedule))} only"
    if options.command == "translate":
        return _translation_conflict(options)
    if options.command == "fit" and options.vary and options.vary_literals:
        return "--vary and --vary-literals do not go together"
    if (
        options.command == "fit"
        and options.picture
        and os.path.realpath(options.picture) == os.path.realpath(options.output)
    ):
        return "the source and the picture would go to the same place: give -o and --picture different files"
    if options.command != "run":
        return ""
    implied = {"fwd"} if options.tangent else set()
    implied |= {"bwd"} if options.cotangent or options.wrt else set()
    modes = implied | ({options.mode} if options.mode else set())
    if len(modes) > 1:
        return "--tangent goes with --mode fwd only, and --cotangent and --wrt with --mode bwd only"
    options.mode = modes.pop() if modes else "primal"
    if options.mode == "fwd" and not options.tangent:
        return "--mode fwd needs a --tangent"
    if options.mode != "primal" and (options.entry or options.threads):
        return "an entry point has no derivative: name a function with -f"
    return ""


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Exits, as argparse does, after help or a mistake."""
    parser = Parser(prog="slangdiff", description="Differentiate Slang, HLSL and GLSL shaders.", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (declare, summary) in _COMMANDS.items():
        declare(
            commands.add_parser(
                name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
            )
        )
    if not argv or argv[0] not in _COMMANDS:
        return parser.parse_args(argv)
    # Only a parser without subcommands lets values follow options.
    command = commands.choices[argv[0]]
    words = [f" {word}" if _NEGATIVE.match(word) else word for word in argv[1:]]  # or -1,2,3 would be an option
    options = command.parse_intermixed_args(words, argparse.Namespace(command=argv[0]))
    if problem := _conflict(options):
        command.error(problem)
    return options
