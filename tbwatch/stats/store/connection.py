"""What the store needs of a database."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from tbwatch.common.database import NewerDatabase, UnusableDatabase, check_meta
from tbwatch.errors import ConfigError, NewStore
from tbwatch.model import Batch

KIND = "scalars"
Row = tuple[Any, ...]

_LIST_LENGTH = 500  # Older SQLite takes 999 parameters.


class Placement(NamedTuple):
    """Where a batch's points go."""

    series_ids: Sequence[int]  # By tag index.
    file_id: int
    generation: int
    labels_id: int


class Connection(ABC):
    """For one thread at a time. Parameters are written `?`, and text comes back as it went in."""

    id: str
    version: int
    for_update: str  # Ends a SELECT whose rows no other writer may touch until the commit.

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """A transaction that is durable when it ends."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """A transaction that sees one moment."""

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
    def put_points(self, batch: Batch, placement: Placement) -> None:
        """Insert them, in the place of any with the same keys."""

    @abstractmethod
    def close(self) -> None: ...

    def rows_among(self, sql: str, choices: Sequence[object], *parameters: object) -> Iterator[Row]:
        """`sql` has an `IN ({})` for the choices, after its other parameters."""
        for start in range(0, len(choices), _LIST_LENGTH):
            part = choices[start : start + _LIST_LENGTH]
            yield from self.rows(sql.format(", ".join("?" * len(part))), *parameters, *part)

    def check_identity(self) -> None:
        """Since this connection was opened, the tables may have been made anew, or upgraded."""
        try:
            found = check_meta(dict(self.rows("SELECT key, value FROM tbwatch_meta")), KIND, self.version)
        except UnusableDatabase:
            found = None
        if found != (self.id, self.version):
            raise NewStore("the database was replaced or upgraded. It will be opened again")


class Database(Protocol):
    @property
    def target(self) -> str:
        """Absolute, and without secrets."""

    @property
    def writers(self) -> int:
        """How many writes at once are of use."""

    def connect(self, *, create: bool = True) -> Connection:
        """Makes or upgrades the tables. The store raises ConfigError, OSError and sqlite3.Error."""


def refusal(target: str, error: UnusableDatabase, remedy: str, noun: str) -> ConfigError:
    remedy = "Upgrade tbwatch" if isinstance(error, NewerDatabase) else remedy
    return ConfigError(f"{target} {error}. {remedy}, or name another {noun}.")


def as_float(stored: float | None) -> float:
    """SQLite keeps NaN as NULL."""
    return math.nan if stored is None else stored
