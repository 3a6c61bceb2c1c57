"""Stores watchers' reports, and notes which watchers have vanished. Times are by the database's clock."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from tbwatch.analysis.informed import clipped
from tbwatch.database import judgement, notices, prune, rows, steps
from tbwatch.database.connection import Connection
from tbwatch.database.notices import Dated
from tbwatch.database.rows import RunRow
from tbwatch.model import Receipt, RunKey, labels_json
from tbwatch.verdict import Notice, Report, RunState, Verdict

_RENEW = """
INSERT INTO tbwatch_reporters VALUES (?, ?, ?, ?, 0) ON CONFLICT (watcher) DO UPDATE SET
    valid_for = excluded.valid_for, valid_until = excluded.valid_until, is_watching = excluded.is_watching,
    is_gone = 0
"""
_RUNNING = """
SELECT source, name FROM tbwatch_verdicts AS own JOIN tbwatch_runs AS runs ON runs.id = own.run_id
WHERE own.watcher = {watcher} AND own.state = 'running'
"""
# New points may have overtaken the verdict that is shown, or its watcher may be gone.
CONTESTED = f"""{_RUNNING} AND NOT EXISTS (
    SELECT 1 FROM tbwatch_shown JOIN tbwatch_verdicts USING (run_id, watcher)
    JOIN tbwatch_reporters USING (watcher)
    WHERE run_id = own.run_id AND state = 'running' AND valid_until >= {{now}}
)"""
_SOURCES_IF_THERE = """
SELECT DISTINCT source FROM tbwatch_reporters JOIN tbwatch_verdicts USING (watcher)
JOIN tbwatch_runs ON id = run_id WHERE watcher = ? AND valid_until >= ?
"""
# Points have the say on both, once there are any.
_DESCRIBE = """
UPDATE tbwatch_runs SET labels_id = ?, last_write = ?
WHERE id = ? AND NOT EXISTS (SELECT 1 FROM tbwatch_series WHERE run_id = tbwatch_runs.id)
"""
# A write takes it that a run's present labels are among those that it has used.
_USE_OWN_LABELS = """
INSERT INTO tbwatch_run_labels SELECT id, labels_id FROM tbwatch_runs WHERE id = ? ON CONFLICT DO NOTHING
"""
_TOLD_PARENT = """
SELECT 1 FROM tbwatch_folders JOIN tbwatch_shown USING (run_id) JOIN tbwatch_runs ON id = run_id
WHERE folder = ? AND source = ? AND told IS NOT NULL AND labels_id IS NOT NULL
"""


class Overdue(NamedTuple):
    watcher: str
    valid_for: float
    valid_until: float


def store(db: Connection, report: Report, receipt: Receipt | None) -> None:
    watcher, now = report.watcher, db.now()
    query = f"SELECT valid_until FROM tbwatch_reporters WHERE watcher = ?{db.for_update}"
    is_back = (db.one(query, watcher) or now) < now
    db.change(_RENEW, watcher, report.valid_for, now + report.valid_for, int(report.is_watching))
    new = {(verdict.source, verdict.run): clipped(verdict) for verdict in report.verdicts}
    others = (
        _running(db, watcher) if is_back else db.rows(CONTESTED.format(watcher="?", now="?"), watcher, now)
    )
    labels_ids = rows.labels_ids(db, (labels_json(verdict.labels) for verdict in new.values()))
    runs = rows.locked_runs(db, [*new, *others])
    unlisted = [verdict for name, verdict in new.items() if runs[name].labels_id is None]
    pruned = prune.stay_pruned(db, unlisted, receipt)
    changes = []
    for name, verdict in new.items():
        if name not in pruned:
            run, labels_id = runs[name], labels_ids[labels_json(verdict.labels)]
            last_write = run.last_write if verdict.last_write is None else min(verdict.last_write, now)
            changes.append((labels_id, last_write, run.id))
            runs[name] = run._replace(labels_id=labels_id)
    db.change_each(_DESCRIBE, changes)
    db.change_each(_USE_OWN_LABELS, (change[2:] for change in changes))
    steps.keep(db, [runs[name].id for name in new])
    _judge(db, runs, watcher, new, now, happened=now)


def is_anothers(db: Connection, watcher: str, admits: Callable[[str], bool]) -> bool:
    """Whether it is there and has running runs, and has never reported of a source that is admitted."""
    running = {source for source, _ in _running(db, watcher)}
    if not running or any(map(admits, running)):
        return False
    sources = [source for (source,) in db.rows(_SOURCES_IF_THERE, watcher, db.now())]
    return bool(sources) and not any(map(admits, sources))


def overdue(db: Connection, now: float) -> list[Overdue]:
    """Those that have yet to be given up."""
    query = (
        "SELECT watcher, valid_for, valid_until FROM tbwatch_reporters WHERE is_gone = 0 AND valid_until < ?"
    )
    return [Overdue(*row) for row in db.rows(query, now)]


def give_up(db: Connection, late: Overdue) -> None:
    """Unless it has reported meanwhile, or another server was quicker."""
    update = "UPDATE tbwatch_reporters SET is_gone = 1 WHERE watcher = ? AND valid_until = ? AND is_gone = 0"
    with db.writing():
        if db.change(update, late.watcher, late.valid_until):
            runs = rows.locked_runs(db, _running(db, late.watcher))
            _judge(db, runs, late.watcher, {}, db.now(), happened=late.valid_until)


def _running(db: Connection, watcher: str) -> list[RunKey]:
    return db.rows(_RUNNING.format(watcher="?"), watcher)


def _judge(
    db: Connection,
    runs: Mapping[RunKey, RunRow],
    watcher: str,
    new: Mapping[RunKey, Verdict],
    now: float,
    happened: float,
) -> None:
    found = judgement.load(db, runs.values(), now)
    dated = []
    for name, run in runs.items():
        own, verdict = found[run.id], new.get(name)
        first = None if watcher in own.verdicts else verdict
        if verdict:
            own.take(watcher, verdict)
        if not own.verdicts:  # It was pruned just now.
            rows.drop_if_unused(db, found.pop(run.id).run)
        elif (told := own.decide(db)) and run.labels_id is not None:
            dated += [Dated(each, min(happened, (first and _date(each, first)) or happened)) for each in told]
    judgement.save(db, found.values())
    notices.add(db, [each for each in dated if not _is_told_by_parent(db, each.notice)])


def _is_told_by_parent(db: Connection, notice: Notice) -> bool:
    """With shards, a folder's watcher does not know that the parent speaks for both."""
    return notice.event in set(RunState) and bool(db.rows(_TOLD_PARENT, notice.run, notice.source))


def _date(notice: Notice, first: Verdict) -> float | None:
    """A watcher's first verdict may be of long ago, as when it fills a new store."""
    dates = (each.wall_time for each in first.incidents if each.key == (notice.event, notice.step))
    return next(dates, None) or first.last_write
