"""A batch's points as rows, by tag."""

from array import array
from itertools import repeat

from tbwatch.database.connection import Row
from tbwatch.model import Batch


def signed_crcs(batch: Batch) -> "array[int]":
    """As they are stored. Half of the unsigned ones would take SQLite six bytes."""
    return array("i", batch.crc.tobytes())


def points_by_tag(batch: Batch, labels_id: int) -> dict[str, list[Row]]:
    """Each tag's rows are made together, so that they lie together in memory, which is much quicker."""
    steps, offsets, ordinals, crcs = batch.step, batch.byte_offset, batch.ordinal, signed_crcs(batch)
    times, values, indexes, period = batch.wall_time, batch.value, batch.tag_index, len(batch.tags)
    if len(batch) > period == len(set(indexes[:period])) and indexes[period:] == indexes[:-period]:
        turns = (slice(first, None, period) for first in range(period))  # The usual order of a trainer.
        return {
            batch.tags[indexes[at.start]]: list(
                zip(steps[at], offsets[at], ordinals[at], crcs[at], repeat(labels_id), times[at], values[at])
            )
            for at in turns
        }
    rows_by_tag: list[list[int]] = [[] for _ in batch.tags]
    for row, index in enumerate(indexes):
        rows_by_tag[index].append(row)
    return {
        tag: [
            (steps[at], offsets[at], ordinals[at], crcs[at], labels_id, times[at], values[at]) for at in rows
        ]
        for tag, rows in zip(batch.tags, rows_by_tag, strict=True)
        if rows
    }
