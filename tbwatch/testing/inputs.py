"""What tbwatch gives a sink, made without event files or settings."""

import os
import time
import zlib
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from tbwatch.model import NUMBER_COLUMNS, Batch
from tbwatch.sinks.protocol import SinkContext

Point = dict[str, Any]  # By column.

FILE = "events.out.tfevents.1700000000.host"
RECORD_SIZE = 50


def make_context(
    target: str = "",
    *,
    state_dir: str | os.PathLike[str],
    options: Mapping[str, object] | None = None,
    once: bool = False,
) -> SinkContext:
    """What a sink's entry point gets for `--sink KIND:TARGET`."""
    return SinkContext(target=target, options=dict(options or {}), once=once, state_dir=Path(state_dir))


def make_batch(
    points: Iterable[tuple[str, int, float, float]],
    *,
    source: str = "logs",
    run: str = "run",
    file: str = FILE,
    labels: Mapping[str, str] | None = None,
) -> Batch:
    """A batch of `(tag, step, wall_time, value)`. The same point in the same place has the same key."""
    shared = {"source": source, "run": run, "file": file, "labels": labels or {}, "ordinal": 0}
    rows: list[Point] = [
        {"tag": tag, "step": step, "wall_time": wall_time, "value": value, **shared}
        for tag, step, wall_time, value in points
    ]
    if not rows:
        raise ValueError("A batch is never empty. Give it a point.")
    for record, row in enumerate(rows):
        content = (row["tag"], row["step"], float(row["wall_time"]), float(row["value"]))
        row.update(byte_offset=record * RECORD_SIZE, crc=zlib.crc32(repr(content).encode()))
    return _batch_of(rows)


def batches_of(points: Iterable[Point]) -> list[Batch]:
    """One batch for each stretch of points from one file."""
    return [_batch_of(list(stretch)) for _, stretch in groupby(points, itemgetter("source", "run", "file"))]


def _batch_of(points: Sequence[Point]) -> Batch:
    tags = list(dict.fromkeys(point["tag"] for point in points))
    index_of = {tag: index for index, tag in enumerate(tags)}
    numbers: dict[str, Any] = {
        name: array(code, (point[name] for point in points)) for name, code in NUMBER_COLUMNS.items()
    }
    return Batch(
        source=points[0]["source"],
        run=points[0]["run"],
        file=points[0]["file"],
        modified=time.time(),
        labels=dict(points[0]["labels"]),
        tags=tags,
        tag_index=array("i", (index_of[point["tag"]] for point in points)),
        **numbers,
    )
