"""When notices go, and whether as a digest. It reads no clock."""

from collections.abc import Sequence

from tbwatch.verdict import CRITICAL, Notice

GATHER = 1.0
_MOST_ALONE = 3
_MOST_CREDIT = 10.0  # A message costs 1, and a digest one more than _MOST_ALONE.
_SECONDS_PER_CREDIT = 10.0
_LONGEST_HOLD, _LONGEST_CRITICAL_HOLD = 30.0, 6.0


class Pace:
    """A quiet recipient has credit, and is told at once. A flood uses that up, and is held for digests."""

    def __init__(self) -> None:
        self._full_at = float("-inf")  # When the credit will be whole again.
        self._since: float | None = None  # When the oldest of the waiting notices was first seen.

    def groups(self, notices: Sequence[Notice], now: float, *, is_finishing: bool) -> list[slice]:
        """The notices of each message that is due. With none, ask again after GATHER."""
        if not notices:
            self._since = None
            return []
        self._since = now if self._since is None else self._since
        credit = _MOST_CREDIT - max(self._full_at - now, 0) / _SECONDS_PER_CREDIT
        cost = min(len(notices), _MOST_ALONE + 1)
        if credit >= cost:
            hold = GATHER
        else:
            hold = _LONGEST_CRITICAL_HOLD if any(n.event in CRITICAL for n in notices) else _LONGEST_HOLD
        if now - self._since < hold and not is_finishing:
            return []
        self._since, self._full_at = None, max(self._full_at, now) + min(cost, credit) * _SECONDS_PER_CREDIT
        if cost <= min(credit, _MOST_ALONE):
            return [slice(index, index + 1) for index in range(cost)]
        return [slice(None)]
