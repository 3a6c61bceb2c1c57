"""Messages that wait for the recipients of `serve --notify`. Servers with the same one share its queue."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tbwatch.database import notices
from tbwatch.database.connection import Connection
from tbwatch.verdict import Notice

_MOST_WAITING = 10_000  # Further notices stay in their log, which is bounded.
_TURN = 30.0  # Seconds for which no other server sends to that recipient.
_TOO_OLD = 7 * 86_400.0  # As for a URL that comes back into use.


class Queue(NamedTuple):
    has_unread: bool  # Notices.
    has_items: bool
    sender: str | None  # The server whose turn it is.
    must_renew: bool


def look(db: Connection, recipient: str, now: float) -> Queue | None:
    query = "SELECT last_notice, sender, coalesce(sends_until, 0) FROM tbwatch_recipients WHERE recipient = ?"
    for last_notice, sender, until in db.rows(query, recipient):
        has_items = bool(db.rows("SELECT 1 FROM tbwatch_outbox WHERE recipient = ? LIMIT 1", recipient))
        has_unread = last_notice < notices.last_number(db)
        return Queue(has_unread, has_items, sender if now < until else None, until < now + _TURN / 2)
    return None


def collect(db: Connection, recipient: str, since: float, items: Callable[[list[Notice]], list[str]]) -> bool:
    """Turn new notices into items, and say if there were any. A new recipient's past ends at `since`."""
    with db.writing():
        enrol = "INSERT INTO tbwatch_recipients VALUES (?, ?, 0, 0, NULL, NULL) ON CONFLICT DO NOTHING"
        db.change(enrol, recipient, since)
        query = "SELECT since, last_notice, last_item FROM tbwatch_recipients WHERE recipient = ?"
        ((since, after, last_item),) = db.rows(query + db.for_update, recipient)
        if db.one("SELECT count(*) FROM tbwatch_outbox WHERE recipient = ?", recipient) >= _MOST_WAITING:
            return False
        last = notices.last_number(db)
        new = items(notices.between(db, after, last, max(since, db.now() - _TOO_OLD)))
        rows = ((recipient, number, item) for number, item in enumerate(new, last_item + 1))
        db.change_each("INSERT INTO tbwatch_outbox VALUES (?, ?, ?)", rows)
        update = "UPDATE tbwatch_recipients SET last_notice = ?, last_item = ? WHERE recipient = ?"
        db.change(update, last, last_item + len(new), recipient)
    return bool(new)


def take_turn(db: Connection, recipient: str, sender: str) -> None:
    """Or keep it. Nothing happens while it is another's."""
    update = """
        UPDATE tbwatch_recipients SET sender = ?, sends_until = ?
        WHERE recipient = ? AND (sender = ? OR coalesce(sends_until, 0) <= ?)
    """
    with db.writing():
        db.change(update, sender, (now := db.now()) + _TURN, recipient, sender, now)


def give_way(db: Connection, sender: str) -> None:
    with db.writing():
        db.change("UPDATE tbwatch_recipients SET sender = NULL, sends_until = NULL WHERE sender = ?", sender)


def waiting(db: Connection, recipient: str, sender: str, limit: int) -> list[tuple[int, str]]:
    """None unless it is this sender's turn."""
    query = f"""
        SELECT number, item FROM tbwatch_recipients JOIN tbwatch_outbox USING (recipient)
        WHERE recipient = ? AND sender = ? AND sends_until > {db.dialect.now} ORDER BY number LIMIT ?
    """
    with db.reading():
        return db.rows(query, recipient, sender, limit)


def replace(db: Connection, recipient: str, numbers: Sequence[int], item: str | None) -> None:
    one = "WHERE recipient = ? AND number = ?"
    with db.writing():
        if item is not None:
            db.change(f"UPDATE tbwatch_outbox SET item = ? {one}", item, recipient, numbers[0])
        gone = numbers if item is None else numbers[1:]
        db.change_each(f"DELETE FROM tbwatch_outbox {one}", ((recipient, number) for number in gone))
