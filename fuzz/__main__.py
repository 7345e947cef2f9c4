"""`python -m fuzz MODE...`: exits with 1 if anything fails."""

from __future__ import annotations

import argparse
import functools
import gc
import math
import os
import sys

from fuzz import campaign
from fuzz.modes import MODES
from fuzz.oracle import Unavailable
from fuzz.planted import PLANTS

_NO_CACHES = {"SLANGDIFF_CACHE": "off", "POCL_KERNEL_CACHE": "0", "PYOPENCL_NO_CACHE": "1"}  # no kernel is built twice
_MOST_FAILURES = 20

_say = functools.partial(print, flush=True)


def _seeds(text: str) -> range:
    first, colon, end = text.partition(":")
    return range(int(first), int(end or sys.maxsize) if colon else int(first) + 1)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description="Tests the compiler on random programs.")
    parser.add_argument("modes", nargs="+", choices=[*MODES, "planted"])
    parser.add_argument("--seeds", type=_seeds, default="0:1000", help="N, FIRST:END or FIRST: (default: 0:1000)")
    parser.add_argument("--seconds", type=float, default=math.inf, help="for each mode (default: no limit)")
    parser.add_argument("--shrink", type=float, default=60, metavar="SECONDS", help="for each failure (default: 60)")
    parser.add_argument("--show", action="store_true", help="print the first seed's program, and check nothing")
    return parser.parse_args()


def _passes(name: str, options: argparse.Namespace) -> bool:
    if options.show:
        _say(MODES[name].generate(options.seeds[0]).source)
        return True
    try:
        tally = campaign.run(MODES[name], options.seeds, options.seconds, options.shrink, _say, _MOST_FAILURES)
    except Unavailable as reason:
        _say(f"{name}: skipped, because {reason}")
        return True
    _say(f"{name}: {tally}")
    return not tally.failures


def _finds_plants(options: argparse.Namespace) -> bool:
    missed = []
    for plant in PLANTS:
        with plant.patch():
            tally = campaign.run(MODES[plant.mode], options.seeds, options.seconds, options.shrink, most_failures=1)
        _say(f"{plant.name}: {'found' if tally.failures else 'MISSED'}", *tally.failures, sep="\n")
        missed += [] if tally.failures else [plant]
    return not missed


def main() -> int:
    options = _options()
    gc.set_threshold(200_000)  # collections take much of the time, and free little
    for name, value in _NO_CACHES.items():
        os.environ.setdefault(name, value)
    verdicts = [_finds_plants(options) if name == "planted" else _passes(name, options) for name in options.modes]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
