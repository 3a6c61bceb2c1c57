"""Live points wait in one narrow table, and join their curves in bulk.

A point in its curve's own place would cost a page of the disk for each series and commit. Only points that
lengthen a curve wait here. `tbwatch_waiting` says which rows of each series still count: the others are
merged, and go once no older row is left.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tbwatch.database import series
from tbwatch.database.append import Piece, append
from tbwatch.database.connection import Connection, Row
from tbwatch.database.files import Files
from tbwatch.database.schema import FILE, POINT, SERIES_ID
from tbwatch.database.series import Series, Tip

EMPTIED_AFTER = 60.0  # Seconds with no write.

_FEW_POINTS = 32  # More of one series in one write are worth their page.
_ROWS_PER_SERIES, _MOST_ROWS = 200, 100_000  # A query reads all of the inbox.
_MERGED_AT_ONCE = 32  # Series, so that no write takes long.

_NOTE = """
INSERT INTO tbwatch_waiting VALUES (?, ?, ?, ?)
ON CONFLICT (series_id) DO UPDATE
SET newest = excluded.newest, points = tbwatch_waiting.points + excluded.points
"""
_LAST_ID = "SELECT coalesce(max(id), 0) FROM tbwatch_inbox"


def takes(db: Connection, piece: Piece) -> bool:
    """Of a piece that only lengthens its curve."""
    own, _, points, _ = piece
    return (
        db.dialect.uses_inbox and len(points) <= _FEW_POINTS and bool(own.newest and own.newest.second_step)
    )


def put(db: Connection, pieces: Sequence[Piece]) -> None:
    if not pieces:
        return
    last_id = db.one(_LAST_ID)
    rows: list[Row] = []
    notes = []
    for own, _, points, _ in pieces:
        assert own.newest
        place = own.place_of(own.newest)
        notes.append((own.id, last_id + len(rows) + 1, last_id + len(rows) + len(points), len(points)))
        rows += (point + place for point in points)
        own.tip = Tip(*points[-1][:3])
    db.put_points("tbwatch_inbox", rows)  # The ids follow the last.
    db.change_each(_NOTE, notes)


def points_of(db: Connection, series_ids: Sequence[int]) -> dict[int, list[Row]]:
    query = "SELECT series_id, oldest FROM tbwatch_waiting WHERE series_id IN ({})"
    oldest: dict[int, int] = dict(db.rows_among(query, series_ids))
    found: dict[int, list[Row]] = defaultdict(list)
    query = f"SELECT id, {POINT} FROM tbwatch_inbox WHERE id >= ? AND series_id IN ({{}}) ORDER BY id"
    for row in db.rows_among(query, list(oldest), min(oldest.values(), default=0)):
        if row[0] >= oldest[row[1 + SERIES_ID]]:
            found[row[1 + SERIES_ID]].append(row[1:])
    return found


def merge(db: Connection, wanted: Iterable[Series]) -> None:
    """Nothing else may change a series that has points here."""
    if waiting := [own for own in wanted if own.tip]:
        points = points_of(db, [own.id for own in waiting])
        append(db, [_piece(own, points[own.id]) for own in waiting])
        db.change_each("DELETE FROM tbwatch_waiting WHERE series_id = ?", ((own.id,) for own in waiting))
        for own in waiting:
            own.tip = None


def make_room(db: Connection, written: int) -> None:
    """After a write of that many points: merge the series that have waited longest."""
    first, last = db.one("SELECT min(id) FROM tbwatch_inbox"), db.one(_LAST_ID)
    if first is None or last - first < _ROWS_PER_SERIES:
        return
    room = min(_ROWS_PER_SERIES * db.one("SELECT count(*) FROM tbwatch_waiting"), _MOST_ROWS)
    if last - first >= room:
        _merge_older(db, last - room + 1, _MERGED_AT_ONCE + written // 2)


def empty(db: Connection) -> None:
    """In a transaction of its own."""
    if db.dialect.uses_inbox:
        with db.writing():
            _merge_older(db, db.one(_LAST_ID), _MOST_ROWS)


def _piece(own: Series, rows: Iterable[Row]) -> Piece:
    assert own.newest
    return Piece.of(own, own.newest.file, [row[:FILE] for row in rows])


def _merge_older(db: Connection, until: int, most: int) -> None:
    query = """
        SELECT run_id, tag FROM tbwatch_waiting CROSS JOIN tbwatch_series WHERE id = series_id AND oldest <= ?
        ORDER BY oldest LIMIT ?
    """
    tags = defaultdict(list)
    for run_id, tag in db.rows(query, until, most):
        tags[run_id].append(tag)
    merge(db, [own for run in tags for own in series.load(db, Files(db, run), tags[run]).values()])
    oldest = db.one("SELECT min(oldest) FROM tbwatch_waiting")
    db.change("DELETE FROM tbwatch_inbox WHERE id < ?", db.one(_LAST_ID) + 1 if oldest is None else oldest)
