"""The decoder in Python: the standard for the compiled core, and its stand-in where none was built."""

import re
from array import array
from collections.abc import Set
from typing import Any

import google_crc32c

from tbwatch.events.decode.events import has_hparams, parse_event
from tbwatch.events.decode.framing import FRAME_SIZE, HEADER_SIZE, payload_crc, payload_size
from tbwatch.events.decode.result import Decoded, record_digest
from tbwatch.model import NUMBER_COLUMNS

NAME = "python"

# The upper half of a length is zero, and a whole header never is.
_PLAUSIBLE_HEADER = re.compile(rb"(?!\0{12})(?=.{4}\0{4}.{4})", re.DOTALL)


def masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def find_header(data: bytes, start: int) -> int:
    for match in _PLAUSIBLE_HEADER.finditer(data, min(start, len(data))):
        if payload_size(data, match.start(), masked_crc) is not None:
            return match.start()
    return -1


def decode(data: bytes, start: int, base: int, max_record: int, declared: Set[str]) -> Decoded:
    tags: dict[str, int] = {}
    rows = []
    newly_declared: set[str] = set()
    undeclared: set[str] = set()
    invalid, hparams, digest = [], [], 0
    while start + HEADER_SIZE <= len(data):
        size = payload_size(data, start, masked_crc)
        if size is None or size > max_record or start + FRAME_SIZE + size > len(data):
            break
        crc = payload_crc(data, start, size, masked_crc)
        if crc is None:
            break
        offset = base + start
        digest = (digest + record_digest(offset, crc)) % 2**64
        payload = data[start + HEADER_SIZE : start + HEADER_SIZE + size]
        event = parse_event(payload)
        start += FRAME_SIZE + size
        if event is None:
            invalid.append((offset, FRAME_SIZE + size))
            continue
        step, wall_time, values = event
        if has_hparams(values):
            hparams.append(payload)
        for ordinal, (tag, number, declares, needs_declaration, _) in enumerate(values):
            if declares and tag not in declared:
                newly_declared.add(tag)
            if number is None:
                continue
            if needs_declaration and tag not in declared and tag not in newly_declared:
                undeclared.add(tag)
                continue
            rows.append((tags.setdefault(tag, len(tags)), step, wall_time, number, offset, ordinal, crc))
    layout = {"tag_index": "i", **NUMBER_COLUMNS}
    columns: dict[str, array[Any]] = {
        name: array(code, [row[index] for row in rows]) for index, (name, code) in enumerate(layout.items())
    }
    return Decoded(base + start, list(tags), columns, newly_declared, undeclared, invalid, hparams, digest)
