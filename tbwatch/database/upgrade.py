"""Brings an older store up to date. Its `additions` come in one transaction.

The first released format kept all points in one table, and they are copied in steps that each commit.
The old tables stay, under other names and behind the views, until every point is copied. So a process that is
killed loses only its last step, and any number of processes can take turns.
"""

import json
import math
import sqlite3
import time
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import structlog

from tbwatch.analysis.curves import File
from tbwatch.common import pulse
from tbwatch.common.text import counted
from tbwatch.database import schema, steps
from tbwatch.database.additions import ADDITIONS, add_last
from tbwatch.database.connection import Connection, Row
from tbwatch.database.rows import USE_LABELS
from tbwatch.database.run_writer import RunWriter
from tbwatch.telemetry import systemd

log = structlog.get_logger()

_STEP = 50_000
_SAY_EVERY = 3.0
_OLD = {f"tbwatch_{name}": f"tbwatch_old_{name}" for name in ("points", "series", "files")}
_KEY = "series_id, file_id, byte_offset, ordinal, crc"
_NEXT = f"""
SELECT series_id, file_id, generation, crc,
    step, byte_offset, ordinal, ((crc + 2147483648) & 4294967295) - 2147483648, labels_id, wall_time, value
FROM tbwatch_old_points WHERE ({_KEY}) > (?, ?, ?, ?, ?) ORDER BY {_KEY} LIMIT {_STEP}
"""
_key_of = itemgetter(0, 1, 5, 6, 3)


class _Progress(NamedTuple):
    """In `tbwatch_meta`, under the key `upgrade`, for as long as one is under way."""

    copied: int = 0
    last_key: Row = (-1, 0, 0, 0, 0)


def first_version(db: Connection) -> int:
    """The oldest format that a release wrote."""
    return db.dialect.version - len(ADDITIONS) - 1


def finish(db: Connection, target: str) -> None:
    """Begin an upgrade or go on with one, if there is need."""
    has_begun = db.version < db.dialect.version and _begin(db)
    with db.reading():
        if not (progress := _progress(db)):
            if has_begun:
                log.info("database_upgraded", message=f"Upgraded {target}.")
            return
        total = db.one("SELECT count(*) FROM tbwatch_old_points")
    said_at = -math.inf
    while progress:
        if time.monotonic() >= said_at + _SAY_EVERY:
            said_at = time.monotonic()
            _say(target, progress.copied, total)
        pulse.still_working()
        progress = _take_turn(db, progress)
    log.info("database_upgraded", message=f"Upgraded {target}, with its {counted(total, 'point')}.")


def is_due(db: Connection) -> bool:
    """Or under way."""
    with db.reading():
        return db.version < db.dialect.version or _progress(db) is not None


def _begin(db: Connection) -> bool:
    """False if another process was quicker. The new version stops the writers of earlier releases."""
    version = db.dialect.version
    with db.transaction(writes=True):
        db.lock_schema()
        if (found := int(db.meta()["version"])) == first_version(db):
            db.supersede(_OLD, schema.tables(db.dialect))
            db.change("INSERT INTO tbwatch_meta VALUES ('upgrade', ?)", json.dumps(_Progress()))
        if found < version:
            add_last(db, version - found)
            db.change("UPDATE tbwatch_meta SET value = ? WHERE key = 'version'", str(version))
    db.version = version
    return found < version


def _take_turn(db: Connection, before: _Progress) -> _Progress | None:
    try:
        with db.writing():
            db.lock_schema()
            progress = _progress(db)
            return progress and _step(db, progress)
    except (OSError, sqlite3.Error):
        with db.reading():
            if (progress := _progress(db)) == before:
                raise
        return progress  # The lock was with another process that upgrades.


def _step(db: Connection, progress: _Progress) -> _Progress | None:
    if rows := db.rows(_NEXT, *progress.last_key):
        _copy(db, rows)
        progress = _Progress(progress.copied + len(rows), _key_of(rows[-1]))
        db.change("UPDATE tbwatch_meta SET value = ? WHERE key = 'upgrade'", json.dumps(progress))
        return progress
    for name, query in schema.views(db.dialect).items():
        db.replace_view(name, query)
    for table in _OLD.values():
        db.change(f"DROP TABLE {table}")
    db.change("DELETE FROM tbwatch_meta WHERE key = 'upgrade'")
    return None


def _copy(db: Connection, rows: list[Row]) -> None:
    query = "SELECT id, name FROM tbwatch_old_files WHERE id IN ({})"
    names: dict[int, str] = dict(db.rows_among(query, list({row[1] for row in rows})))
    query = "SELECT id, run_id, tag FROM tbwatch_old_series WHERE id IN ({})"
    series = {row[0]: row[1:] for row in db.rows_among(query, list({row[0] for row in rows}))}
    writers = {run_id: RunWriter(db, run_id) for run_id, _ in series.values()}
    for run_id, owned in groupby(sorted(series.values()), key=itemgetter(0)):
        writers[run_id].series([tag for _, tag in owned])
    for (series_id, file_id, generation), group in groupby(rows, key=itemgetter(0, 1, 2)):
        (run_id, tag), points = series[series_id], [row[4:] for row in group]
        writer = writers[run_id]
        file = writer.files.ensure(File(names[file_id], generation), points[0])
        writer.queue(writer.series([tag])[0], file, points)
    for writer in writers.values():
        writer.flush()
    steps.keep(db, list(writers))
    db.change_each(USE_LABELS, {(series[row[0]][0], row[4 + schema.LABELS_ID]) for row in rows})


def _progress(db: Connection) -> _Progress | None:
    saved = db.meta().get("upgrade")
    if saved is None:
        return None
    copied, last_key = json.loads(saved)
    return _Progress(copied, tuple(last_key))


def _say(target: str, copied: int, total: int) -> None:
    status = f"Upgrading {target}: {copied / (total or 1):.0%} of {counted(total, 'point')}"
    message = f"{status}. It is safe to stop: the next start goes on from here."
    log.info("database_upgrading", message=message, copied=copied, points=total)
    systemd.notify(status="Upgrading the database", extend_timeout_usec=300_000_000)
