"""The sinks `sqlite:FILE` and `postgresql://...`: every point exactly once, in the stats API's store."""

from collections.abc import Sequence
from typing import Any

from tbwatch.database import inbox, locate_postgresql, locate_sqlite, receipts
from tbwatch.database.connection import Connection, Database
from tbwatch.database.write import Written, write
from tbwatch.model import Batch, Hparams, Receipt, Rename
from tbwatch.sinks.notices import Notices
from tbwatch.sinks.options import refuse_unknown_options
from tbwatch.sinks.protocol import SinkContext
from tbwatch.verdict import Report


class SqlSink:
    counts_writes = ignores_repeats = True
    receipt: Receipt | None = None

    def __init__(self, database: Database) -> None:
        self.target = database.target
        self._database = database
        self._db: Connection | None = None
        self._notices = Notices()
        self._lull = inbox.Lull()

    def open(self) -> str:
        self._db = self._database.connect()
        return self._db.id

    def write(self, batches: Sequence[Batch]) -> None:
        self._notices.note_pruned(self._write(batches).pruned, self.target)
        self._lull.note_points()

    def write_report(self, report: Report) -> None:
        self._write([], report=report)

    def write_hparams(self, runs: Sequence[Hparams]) -> None:
        self._write([], hparams=runs)

    def write_renames(self, renames: Sequence[Rename]) -> None:
        for rename in renames:  # Each may take a while, and others wait for the transaction.
            self._write([], renames=[rename])

    def check_store(self) -> None:
        assert self._db
        if self.receipt and self.receipt.starts_over:
            self._write([])
        with self._db.reading():  # Raises if the database is another.
            if self.receipt:
                self.receipt.writes = receipts.check(self._db, self.receipt)
        if self._lull.has_come():
            inbox.empty(self._db)
        self._db.rest()

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _write(self, batches: Sequence[Batch], **more: Any) -> Written:
        assert self._db
        written = write(self._db, batches, self.receipt, **more)
        if self.receipt:
            self.receipt.writes = written.writes or 0
        return written


class SqliteSink(SqlSink):
    check_every = 1.0  # It is cheap, and until then a file that is moved lacks its last points.

    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context)
        super().__init__(locate_sqlite(context.target, example="sqlite:tbwatch.db"))


class PostgresqlSink(SqlSink):
    is_shared = True

    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context)
        super().__init__(locate_postgresql(context.target))
