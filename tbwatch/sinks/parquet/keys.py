"""Finds the repeats among one event file's points, with no Python object per point."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbwatch.model import NUMBER_COLUMNS, Batch

COLUMNS = ("byte_offset", "ordinal", "crc")

Keys = NDArray[np.int64]  # A row for each of COLUMNS.


def column(batches: Sequence[Batch], name: str) -> NDArray[Any]:
    return np.frombuffer(b"".join([getattr(batch, name) for batch in batches]), NUMBER_COLUMNS[name])


def offset_range(batches: Sequence[Batch]) -> tuple[int, int]:
    offsets = [np.asarray(batch.byte_offset) for batch in batches]
    return int(min(each.min() for each in offsets)), int(max(each.max() for each in offsets))


def are_rising(batches: Sequence[Batch]) -> bool:
    """They are, unless the file was replaced or read again in between."""
    offsets = column(batches, "byte_offset")
    (ties,) = np.nonzero(offsets[1:] <= offsets[:-1])
    if not len(ties):
        return True
    ordinals = column(batches, "ordinal")
    return bool(np.all((offsets[ties + 1] == offsets[ties]) & (ordinals[ties + 1] > ordinals[ties])))


def within(keys: Keys, first: int, last: int) -> Keys:
    return keys[:, (first <= keys[0]) & (keys[0] <= last)]


def are_new(stored: Sequence[Keys], own: Keys) -> NDArray[np.bool_]:
    """For each of `own`, whether it is neither stored nor the same as one before it."""
    every = np.concatenate([*stored, own], axis=1)
    order = np.lexsort(every[::-1])  # Stable, so of equal keys the earliest comes first.
    is_first = np.ones(len(order), bool)
    is_first[order[1:]] = np.diff(every[:, order]).any(axis=0)
    return is_first[len(order) - own.shape[1] :]


def repeated(lists: Sequence[Keys]) -> list[Keys]:
    """Of each list, the keys that an earlier one has."""
    ends = np.cumsum([each.shape[1] for each in lists])
    masks = np.split(~are_new([], np.concatenate(lists, axis=1)), ends[:-1])
    return [each[:, mask] for each, mask in zip(lists, masks, strict=True)]


def without(stored: Sequence[Keys], batch: Batch) -> Batch:
    """The points of the batch that are not stored, each once."""
    rows = are_new(stored, np.array([getattr(batch, name) for name in COLUMNS], np.int64))
    columns: dict[str, Any] = {
        name: array(code, np.asarray(getattr(batch, name))[rows].tobytes())
        for name, code in {"tag_index": "i", **NUMBER_COLUMNS}.items()
    }
    return replace(batch, **columns)
