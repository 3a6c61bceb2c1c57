"""Bytes to columns. Nothing here does I/O.

`_core` is compiled and `reference` is Python. They offer the same three functions and give the same results.
"""

from collections.abc import Set
from typing import Protocol, cast

from tbwatch.common.compiled import compiled_or_reference
from tbwatch.events.decode.result import Decoded


class Decoder(Protocol):
    NAME: str

    def masked_crc(self, data: bytes) -> int:
        """The checksum of `data` as a record stores it."""

    def find_header(self, data: bytes, start: int) -> int:
        """The first index from `start` of a length under 4 GiB with a valid checksum, or -1."""

    def decode(self, data: bytes, start: int, base: int, max_record: int, declared: Set[str]) -> Decoded:
        """Decode records from `data[start]` up to the first that is cut, damaged or over `max_record`.

        `base` is the file offset of `data[0]`. `declared` holds the tags that the run has
        declared as scalars so far.
        """


def load_decoder() -> Decoder:
    return cast(Decoder, compiled_or_reference(__name__))
