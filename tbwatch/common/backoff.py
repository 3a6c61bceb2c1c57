"""How long to wait before trying again."""

import random

_FIRST, _LAST = 0.1, 30.0


def backoff(failures: int) -> float:
    return min(_FIRST * 2.0 ** min(failures - 1, 20), _LAST) * random.uniform(0.5, 1)
