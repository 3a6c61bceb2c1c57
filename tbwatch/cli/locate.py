"""Finds the state or the store that a command's options name."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tbwatch.config.load import load_state_directory
from tbwatch.errors import ConfigError, Failure, explain
from tbwatch.state import State

if TYPE_CHECKING:
    from tbwatch.database.connection import Database


def existing_state(flags: Mapping[str, object]) -> str:
    directory = load_state_directory(flags, os.environ)
    if not State.exists(directory):
        raise ConfigError(
            f"There is no state in {directory}. Give the --state or --config that tbwatch runs with."
        )
    return directory


@contextmanager
def located_store(place: str) -> Iterator["Database"]:
    """A fault of the database ends the command with one message, and status 1."""
    from tbwatch.database import locate

    try:
        database = locate(place)
    except ConfigError as error:
        raise ConfigError(f"--db: {error}") from None
    try:
        yield database
    except (OSError, sqlite3.Error) as error:
        raise Failure(f"Cannot use {database.target}: {explain(error)}") from None
