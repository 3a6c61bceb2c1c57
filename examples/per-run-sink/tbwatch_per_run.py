"""The sink `per-run:DIR`: one SQLite file per run, to send to a colleague or to delete with the run."""

import os
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from urllib.parse import quote

from tbwatch import Batch, ConfigError, SinkContext

TABLE = """CREATE TABLE IF NOT EXISTS scalars (source, run, file, tag, step, wall_time, value,
    byte_offset, crc, ordinal, PRIMARY KEY (source, run, file, byte_offset, crc, ordinal))"""
INSERT = "INSERT OR IGNORE INTO scalars VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"  # A replay adds nothing.


class PerRunSink:
    def __init__(self, context: SinkContext) -> None:
        if not context.target or context.options:
            raise ConfigError("it takes a directory and no other settings, as in per-run:by-run.")
        self.target = os.path.abspath(os.path.expanduser(context.target))

    def open(self) -> None:
        os.makedirs(self.target, exist_ok=True)

    def write(self, batches: Sequence[Batch]) -> Counter[str]:
        refused: Counter[str] = Counter()
        for batch in batches:
            name = f"run-{quote(batch.run, safe='')}.db"
            if len(name) > 240:  # No file can have this name, so to raise would hold up the other runs.
                refused["run_too_long"] += len(batch)
                continue
            tags = (batch.tags[index] for index in batch.tag_index)
            columns = batch.step, batch.wall_time, batch.value, batch.byte_offset, batch.crc, batch.ordinal
            rows = ((batch.source, batch.run, batch.file, *row) for row in zip(tags, *columns, strict=True))
            with closing(sqlite3.connect(os.path.join(self.target, name))) as db, db:  # Commits at its end.
                db.execute(TABLE)
                db.executemany(INSERT, rows)
        return refused

    def close(self) -> None: ...
