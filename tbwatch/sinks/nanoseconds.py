"""Wall times for the protocols that count nanoseconds in a signed 64-bit integer."""

from decimal import Decimal

LAST_SECOND = 2**63 // 10**9


def nanoseconds(wall_time: float) -> int:
    return int(Decimal(repr(wall_time)) * 10**9)  # A float's product would invent digits.
