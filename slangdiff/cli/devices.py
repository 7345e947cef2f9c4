"""`slangdiff devices`: what `--device`, `device=` and SLANGDIFF_DEVICE can name. Each target counts its own."""

from __future__ import annotations

import sys
from argparse import Namespace

from slangdiff.backends import BACKENDS
from slangdiff.errors import DeviceError


def main(_: Namespace) -> int:
    """Fails only if no target has a device."""
    problems = []
    for row in BACKENDS.values():
        try:
            for index, offer in enumerate(row.part("device").offers()):
                print(f"{index}: {offer.name}, {offer.details}")
        except DeviceError as error:
            problems.append(str(error))
    if len(problems) == len(BACKENDS):
        raise DeviceError("\n".join(problems))
    for problem in problems:
        print(f"note: {problem}", file=sys.stderr)
    return 0
