"""The store's log of what is worth telling. Whoever stores a verdict adds to it, and servers read it."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from tbwatch.database.connection import Connection
from tbwatch.verdict import Notice

KEPT = 20_000  # For as long as a notice is among these, it is not logged again.


class Dated(NamedTuple):
    notice: Notice
    happened: float


def add(db: Connection, new: Sequence[Dated]) -> None:
    """After all locks on runs. Writers take turns here, so that numbers appear in their order."""
    if not new:
        return
    db.rows(f"SELECT 1 FROM tbwatch_meta WHERE key = 'id'{db.for_update}")
    query = "SELECT id FROM tbwatch_notices WHERE id IN ({})"
    known = {id for (id,) in db.rows_among(query, [notice.id for notice, _ in new])}
    rows = {each.id: (each.id, happened, json.dumps(each)) for each, happened in new if each.id not in known}
    last = last_number(db)
    insert = "INSERT INTO tbwatch_notices VALUES (?, ?, ?, ?)"
    db.change_each(insert, ((number, *row) for number, row in enumerate(rows.values(), last + 1)))
    db.change("DELETE FROM tbwatch_notices WHERE number <= ?", last + len(rows) - KEPT)


def last_number(db: Connection) -> int:
    return db.one("SELECT max(number) FROM tbwatch_notices") or 0


def between(db: Connection, after: int, last: int, since: float) -> list[Notice]:
    query = (
        "SELECT json FROM tbwatch_notices WHERE number > ? AND number <= ? AND happened >= ? ORDER BY number"
    )
    return [Notice(*json.loads(text)) for (text,) in db.rows(query, after, last, since)]
