"""The curves of one file. Ranks that write at the same time have a lane each, and a resume inherits one."""

from collections import defaultdict
from collections.abc import Mapping
from math import inf
from typing import Any

from tbwatch.analysis.incidents.alarms import Alarm
from tbwatch.analysis.incidents.columns import Column
from tbwatch.analysis.incidents.diverged import Divergence, LearningRate
from tbwatch.analysis.incidents.followed import Followed
from tbwatch.analysis.incidents.overfit import History, Overfit, Training
from tbwatch.analysis.incidents.saved import pack, plain, unpack
from tbwatch.analysis.incidents.slowdown import Pace
from tbwatch.verdict import Kind

MOST_SPANS = 32


class Lane:
    def __init__(self, saved: Any = None) -> None:
        saved = saved or {}

        def by_tag(name: str, kind: type) -> defaultdict[str, Any]:
            return defaultdict(kind, {tag: unpack(kind, each) for tag, each in saved.get(name, {}).items()})

        self.file: int = saved.get("file", 0)
        self.time = float(saved.get("time", 0))  # Of its last point.
        self.divergences: dict[str, Divergence] = by_tag("divergences", Divergence)
        self.paces: dict[str, Pace] = by_tag("paces", Pace)
        self.histories: dict[str, History] = by_tag("histories", History)
        self.overfits: dict[str, Overfit] = by_tag("overfits", Overfit)
        self.learning_rate = unpack(LearningRate, saved.get("learning_rate", {}))
        # From when each alarm lasts, and from when to when the last ones did.
        self.lasting = {(Kind(kind), tag): float(since) for kind, tag, since in saved.get("lasting", ())}
        self.spans = [(Kind(kind), float(since), float(end)) for kind, since, end in saved.get("spans", ())]

    def save(self) -> dict[str, Any]:
        tables: dict[str, Mapping[str, object]] = {
            "divergences": self.divergences,
            "paces": self.paces,
            "histories": self.histories,
            "overfits": self.overfits,
        }
        return {
            "file": self.file,
            "time": plain(self.time),
            **{name: {tag: pack(each) for tag, each in table.items()} for name, table in tables.items()},
            "learning_rate": pack(self.learning_rate),
            "lasting": [[kind.value, tag, plain(since)] for (kind, tag), since in self.lasting.items()],
            "spans": [[kind.value, plain(since), plain(end)] for kind, since, end in self.spans],
        }

    def add(
        self, columns: Mapping[str, Column], followed: Followed, should_fall: bool, sibling: Training | None
    ) -> list[Alarm]:
        alarms: list[Alarm] = []
        rate = followed.learning_rate
        last_raise = self.learning_rate.add(columns.get(rate) if rate else None)
        for tag in followed.training:
            if column := columns.get(tag):
                if should_fall:
                    alarms += self.divergences[tag].add(column, last_raise)
                    self.histories[tag].add(column)
                if "rl" not in followed.shown:  # There, steps get slower as episodes grow.
                    alarms += self.paces[tag].add(column)
        for tag in followed.evaluation if should_fall else ():
            if column := columns.get(tag):
                partner = followed.partner(tag)
                training = (
                    Training(partner, self.histories[partner], columns.get(partner)) if partner else sibling
                )
                if training:
                    alarms += self.overfits[tag].add(column, training)
        return alarms

    def pass_to(self, file: int) -> "Lane":
        """A copy, since this file may yet write again."""
        heir = Lane(self.save() | {"file": file})
        for each in heir.divergences.values():
            each.restarts, each.is_inherited = 0, True
        return heir

    def keep_only(self, followed: Followed) -> None:
        for table in self.divergences, self.paces, self.histories, self.overfits:
            for tag in [tag for tag in table if tag not in followed]:
                del table[tag]
        self.lasting = {key: since for key, since in self.lasting.items() if key[1] in followed}

    def note(self, alarm: Alarm) -> None:
        key = alarm.kind, alarm.tag
        if alarm.message:
            self.lasting[key] = alarm.since
        elif key in self.lasting:
            self.spans = [*self.spans[1 - MOST_SPANS :], (alarm.kind, self.lasting.pop(key), alarm.time)]

    def has_seen(self, alarm: Alarm, is_own: bool) -> bool:
        """Whether an alarm of that kind lasted here at the same time."""
        lasting = [
            (kind, -inf, inf) if is_own else (kind, since, self.time)
            for (kind, _), since in self.lasting.items()
        ]
        return any(
            kind is alarm.kind and since <= alarm.time and alarm.since < end
            for kind, since, end in self.spans + lasting
        )
