"""The steps of a stretch, in no more memory than their changes of stride."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence


class Steps:
    __slots__ = ("_corners", "_strides")

    def __init__(self, first: int) -> None:
        self._corners = array("q", [first])
        self._strides = array("Q")  # From each corner to the next.

    def __contains__(self, step: int) -> bool:
        row = bisect_right(self._corners, step) - 1
        if 0 <= row < len(self._strides):
            return (step - self._corners[row]) % self._strides[row] == 0
        return step == self._corners[-1]

    def extend(self, steps: Sequence[int]) -> None:
        """They never fall, and may repeat."""
        stride = steps[1] - steps[0] if len(steps) > 2 else 0
        if stride and steps == list(range(steps[0], steps[0] + stride * len(steps), stride)):
            self.extend(steps[:2])
            self._corners[-1] = steps[-1]
            return
        corners, strides = self._corners, self._strides
        for step in steps:
            if not (stride := step - corners[-1]):
                continue
            if strides and strides[-1] == stride:
                corners[-1] = step
            else:
                corners.append(step)
                strides.append(stride)
