"""All that watchers have said of one run, to and from its rows: which verdict is shown, and what is news."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from tbwatch.analysis.informed import Progress, best_informed, without_watcher
from tbwatch.analysis.news import news, state_id
from tbwatch.database import catalog
from tbwatch.database.connection import Connection
from tbwatch.database.rows import RunRow
from tbwatch.verdict import MOST_INCIDENTS, Evidence, Incident, Kind, Notice, Verdict

MOST_WATCHERS = 8  # Of one run. The verdict that has gone unchanged for longest makes way.

_VERDICTS = """
SELECT run_id, watcher, nth, json, valid_until, is_gone * is_watching
FROM tbwatch_verdicts JOIN tbwatch_reporters USING (watcher) WHERE run_id IN ({}) ORDER BY nth
"""
_INCIDENTS = """
SELECT run_id, kind, tag, step, message, wall_time, is_news FROM tbwatch_incidents WHERE run_id IN ({})
"""
_SHOW = """
INSERT INTO tbwatch_shown VALUES (?, ?, ?, ?)
ON CONFLICT (run_id) DO UPDATE SET watcher = excluded.watcher, heir = excluded.heir, told = excluded.told
"""


class _Absence(Enum):
    OVERDUE = auto()  # It said that it stops, or it may only have been unable to reach the store.
    VANISHED = auto()


@dataclass
class Judgement:
    """For one transaction, which holds the run's lock."""

    run: RunRow
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # By watcher, with the newest last.
    absent: dict[str, _Absence] = field(default_factory=dict)
    incidents: dict[tuple[Kind, int], Incident] = field(default_factory=dict)
    told: Verdict | None = None  # The last one shown that was news.
    nth: int = 0
    shown: str = ""
    heir: str = ""  # Whose verdict counts once the watcher of the shown one is gone.
    sender: str | None = None  # The watcher whose verdict has just come.
    dropped: list[str] = field(default_factory=list)
    stored_incidents: dict[tuple[Kind, int], Incident] = field(default_factory=dict)

    def take(self, watcher: str, verdict: Verdict) -> None:
        """An incident that a watcher takes back goes, unless another has it too."""
        before = self.verdicts.pop(watcher, None)
        self.verdicts[watcher], self.sender = verdict, watcher
        held = {incident.key for each in self.verdicts.values() for incident in each.incidents}
        for key in {incident.key for incident in before.incidents} - held if before else ():
            self.incidents.pop(key, None)
        counts = Counter(kind for kind, _ in self.incidents)
        for incident in verdict.incidents:
            if known := self.incidents.get(incident.key):
                self.incidents[incident.key] = incident._replace(is_news=incident.is_news or known.is_news)
            elif counts[incident.kind] < MOST_INCIDENTS:
                self.incidents[incident.key] = incident
                counts[incident.kind] += 1

    def decide(self, db: Connection) -> list[Notice]:
        standing = {watcher: self._standing(watcher) for watcher in self.verdicts}
        points = Progress()
        if len(standing) > 1 or self.absent:
            points = Progress(
                catalog.summaries(db, [self.run.id])[self.run.id].last_step, self.run.last_write
            )
        self.shown = best_informed(standing, points)
        after = standing[self.shown]
        self.heir = best_informed(standing | {self.shown: without_watcher(after)}, points)
        if len(standing) > MOST_WATCHERS:
            self.dropped.append(next(each for each in standing if each not in (self.shown, self.heir)))
        # A watcher that came later may know more of a state, and not know that it is news.
        is_news = after.is_news or any(
            each.is_news and state_id(each) == state_id(after) for each in standing.values()
        )
        after = after._replace(is_news=is_news, incidents=())
        if after.evidence is Evidence.NONE and points.step is not None:
            after = after._replace(step=points.step)
        known = [incident for incident in self.stored_incidents.values() if incident.is_news]
        quiet = after._replace(is_news=False)
        found = news(quiet._replace(incidents=known), quiet._replace(incidents=[*self.incidents.values()]))
        found += news(self.told, after)
        self.told = after if is_news else self.told
        return found

    def _standing(self, watcher: str) -> Verdict:
        if not (absence := self.absent.get(watcher)):
            return self.verdicts[watcher]
        return without_watcher(self.verdicts[watcher], is_news=absence is _Absence.VANISHED)


def load(db: Connection, runs: Iterable[RunRow], now: float) -> dict[int, Judgement]:
    found = {run.id: Judgement(run) for run in runs}
    for run_id, watcher, nth, text, valid_until, has_vanished in db.rows_among(_VERDICTS, list(found)):
        own = found[run_id]
        own.verdicts[watcher], own.nth = Verdict.from_text(text), nth
        if has_vanished or valid_until < now:
            own.absent[watcher] = _Absence.VANISHED if has_vanished else _Absence.OVERDUE
    known = [run_id for run_id, own in found.items() if own.verdicts]
    for run_id, kind, *rest, is_news in db.rows_among(_INCIDENTS, known):
        incident = Incident(Kind(kind), *rest)._replace(is_news=bool(is_news))
        found[run_id].incidents[incident.key] = found[run_id].stored_incidents[incident.key] = incident
    for run_id, told in db.rows_among("SELECT run_id, told FROM tbwatch_shown WHERE run_id IN ({})", known):
        found[run_id].told = told and Verdict.from_text(told)
    return found


def save(db: Connection, judged: Collection[Judgement]) -> None:
    new = [(own, own.sender, own.verdicts[own.sender]) for own in judged if own.sender is not None]
    db.change_each(
        "DELETE FROM tbwatch_verdicts WHERE run_id = ? AND watcher = ?",
        ((own.run.id, each) for own in judged if own.nth for each in (own.sender, *own.dropped)),
    )
    db.change_each(
        "INSERT INTO tbwatch_verdicts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (
                own.run.id,
                watcher,
                own.nth + 1,
                str(each.state),
                each.reason,
                each.host,
                each.step,
                each.as_text(),
            )
            for own, watcher, each in new
        ),
    )
    db.change_each(
        _SHOW, ((own.run.id, own.shown, own.heir, own.told and own.told.as_text()) for own in judged)
    )
    changed = [own for own in judged if own.incidents != own.stored_incidents]
    db.change_each("DELETE FROM tbwatch_incidents WHERE run_id = ?", ((own.run.id,) for own in changed))
    db.change_each(
        "INSERT INTO tbwatch_incidents VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            (own.run.id, str(kind), step, tag, message, wall_time, int(is_news))
            for own in changed
            for kind, tag, step, message, wall_time, is_news in own.incidents.values()
        ),
    )
