"""Spells rows in Python: the standard for the compiled core, and its stand-in where none was built."""

import math
from collections.abc import Iterable, Sequence

from tbwatch.model import Batch


def spell(
    batch: Batch, starts: Sequence[bytes], joints: Sequence[bytes], nonfinite: dict[str, str]
) -> memoryview:
    """Each row is its tag's start, and then six numbers, each followed by its joint."""

    def floats(numbers: Sequence[float]) -> Iterable[bytes]:
        texts = map(repr, numbers)
        return map(str.encode, texts if math.isfinite(sum(numbers)) else (nonfinite.get(t, t) for t in texts))

    numbers = (b"%d", b"%b", b"%b", b"%d", b"%d", b"%d")
    row = b"%b" + b"".join(n + joint.replace(b"%", b"%%") for n, joint in zip(numbers, joints, strict=True))
    tags = map(starts.__getitem__, batch.tag_index)
    key = (batch.byte_offset, batch.ordinal, batch.crc)
    rows = zip(tags, batch.step, floats(batch.wall_time), floats(batch.value), *key, strict=True)
    return memoryview(b"".join(map(row.__mod__, rows)))
