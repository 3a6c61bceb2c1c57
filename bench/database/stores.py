"""New stores in SQLite and PostgreSQL, which one version fills and the stock clients read."""

import os
import sqlite3
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from bench.measure import require
from bench.passes import backfill
from bench.versions import Version
from tests.support.postgresql import Postgresql, find_programs, query

Rows = list[tuple[Any, ...]]


class Fill(NamedTuple):
    own_cpu: float
    server_cpu: float
    wall: float

    @property
    def cpu(self) -> float:
        return self.own_cpu + self.server_cpu


class Store(ABC):
    target: str  # For `--db`.
    sink: str

    def __init__(self, scratch: Path, version: Version) -> None:
        self.version = version
        self._directory = tempfile.TemporaryDirectory(dir=scratch)
        self.directory = Path(self._directory.name)

    def fill(self, logdir: Path, points: int, *options: str) -> Fill:
        state, before = self.directory / f"state-{logdir.name}", self._server_cpu()
        cost = backfill(logdir, self.sink, state, points, *options, version=self.version)
        return Fill(cost.cpu, self._server_cpu() - before, cost.wall)

    def require_points(self, expected: int) -> None:
        _, [(count,)] = self.ask("SELECT count(*) FROM scalars")
        require(count == expected, f"The store of {self.version.tree} holds {count} points, not {expected}")

    def ask(self, sql: str) -> tuple[float, Rows]:
        """Milliseconds to the last row, on a new connection whose making is not counted, and the rows."""
        with closing(self._connect()) as db:
            db.execute("SELECT 1 FROM scalars LIMIT 0")  # Loads the schema.
            started = time.perf_counter()
            rows = db.execute(sql).fetchall()
            return 1000 * (time.perf_counter() - started), rows

    def close(self) -> None:
        self._directory.cleanup()

    @abstractmethod
    def size(self) -> int:
        """The bytes that tbwatch has added."""

    @abstractmethod
    def settle(self) -> None:
        """Does now what the database would do by itself within a minute, in the middle of a measurement."""

    @abstractmethod
    def _connect(self) -> "sqlite3.Connection | psycopg.Connection": ...

    @abstractmethod
    def _server_cpu(self) -> float: ...


class SqliteStore(Store):
    def __init__(self, scratch: Path, version: Version) -> None:
        super().__init__(scratch, version)
        self.target = str(self.directory / "out.db")
        self.sink = f"sqlite:{self.target}"

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.directory.glob("out.db*"))

    def settle(self) -> None:
        """Nobody runs ANALYZE for a user of SQLite."""

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.target)

    def _server_cpu(self) -> float:
        return 0


class PostgresqlStore(Store):
    def __init__(self, server: Postgresql, scratch: Path, version: Version) -> None:
        super().__init__(scratch, version)
        self.target = self.sink = server.make_database()
        self._admin, self._name = server.url("postgres"), self.target.rpartition("/")[2]
        self._server, self._empty = server, self._database_size()

    def size(self) -> int:
        return self._database_size() - self._empty

    def settle(self) -> None:
        query(self.target, "VACUUM ANALYZE")

    def close(self) -> None:
        query(self._admin, f"DROP DATABASE {self._name} WITH (FORCE)")  # Its vacuum would count for the next.
        super().close()

    def _database_size(self) -> int:
        return int(query(self._admin, "SELECT pg_database_size(%s) AS size", self._name)[0]["size"])

    def _connect(self) -> psycopg.Connection:
        return psycopg.connect(self.target, autocommit=True)

    def _server_cpu(self) -> float:
        query(self._admin, "CHECKPOINT")  # Each backfill pays for writing its own pages.
        return family_cpu(self._server.pid)


NewStore = Callable[[Version], Store]


def in_each_engine(scratch: Path, measurement: Callable[[str, NewStore], bool]) -> bool:
    """`measurement` gets an engine's name and a maker of empty stores, and says if it met its target."""
    met = measurement("SQLite", partial(SqliteStore, scratch))
    if not (programs := find_programs()):
        print("\nPostgreSQL is not installed, so it is not measured.")
        return met
    with closing(Postgresql(programs)) as server:
        return measurement("PostgreSQL", partial(PostgresqlStore, server, scratch)) and met


def family_cpu(parent: int) -> float:
    """Seconds so far, of a process and its children, whether they run or have ended."""
    while True:
        _, own = _parent_and_ticks(parent)
        children = sum(children_of(parent).values())
        if _parent_and_ticks(parent)[1] == own:  # Else one that ended meanwhile may have been missed.
            return (own + children) / os.sysconf("SC_CLK_TCK")


def children_of(parent: int) -> dict[int, int]:
    """Each one's ticks of CPU, by its id."""
    children = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            its_parent, ticks = _parent_and_ticks(pid)
            if its_parent == parent:
                children[pid] = ticks
    return children


def _parent_and_ticks(pid: int) -> tuple[int, int]:
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return int(fields[1]), sum(map(int, fields[11:15]))  # utime, stime, cutime and cstime.
