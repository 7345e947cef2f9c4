"""`python -m fuzz MODE`: exits with 1 if anything fails."""

from __future__ import annotations

import argparse
import functools
import sys

from fuzz import campaign, interpreted
from fuzz.campaign import Mode
from fuzz.programs import generate

MODES = {
    "interpreter": Mode(interpreted.check),
}


def _seeds(text: str) -> range:
    first, colon, end = text.partition(":")
    return range(int(first), int(end or sys.maxsize) if colon else int(first) + 1)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description="Tests the compiler on random programs.")
    parser.add_argument("mode", choices=[*MODES, "show"])
    parser.add_argument("--seeds", type=_seeds, default="0:1000", help="N, FIRST:END or FIRST: (default: 0:1000)")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no new seed after this long")
    parser.add_argument("--shrink", type=float, default=60, metavar="SECONDS", help="for each failure (default: 60)")
    options = parser.parse_args()
    say = functools.partial(print, flush=True)
    if options.mode == "show":
        say(generate(options.seeds[0]).source)
        return 0
    tally = campaign.run(MODES[options.mode], options.seeds, options.seconds, options.shrink, say)
    say(f"{options.mode}: {tally}")
    return bool(tally.failures)


if __name__ == "__main__":
    sys.exit(main())
