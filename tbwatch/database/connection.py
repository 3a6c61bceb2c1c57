"""What the store needs of a database."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any, Protocol

from tbwatch.common.database import UnusableDatabase, check_meta
from tbwatch.database.schema import KIND, Dialect
from tbwatch.errors import NewStore

Row = tuple[Any, ...]

LIST_LENGTH = 500  # Older SQLite takes 999 parameters.


class Connection(ABC):
    """For one thread at a time. Parameters are written `?`, and text comes back as it went in."""

    dialect: Dialect
    for_update: str  # Ends a SELECT whose rows no other writer may touch until the commit.
    # Set by `opening`.
    id: str
    version: int
    is_new = False  # This connection made the tables.

    @abstractmethod
    def transaction(self, *, writes: bool) -> AbstractContextManager[None]:
        """One that writes is durable when it ends. One that only reads sees one moment."""

    @abstractmethod
    def rows(self, sql: str, *parameters: object) -> list[Row]: ...

    @abstractmethod
    def numbers(self, sql: str, *parameters: object) -> Iterable[Row]:
        """Rows without text, of which only a few are in memory at once."""

    @abstractmethod
    def change(self, sql: str, *parameters: object) -> int:
        """Returns how many rows it changed."""

    @abstractmethod
    def change_each(self, sql: str, parameters: Iterable[Sequence[object]]) -> None: ...

    @abstractmethod
    def put_points(self, table: str, points: Sequence[Row]) -> None:
        """Insert rows of `schema.POINT`."""

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def is_taken(self, name: str) -> bool:
        """Whether a view of that name would clash with something, or hide it."""

    @abstractmethod
    def view_query(self, name: str) -> str:
        """Empty if there is no such view."""

    @abstractmethod
    def lock_schema(self) -> None:
        """Until the commit, keep out others who make or upgrade the tables."""

    @abstractmethod
    def supersede(self, renamed: dict[str, str], script: Sequence[str]) -> None:
        """Rename tables, with the views following them, and make new ones that the same people may use."""

    @abstractmethod
    def extend(self, script: Sequence[str]) -> None:
        """Make tables and views that those may use who may use the present ones."""

    @abstractmethod
    def replace_view(self, name: str, query: str) -> None:
        """Users' grants on it, and their views on it, stay."""

    @abstractmethod
    def rest(self) -> None:
        """Nothing has been written for a moment."""

    @abstractmethod
    def close(self) -> None: ...

    def put_placed(self, table: str, parts: Iterable[tuple[Sequence[Row], Row]]) -> None:
        """The same, for points whose rows are given without the place that each part's share."""
        self.put_points(table, [point + place for points, place in parts for point in points])

    def writing(self) -> AbstractContextManager[None]:
        return self._checked(writes=True)

    def reading(self) -> AbstractContextManager[None]:
        return self._checked(writes=False)

    def one(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def rows_among(self, sql: str, choices: Sequence[object], *parameters: object) -> Iterator[Row]:
        """`sql` has an `IN ({})` for the choices, after its other parameters."""
        for start in range(0, len(choices), LIST_LENGTH):
            part = choices[start : start + LIST_LENGTH]
            yield from self.rows(_with_list(sql, len(part)), *parameters, *part)

    def now(self) -> float:
        """By the one clock that all who use this database share."""
        return float(self.one(f"SELECT {self.dialect.now}"))

    def meta(self) -> dict[str, str]:
        return dict(self.rows("SELECT key, value FROM tbwatch_meta"))

    @contextmanager
    def _checked(self, *, writes: bool) -> Iterator[None]:
        """Since this connection was opened, the tables may have been made anew, or upgraded."""
        with self.transaction(writes=writes):
            try:
                found = check_meta(self.meta(), KIND, self.version)
            except UnusableDatabase:
                found = None
            if found != (self.id, self.version):
                raise NewStore("the database was replaced or upgraded. It will be opened again")
            yield


class Database(Protocol):
    @property
    def target(self) -> str:
        """Absolute, and without secrets."""

    @property
    def writers(self) -> int:
        """How many writes at once are of use."""

    @property
    def writes_together(self) -> bool:
        """Whether the short cut in `together` is for it."""

    def connect(self, *, create: bool = True, read_only: bool = False) -> Connection:
        """Makes or upgrades the tables, unless `read_only`.

        The store raises ConfigError, OSError and sqlite3.Error.
        """


@lru_cache(maxsize=64)
def _with_list(sql: str, length: int) -> str:
    return sql.format(", ".join("?" * length))


def as_float(stored: float | None) -> float:
    """SQLite keeps NaN as NULL."""
    return math.nan if stored is None else stored
