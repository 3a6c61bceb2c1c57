"""The sources that a request may touch. To a reader, the others do not exist."""

from collections.abc import Iterable
from itertools import filterfalse
from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from tbwatch.database.connection import Connection
from tbwatch.database.sources import SomeSources, Sources, matched_by
from tbwatch.selection import matches_any


class OutOfScope(Exception):
    def __init__(self, source: str | None) -> None:
        """None is for a watcher's id, since its sources are not the sender's to know."""
        self.source = source


class Scope(NamedTuple):
    globs: frozenset[str]

    @property
    def is_everything(self) -> bool:
        return "*" in self.globs

    def admits(self, source: str) -> bool:
        return matches_any(source, self.globs)

    def require(self, sources: Iterable[str]) -> None:
        for source in filterfalse(self.admits, sources):
            raise OutOfScope(source)

    def widened(self, globs: tuple[str, ...]) -> "Scope":
        return Scope(self.globs.union(globs))

    def sources(self, db: Connection, asked: str | None = None) -> Sources:
        """For a query that asks for that source, or for all."""
        if asked is not None:
            return asked if self.admits(asked) else SomeSources()
        return None if self.is_everything else matched_by(db, self.globs)


EVERYTHING, NOTHING = Scope(frozenset("*")), Scope(frozenset())


async def _scope_of(request: Request) -> Scope:
    scope: Scope = request.state.scope  # A route with no guard fails here.
    return scope


Visible = Annotated[Scope, Depends(_scope_of)]
