"""The frame of a record: 8 bytes of length, their checksum, the payload, its checksum."""

import struct
from collections.abc import Callable

HEADER_SIZE = 12
CHECKSUM_SIZE = 4
FRAME_SIZE = HEADER_SIZE + CHECKSUM_SIZE

MaskedCrc = Callable[[bytes], int]

_header = struct.Struct("<QI")


def payload_size(data: bytes, start: int, masked_crc: MaskedCrc) -> int | None:
    """The length in the header at `start`, which must be whole; None if its checksum is wrong."""
    size: int
    size, stored = _header.unpack_from(data, start)
    return size if masked_crc(data[start : start + 8]) == stored else None


def payload_crc(data: bytes, start: int, size: int, masked_crc: MaskedCrc) -> int | None:
    """The payload checksum of the record at `start`, which must be whole; None if it is wrong."""
    end = start + HEADER_SIZE + size
    stored = int.from_bytes(data[end : end + CHECKSUM_SIZE], "little")
    return stored if masked_crc(data[start + HEADER_SIZE : end]) == stored else None
