"""What the commands with --db share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from tbwatch.database import locate
from tbwatch.database.connection import Database
from tbwatch.errors import ConfigError, Failure, explain


@contextmanager
def located(place: str) -> Iterator[Database]:
    """A fault of the database ends the command with one message, and status 1."""
    try:
        database = locate(place)
    except ConfigError as error:
        raise ConfigError(f"--db: {error}") from None
    try:
        yield database
    except (OSError, sqlite3.Error) as error:
        raise Failure(f"Cannot use {database.target}: {explain(error)}") from None
