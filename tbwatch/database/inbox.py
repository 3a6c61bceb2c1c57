"""Live points wait in one narrow table, and join their curves in bulk.

A point in its curve's own place would cost a page of the disk for each series and commit, and so would an
index on this table. So each row names its series' row before it, and `tbwatch_waiting` has each series' last.
A row that is on no such chain has been merged. Only points that lengthen a curve wait here.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tbwatch.database import series
from tbwatch.database.append import SeriesPiece, append
from tbwatch.database.connection import Connection, Row
from tbwatch.database.files import Files
from tbwatch.database.schema import FILE, POINT, SERIES_ID, WAITING_POINTS
from tbwatch.database.series import Series, Tip

Chain = tuple[Tip | None, list[Row]]  # A series' last point here, and the whole rows that follow it.

_EMPTIED_AFTER = 60.0  # Seconds with no write.
_FEW_POINTS = 32  # More of one series in one write are worth their page.
_LONGEST_CHAIN = 1000  # A chart reads each of them.
_ROWS_PER_SERIES, _MOST_ROWS = 400, 400_000  # A merge rewrites a few pages for each series.
_MERGED_PER_POINT = 25  # A full inbox is merged over many writes, so that none takes long.
_LEFT_OVER = 0.05

_COLUMNS = f"id, previous, nth, {POINT}"
_PUT = f"INSERT INTO tbwatch_inbox ({_COLUMNS}) VALUES ({', '.join('?' for _ in _COLUMNS.split())})"
_POINT_AT = """
INSERT INTO tbwatch_waiting VALUES (?, ?) ON CONFLICT (series_id) DO UPDATE SET newest = excluded.newest
"""
_CHAINS = "SELECT nth, inbox.series_id FROM tbwatch_waiting CROSS JOIN tbwatch_inbox AS inbox ON id = newest"


class Lull:
    """Tells a process that has stored points when to `empty` the inbox. One that only reads never does."""

    def __init__(self) -> None:
        self._due_at = math.inf

    def note_points(self) -> None:
        self._due_at = time.monotonic() + _EMPTIED_AFTER

    def has_come(self) -> bool:
        """True once for each."""
        if is_due := time.monotonic() > self._due_at:
            self._due_at = math.inf
        return is_due


def size(db: Connection) -> int:
    """Its rows, with those that have been merged."""
    return db.one("SELECT coalesce(max(id), 0) FROM tbwatch_inbox") if db.dialect.uses_inbox else 0


def has_room(tip: Tip | None, points: int) -> bool:
    return points <= _FEW_POINTS and (not tip or tip.nth < _LONGEST_CHAIN)


def takes(db: Connection, piece: SeriesPiece) -> bool:
    """Of a piece that only lengthens its curve."""
    own = piece.series
    is_decided = bool(own.newest and own.newest.second_step is not None)
    return db.dialect.uses_inbox and is_decided and has_room(own.tip, len(piece.points))


def chain_of(piece: SeriesPiece) -> Chain:
    own = piece.series
    assert own.newest
    place = own.place_of(own.newest)
    return own.tip, [point + place for point in piece.points]


def put(db: Connection, chains: Sequence[Chain]) -> None:
    """Last in a write: the series do not learn of it."""
    if chains and (last_id := _link(db, chains)) >= _room(db):
        written = sum(len(points) for _, points in chains)
        _merge_longest(db, _MERGED_PER_POINT * written, until=_LEFT_OVER * last_id)


def points_of(db: Connection, series_id: int) -> list[Row]:
    if not db.dialect.uses_inbox:
        return []
    query = f"""
        SELECT {POINT} FROM (SELECT newest FROM tbwatch_waiting WHERE series_id = ?) AS waiting
        CROSS JOIN {WAITING_POINTS} ORDER BY id
    """
    return db.rows(query, series_id)


def merge(db: Connection, wanted: Iterable[Series]) -> None:
    """Nothing else may change a series that has points here."""
    if waiting := [own for own in wanted if own.tip]:
        append(db, [_piece(own, points_of(db, own.id)) for own in waiting])
        db.change_each("DELETE FROM tbwatch_waiting WHERE series_id = ?", ((own.id,) for own in waiting))
        for own in waiting:
            own.tip = None


def empty(db: Connection) -> None:
    """In transactions of its own."""
    is_empty = not db.dialect.uses_inbox
    while not is_empty:
        with db.writing():
            is_empty = _merge_longest(db, _MOST_ROWS // 20, until=0)


def _link(db: Connection, chains: Sequence[Chain]) -> int:
    """Add each series' points after its tip. Returns how many rows the inbox now has."""
    last_id = size(db)
    rows, newest = [], []
    for tip, points in chains:
        previous, nth = (tip.id, tip.nth) if tip else (None, 0)
        for point in points:
            last_id, nth = last_id + 1, nth + 1
            rows.append((last_id, previous, nth, *point))
            previous = last_id
        newest.append((points[0][SERIES_ID], last_id))
    db.change_each(_PUT, rows)
    db.change_each(_POINT_AT, newest)
    return last_id


def _piece(own: Series, rows: Iterable[Row]) -> SeriesPiece:
    assert own.newest
    return SeriesPiece.of(own, own.newest.file, [row[:FILE] for row in rows])


def _room(db: Connection) -> int:
    return int(min(_ROWS_PER_SERIES * db.one("SELECT count(*) FROM tbwatch_waiting"), _MOST_ROWS))


def _merge_longest(db: Connection, most: int, until: float) -> bool:
    """Merge about that many points. Once no more than `until` are left, start anew with those, and say so."""
    chains = db.rows(f"{_CHAINS} ORDER BY nth")
    left, chosen = sum(nth for nth, _ in chains), []
    while most > 0 and left > until:
        nth, series_id = chains.pop()
        most, left = most - nth, left - nth
        chosen.append(series_id)
    tags = defaultdict(list)
    for run_id, tag in db.rows_among("SELECT run_id, tag FROM tbwatch_series WHERE id IN ({})", chosen):
        tags[run_id].append(tag)
    merge(db, [own for run in tags for own in series.load(db, Files(db, run), tags[run]).values()])
    if left <= until:
        rest = [(None, points_of(db, series_id)) for _, series_id in chains]
        db.change("DELETE FROM tbwatch_inbox")  # For a whole table, SQLite need not write its pages.
        _link(db, rest)
    return left <= until
