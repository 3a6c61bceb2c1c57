"""Counts each watcher's writes in their own transactions, so that a store that went back shows it."""

from tbwatch.database.connection import Connection
from tbwatch.errors import StoreWentBack
from tbwatch.model import Receipt

_COUNT = """
INSERT INTO tbwatch_watchers VALUES (?, ?, ?)
ON CONFLICT (id) DO UPDATE SET writes = 1 + CASE
    WHEN tbwatch_watchers.writes < excluded.writes THEN excluded.writes - 1 ELSE tbwatch_watchers.writes END
"""


def _writes_of(db: Connection, receipt: Receipt) -> int:
    return db.one("SELECT writes FROM tbwatch_watchers WHERE id = ?", receipt.watcher) or 0


def check(db: Connection, receipt: Receipt) -> int:
    """Returns the store's count."""
    if (writes := _writes_of(db, receipt)) < receipt.writes and not receipt.starts_over:
        raise StoreWentBack(writes)
    return writes


def count(db: Connection, receipt: Receipt, *, has_content: bool) -> int:
    """The count never repeats itself, so a copy from before an earlier restore shows too."""
    if has_content or receipt.starts_over:
        db.change(_COUNT, receipt.watcher, receipt.writes + 1, revives_until(db, receipt))
    return _writes_of(db, receipt)


def revives_until(db: Connection, receipt: Receipt) -> int:
    """After `reset`, a watcher brings back what was pruned before its first write: the rows up to this id."""
    if not receipt.was_reset:
        return 0
    known = db.one("SELECT revives_until FROM tbwatch_watchers WHERE id = ?", receipt.watcher)
    return int(db.one("SELECT coalesce(max(id), 0) FROM tbwatch_pruned") if known is None else known)
