"""The baseline: `python -m bench.loop LOGDIR FILE` forwards scalars as a script of one's own would.

It verifies no checksum, keeps no cursor on disk, has no index, and looks for no new file.
"""

import os
import sqlite3
import struct
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event

INTERVAL = 0.1


@dataclass
class Polled:
    run: str
    path: str
    offset: int = 0

    def new_rows(self) -> Iterator[tuple[str, str, int, float, float]]:
        if os.stat(self.path).st_size <= self.offset:
            return
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            data = file.read()
        start = 0
        while start + 12 <= len(data):
            (length,) = struct.unpack_from("<Q", data, start)
            if (end := start + length + 16) > len(data):
                break
            event = Event.FromString(data[start + 12 : end - 4])
            for value in event.summary.value:
                number = value.simple_value if value.HasField("simple_value") else value.tensor.float_val[0]
                yield self.run, value.tag, event.step, event.wall_time, number
            start = end
        self.offset += start


def main(logdir: str, database: str) -> None:
    files = [Polled(path.parent.name, str(path)) for path in Path(logdir).rglob("*tfevents*")]
    db = sqlite3.connect(database)
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")  # As the sink `sqlite`: each commit is synced.
    db.execute("CREATE TABLE scalars (run TEXT, tag TEXT, step INTEGER, wall_time REAL, value REAL)")
    print("ready", flush=True)
    while True:
        rows = [row for file in files for row in file.new_rows()]
        with db:
            db.executemany("INSERT INTO scalars VALUES (?, ?, ?, ?, ?)", rows)
        time.sleep(INTERVAL - time.monotonic() % INTERVAL)


if __name__ == "__main__":
    main(*sys.argv[1:])
