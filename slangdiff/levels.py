"""The modes of differentiation, and how far a function can be differentiated."""

from enum import IntEnum
from typing import Literal

Mode = Literal["fwd", "bwd"]
MODES: dict[Mode, str] = {"fwd": "forward", "bwd": "backward"}  # each with its word in messages
VARIANTS = ("primal", *MODES)  # of a function; one of level n has the first n + 1
GRAD = "grad"  # the value with the gradient, which is translated only on request
TRANSLATED = (*VARIANTS, GRAD)


class Level(IntEnum):
    NONE = 0
    FORWARD = 1
    BACKWARD = 2

    @property
    def shortfall(self) -> str:
        """What a function of this level is, in a message that wants more of it."""
        return "only forward-differentiable" if self else "not differentiable"
