"""What a decoder returns."""

from __future__ import annotations

from array import array
from typing import Any, NamedTuple

ARGS = "args/text_summary"  # Where Transformers writes its arguments.


class Decoded(NamedTuple):
    end: int  # The file offset of the first record that was not decoded.
    tags: list[str]
    columns: dict[str, array[Any]]  # `tag_index` and the number columns of a Batch.
    declared: set[str]  # Tags that these records newly declare as scalars.
    undeclared: set[str]  # Tags of numbers that were left out, for want of a declaration.
    invalid: list[tuple[int, int]]  # Offset and size of each record with valid checksums and no valid Event.
    hparams: list[bytes]  # Unparsed events: the hparams plugin's, and text whose tag suggests a config.
    digest: int  # The sum of each record's digest, modulo 2**64.

    @property
    def has_args(self) -> bool:
        tag = b"\n%c%b" % (len(ARGS), ARGS.encode())  # As protobuf spells it, so that need not be loaded.
        return any(tag in event for event in self.hparams)


def record_digest(offset: int, crc: int) -> int:
    return (2 * offset + 1) * crc
