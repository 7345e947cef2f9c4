"""How far a function can be differentiated. The checker works it out, and every later stage asks."""

from enum import IntEnum


class Level(IntEnum):
    NONE = 0
    FORWARD = 1
    BACKWARD = 2

    @property
    def shortfall(self) -> str:
        """What a function of this level is, in a message that wants more of it."""
        return "only forward-differentiable" if self else "not differentiable"
