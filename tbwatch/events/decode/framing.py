"""The frame of a record: 8 bytes of length, their checksum, the payload, its checksum."""

import struct
from collections.abc import Callable, Iterator
from itertools import islice

HEADER_SIZE = 12
CHECKSUM_SIZE = 4
FRAME_SIZE = HEADER_SIZE + CHECKSUM_SIZE

MOST_VALUES = 250_000  # In one event.
_SUMMARY, _VALUE = 5, 1  # Field numbers, in an Event and in its Summary.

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


def has_too_many_values(payload: bytes) -> bool:
    """Told without parsing the event, which takes some 500 bytes for each value."""
    if len(payload) <= 2 * MOST_VALUES:
        return False
    summaries = _messages(payload, _SUMMARY, 0, len(payload))
    values = (value for summary in summaries for value in _messages(payload, _VALUE, *summary))
    return next(islice(values, MOST_VALUES, None), None) is not None


def _messages(data: bytes, field: int, at: int, end: int) -> Iterator[tuple[int, int]]:
    """Where each message of that field starts and ends, among protobuf's fields from `at` to `end`."""
    while at < end:
        key, at = _varint(data, at)
        number, after_number = _varint(data, at)
        if key == field << 3 | 2:
            yield after_number, min(after_number + number, end)
        at = {0: after_number, 1: at + 8, 2: after_number + number, 5: at + 4}.get(key & 7, at)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for size, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * size
        if byte < 0x80:
            return number, at + size + 1
    return 0, len(data)
