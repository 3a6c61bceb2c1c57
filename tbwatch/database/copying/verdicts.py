"""Brings a run's verdicts and incidents. Nothing of that is news: the other store has told it."""

from collections.abc import Mapping
from typing import NamedTuple

from tbwatch.database import judgement
from tbwatch.database.connection import Connection, Row
from tbwatch.database.rows import RunRow
from tbwatch.verdict import Verdict

_REPORTERS = """
SELECT watcher, valid_for, valid_until, is_watching, is_gone
FROM tbwatch_verdicts JOIN tbwatch_reporters USING (watcher) WHERE run_id = ? ORDER BY watcher
"""
_REPORTED_AT = "SELECT valid_until - valid_for FROM tbwatch_reporters WHERE watcher = ?"
_PUT_REPORTER = """
INSERT INTO tbwatch_reporters (watcher, valid_for, valid_until, is_watching, is_gone) VALUES (?, ?, ?, ?, ?)
ON CONFLICT (watcher) DO UPDATE SET
    valid_for = excluded.valid_for, valid_until = excluded.valid_until, is_watching = excluded.is_watching,
    is_gone = excluded.is_gone
WHERE tbwatch_reporters.valid_until - tbwatch_reporters.valid_for < excluded.valid_until - excluded.valid_for
"""


class Verdicts(NamedTuple):
    """Of one run, in the store that is copied."""

    judged: judgement.Judgement
    reporters: list[Row]
    shown: list[Row]

    @classmethod
    def read(cls, db: Connection, run: RunRow) -> "Verdicts":
        shown = db.rows("SELECT watcher, heir FROM tbwatch_shown WHERE run_id = ?", run.id)
        return cls(judgement.load(db, [run], db.now())[run.id], db.rows(_REPORTERS, run.id), shown)

    def put_reporters(self, db: Connection) -> set[str]:
        """Before any other lock. Returns the watchers that have since reported to this store.

        The others may still be reporting to the old one, so their silence here is no news.
        """
        moved = set()
        for watcher, valid_for, valid_until, is_watching, is_gone in self.reporters:
            db.change(_PUT_REPORTER, watcher, valid_for, valid_until, is_watching * is_gone, is_gone)
            if db.one(_REPORTED_AT, watcher) > valid_until - valid_for:
                moved.add(watcher)
        return moved

    def put(self, db: Connection, run: RunRow, moved: set[str]) -> None:
        theirs = self.judged
        for watcher, verdict in theirs.verdicts.items():
            own = judgement.load(db, [run], db.now())[run.id]
            if not _is_newer(verdict, watcher, own.verdicts, has_moved=watcher in moved):
                continue
            own.take(watcher, verdict)
            own.incidents = theirs.incidents | own.incidents
            own.told = own.told or theirs.told
            own.decide(db)
            if own.verdicts == theirs.verdicts:
                ((own.shown, own.heir),), own.told = self.shown, theirs.told
            judgement.save(db, [own])


def _is_newer(verdict: Verdict, watcher: str, held: Mapping[str, Verdict], *, has_moved: bool) -> bool:
    if watcher not in held:
        return True
    written, held_written = verdict.last_write or 0, held[watcher].last_write or 0
    return verdict != held[watcher] and (written, not has_moved) > (held_written, False)
