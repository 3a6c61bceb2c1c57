"""Finds the values that the decoder made no points of, without parsing each record that it did."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from tensorboard.compat.proto.event_pb2 import Event

from tbwatch.events.decode.events import parse_event
from tbwatch.events.decode.framing import CHECKSUM_SIZE, FRAME_SIZE, HEADER_SIZE
from tbwatch.events.decode.result import Decoded


class Window(NamedTuple):
    """What the decoder was given."""

    data: bytes
    start: int
    base: int  # The file offset of `data[0]`.


class Leftover(NamedTuple):
    offset: int
    step: int
    value: Any  # A Summary.Value.
    is_undeclared: bool  # A number, and a scalar but for its declaration.


def leftovers(window: Window, decoded: Decoded) -> Iterator[Leftover]:
    data, first, base = window
    offsets = np.asarray(decoded.columns["byte_offset"])
    starts = offsets[np.diff(offsets, prepend=-1) != 0] - base
    length_at: NDArray[np.int64] = np.ndarray(len(data) - 7, "<i8", data, strides=(1,))
    ends = starts + length_at[starts] + FRAME_SIZE
    if _count_values(data, starts, ends) == len(offsets):
        taken = set()
        gap_starts, gap_ends = np.append(first, ends), np.append(starts, decoded.end - base)
        is_gap = gap_starts < gap_ends
        stretches = list(zip(gap_starts[is_gap].tolist(), gap_ends[is_gap].tolist(), strict=True))
    else:  # Some record mixes scalars with other values, as TensorFlow 1's merged summaries do.
        taken = set(zip(decoded.columns["byte_offset"], decoded.columns["ordinal"], strict=True))
        stretches = [(first, decoded.end - base)]
    invalid = {offset for offset, _ in decoded.invalid}
    for start, stop in stretches:
        while start < stop:
            offset, end = base + start, start + FRAME_SIZE + int(length_at[start])
            payload, start = data[start + HEADER_SIZE : end - CHECKSUM_SIZE], end
            if offset not in invalid:
                yield from _of_record(payload, offset, taken, decoded.undeclared)


def _count_values(data: bytes, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> int:
    """Payloads laid end to end parse as one Event that has the values of all."""
    edges = np.column_stack([starts + HEADER_SIZE, ends - CHECKSUM_SIZE]).ravel()
    lengths = np.diff(edges, prepend=0, append=len(data))
    is_payload = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    return len(Event.FromString(np.frombuffer(data, np.uint8)[is_payload].tobytes()).summary.value)


def _of_record(
    payload: bytes, offset: int, taken: set[tuple[int, int]], undeclared: set[str]
) -> Iterator[Leftover]:
    try:
        event = Event.FromString(payload)
    except (DecodeError, UnicodeDecodeError):  # Within an image, say, which the decoder steps over.
        return
    judged = parse_event(payload) if undeclared else None
    for ordinal, value in enumerate(event.summary.value):
        if (offset, ordinal) not in taken:
            is_number = judged is not None and judged[2][ordinal].number is not None
            yield Leftover(offset, event.step, value, is_number)
