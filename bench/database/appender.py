"""The bare loop: `python -m bench.database.appender FILE` appends the live runs' points to one table.

It has no index, no summaries and no cursors, and goes on until it is ended.
"""

import itertools
import sqlite3
import sys
import time
from collections.abc import Iterator

from tensorboard.compat.proto.event_pb2 import Event

from bench.data import TAGS, endless_records, header
from bench.live import RUNS, WRITES_PER_SECOND

COMMITS_PER_SECOND = 10
_COLUMNS = "series, file, byte_offset, ordinal, crc, step, wall_time, value"


def _rows(run: int) -> Iterator[tuple[float, ...]]:
    """Of the records that this run's trainer writes. Numbers stand for the names."""
    byte_offset = len(header())
    for tag, record in endless_records(run):
        event, crc = Event.FromString(record[12:-4]), int.from_bytes(record[-4:], "little")
        key = run * len(TAGS) + TAGS.index(tag), run, byte_offset, 0, crc
        yield *key, event.step, event.wall_time, event.summary.value[0].simple_value
        byte_offset += len(record)


def _append(path: str) -> None:
    db = sqlite3.connect(path)
    db.executescript(
        f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE points ({_COLUMNS})"
    )
    print("ready", flush=True)
    rows = map(next, itertools.cycle([_rows(run) for run in range(RUNS)]))
    began = time.monotonic()
    for commit in itertools.count(1):
        time.sleep(max(0, began + commit / COMMITS_PER_SECOND - time.monotonic()))
        due = itertools.islice(rows, WRITES_PER_SECOND // COMMITS_PER_SECOND)
        with db:
            db.executemany("INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?)", due)


if __name__ == "__main__":
    _append(sys.argv[1])
