"""The notes of pruned files. What either store has pruned does not come back by a copy."""

from collections.abc import Sequence
from functools import partial

from tbwatch.analysis.curves import is_date
from tbwatch.database import prune
from tbwatch.database.connection import Connection, Row, as_float
from tbwatch.database.copying.contents import Content
from tbwatch.database.copying.origin import Origin
from tbwatch.database.prune import PrunedFile
from tbwatch.database.schema import BYTE_OFFSET, WALL_TIME
from tbwatch.model import RunKey

_NEXT = f"SELECT id, {prune.MARK} FROM tbwatch_pruned WHERE id > ? ORDER BY id LIMIT 2000"
_STORED = """
SELECT source, runs.name, files.name FROM tbwatch_runs AS runs
JOIN tbwatch_files AS files ON files.run_id = runs.id WHERE runs.name IN ({})
"""


def copy(origin: Origin, db: Connection) -> None:
    """But for files of which the target has a note or points."""
    after = 0
    while page := origin.read(partial(origin.rows, _NEXT, after)):
        after, runs = page[-1][0], {row[1:3] for row in page}
        with db.writing():
            known = {*prune.pruned_files(db, runs), *db.rows_among(_STORED, [run for _, run in runs])}
            db.change_each(prune.PUT_MARK, (row[1:] for row in page if row[1:4] not in known))


def only_in(db: Connection, other: Connection, run: RunKey) -> dict[str, PrunedFile]:
    """By the file's name. The other store's points came after its own notes."""
    theirs = prune.pruned_files(other, [run])
    return {
        key[2]: mark
        for key, mark in prune.pruned_files(db, [run]).items()
        if key not in theirs or theirs[key][2:] != mark[2:]  # A head may be learnt later.
    }


def uncovered(mark: PrunedFile, file: Sequence[Content], content: Content, points: list[Row]) -> list[Row]:
    """Of some points in one content of a file. A note is of the file's last content, and stands for all."""

    def is_marked(each: Content) -> bool:
        if None in (each.head, mark.head):
            return each.known == (mark.known_offset, mark.known_crc)
        return each.head == mark.head

    marked = next(filter(is_marked, file), None)
    if not marked or content.generation > marked.generation:
        return points
    if content.generation < marked.generation:
        return []
    last = as_float(mark.last_wall_time)
    return [
        point
        for point in points
        if point[BYTE_OFFSET] > mark.last_offset or (is_date(time := point[WALL_TIME]) and time > last)
    ]
