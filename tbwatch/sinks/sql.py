"""The sinks `sqlite:FILE` and `postgresql://...`: every point exactly once, in the stats API's store."""

from collections.abc import Sequence

from tbwatch.model import Batch
from tbwatch.sinks.checks import refuse_unknown_options
from tbwatch.sinks.protocol import SinkContext
from tbwatch.stats.store import locate_postgresql, locate_sqlite
from tbwatch.stats.store.connection import Connection, Database
from tbwatch.stats.store.write import write


class SqlSink:
    def __init__(self, database: Database) -> None:
        self.target = database.target
        self._database = database
        self._db: Connection | None = None

    def open(self) -> str:
        self._db = self._database.connect()
        return self._db.id

    def write(self, batches: Sequence[Batch]) -> None:
        assert self._db
        write(self._db, batches)

    def check_store(self) -> None:
        assert self._db
        with self._db.reading():  # Raises if the database is another.
            pass

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None


class SqliteSink(SqlSink):
    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context)
        super().__init__(locate_sqlite(context.target, example="sqlite:tbwatch.db"))


class PostgresqlSink(SqlSink):
    is_shared = True

    def __init__(self, context: SinkContext) -> None:
        refuse_unknown_options(context)
        super().__init__(locate_postgresql(context.target))
