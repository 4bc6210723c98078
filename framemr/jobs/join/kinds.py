"""The six kinds of join."""

from typing import NamedTuple

LEFT, RIGHT = 0, 1
SIDES = ("left", "right")


class Kind(NamedTuple):
    """What a join keeps."""

    matched: bool
    unmatched: tuple[bool, bool]
    """By side."""
    pairs: bool
    """Whether it makes pairs of rows, rather than picking left ones."""

    def may_broadcast(self, side: int) -> bool:
        """No map task can tell which of that side's rows were matched by none."""
        return not self.unmatched[side] and (self.pairs or side == RIGHT)


KINDS = {
    "inner": Kind(True, (False, False), True),
    "left": Kind(True, (True, False), True),
    "right": Kind(True, (False, True), True),
    "outer": Kind(True, (True, True), True),
    "semi": Kind(True, (False, False), False),
    "anti": Kind(False, (True, False), False),
}
