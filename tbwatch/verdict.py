"""What tbwatch says of a run: its state and its incidents. Every output shows this one value."""

import json
from collections.abc import Mapping, Sequence
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple


class RunState(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    FAILED = "failed"
    ENDED = "ended"
    STALLED = "stalled"
    SILENT = "silent"


class Kind(StrEnum):
    """Of an incident."""

    NONFINITE = "nonfinite"
    DIVERGED = "diverged"
    OVERFIT = "overfit"
    SLOWDOWN = "slowdown"
    RESTART_LOOP = "restart_loop"


EVENTS: tuple[str, ...] = (*RunState, *Kind)
TOLD_BY_DEFAULT = frozenset(EVENTS) - {RunState.RUNNING, Kind.OVERFIT, Kind.SLOWDOWN}
CRITICAL: frozenset[str] = frozenset({RunState.FAILED, RunState.STALLED, Kind.NONFINITE})

MOST_INCIDENTS = 100  # Of one kind in one run. Later ones are not noted.


class Evidence(IntEnum):
    """The best that a state rests on."""

    NONE = 0  # Its watcher has vanished.
    FILES = 1
    PROCESS = 2  # Or the pod, for a sidecar.
    COMMAND = 3


class Incident(NamedTuple):
    kind: Kind
    tag: str  # Empty for a restart loop.
    step: int
    message: str  # A sentence with the tag, the step and the numbers. It does not name the run.
    wall_time: float | None  # Of the point that settled it, if that is a date.
    is_news: bool = False  # It happened while the run was watched, and no other run of its job has told it.

    @property
    def key(self) -> tuple[Kind, int]:
        """Within its run, whichever watcher found it."""
        return self.kind, self.step

    @property
    def occurrence(self) -> tuple[Kind, int, float | None]:
        """A run that is deleted and begun again may fail at the same step."""
        return self.kind, self.step, self.wall_time

    def as_shown(self) -> dict[str, object]:
        """As --json prints it."""
        return {"kind": self.kind, "tag": self.tag, "step": self.step, "message": self.message}


class Verdict(NamedTuple):
    source: str
    run: str
    labels: Mapping[str, str]
    state: RunState
    reason: str  # A sentence, such as "Its command exited with status 1."
    evidence: Evidence
    step: int | None  # This and `last_write` are from when the verdict last changed.
    last_write: float | None
    host: str  # The trainer's, from the file's name. It may be empty.
    start: str  # The name of its newest file, but for evaluations. It tells one start from the next.
    is_news: bool  # It came into this state while it was watched, and it speaks for its job.
    incidents: Sequence[Incident] = ()

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"incidents": [incident._asdict() for incident in self.incidents]}

    def as_text(self) -> str:
        """As it is stored."""
        return json.dumps(self.as_json(), separators=(",", ":"))

    @classmethod
    def from_text(cls, text: str) -> "Verdict":
        return cls.from_json(json.loads(text))

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Verdict":
        incidents = tuple(Incident(**each | {"kind": Kind(each["kind"])}) for each in fields["incidents"])
        typed = {"state": RunState(fields["state"]), "evidence": Evidence(fields["evidence"])}
        return cls(**{**fields, **typed, "incidents": incidents})


class Report(NamedTuple):
    """What a watcher tells a sink: the verdicts that have changed, or with none that it is still there."""

    watcher: str  # As in its receipt.
    verdicts: Sequence[Verdict]
    valid_for: float  # With no other report for that many seconds, its running runs are silent.
    is_watching: bool  # Else it is stopping or makes one pass, and the silence that follows is no news.


class Notice(NamedTuple):
    """One thing to tell a person."""

    id: str  # The same however often it is sent, and by whichever watcher.
    event: str  # A state or a kind.
    source: str
    run: str
    labels: Mapping[str, str]
    step: int | None
    host: str
    detail: str  # The verdict's reason, or the incident's message.
