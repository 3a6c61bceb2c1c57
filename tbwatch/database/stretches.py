"""Summaries of stretches, to and from their rows."""

from collections.abc import Iterable

from tbwatch.analysis.curves import Moment, Stretch
from tbwatch.database.connection import Connection, Row, as_float
from tbwatch.database.files import Files

_SUMMARY = (
    "began_at", "first_offset", "first_ordinal", "ended_at", "last_offset", "last_ordinal",
    "first_step", "last_step", "second_step", "points", "rolls_back", "reached", "top",
)  # fmt: skip
COLUMNS = ", ".join(f"stretches.{name}" for name in ("file", "stretch", *_SUMMARY))
_SAVE = f"""
INSERT INTO tbwatch_stretches VALUES (?, ?, ?{", ?" * len(_SUMMARY)})
ON CONFLICT (series_id, file, stretch)
DO UPDATE SET {", ".join(f"{each} = excluded.{each}" for each in _SUMMARY)}
"""


def load(db: Connection, files: Files, series_id: int, rest: str = "", *parameters: object) -> list[Stretch]:
    """`rest` goes on from the condition on the series."""
    query = f"SELECT {COLUMNS} FROM tbwatch_stretches AS stretches WHERE series_id = ? {rest}"
    rows = db.rows(query, series_id, *parameters)
    files.load(row[0] for row in rows)
    return [from_row(files, row) for row in rows]


def last_in(db: Connection, files: Files, series_id: int, number: int) -> Stretch | None:
    found = load(db, files, series_id, "AND file = ? ORDER BY stretch DESC LIMIT 1", number)
    return found[0] if found else None


def at(db: Connection, files: Files, series_id: int, number: int, index: int) -> Stretch | None:
    found = load(db, files, series_id, "AND file = ? AND stretch = ?", number, index)
    return found[0] if found else None


def save(db: Connection, rows: Iterable[Row]) -> None:
    db.change_each(_SAVE, rows)


def from_row(files: Files, row: Row) -> Stretch:
    file = files[row[0]]
    began = Moment(file, as_float(row[2]), row[3], row[4])
    ended = Moment(file, as_float(row[5]), row[6], row[7])
    return Stretch(row[1], began, ended, *row[8:])


def as_row(files: Files, series_id: int, stretch: Stretch) -> Row:
    began, ended = stretch.began, stretch.ended
    return (
        series_id, files.number(stretch.file), stretch.index,
        began.wall_time, began.byte_offset, began.ordinal, ended.wall_time, ended.byte_offset, ended.ordinal,
        stretch.first_step, stretch.last_step, stretch.second_step, stretch.points, int(stretch.rolls_back),
        None if stretch.index else stretch.reached,  # Only a file's first stretch has a use for it.
        stretch.top,
    )  # fmt: skip
