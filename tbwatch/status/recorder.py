"""The watcher's side of `tbwatch status`. Its main thread looks on, so that delivery pays nothing."""

import os
import re
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from tbwatch.config.settings import SinkSettings
from tbwatch.deliver.worker import Worker
from tbwatch.errors import explain
from tbwatch.scan.scanner import Scanner
from tbwatch.status.notes import Notes, SinkNote, SourceNote, remove_notes, write_notes
from tbwatch.telemetry.metrics import Metrics
from tbwatch.version import __version__

_LOOK_EVERY = 0.5
_HUNG_AFTER = 60.0
_LONGEST_ERROR = 1000
_SECRET_NAME = re.compile(r"key|secret|token|password|credential|authorization|headers", re.I)
_SECRET_IN_URL = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=[?&])[\w-]+=[^\s'\"]+")


class Recorder:
    def __init__(
        self,
        directory: str,
        scanners: Sequence[Scanner],
        sinks: Sequence[tuple[Worker, SinkSettings]],
        metrics: Metrics,
        *,
        once: bool,
    ) -> None:
        self._directory = directory
        self._scanners = scanners
        self._sinks = sinks
        self._metrics = metrics
        self._once = once
        self._started_at = time.time()
        self._written: Notes | None = None
        self._look_at = 0.0
        self.look()
        if not self._written:  # The last process's notes must not pass for this one's.
            remove_notes(directory)

    def look(self) -> None:
        if time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + _LOOK_EVERY
            self._save(None)

    def stopped(self, exit_status: int) -> None:
        if not self._save(exit_status):  # Else it would seem to have been killed.
            remove_notes(self._directory)

    def _save(self, exit_status: int | None) -> bool:
        up = {
            s.labels["source"]: s.value
            for family in self._metrics.source_up.collect()
            for s in family.samples
        }
        notes = Notes(
            release=__version__,
            host=socket.gethostname(),
            pid=os.getpid(),
            once=self._once,
            started_at=self._started_at,
            stopped_at=None if exit_status is None else time.time(),
            exit_status=exit_status,
            sources=[_source(scanner, bool(up[scanner.settings.name])) for scanner in self._scanners],
            sinks=[_sink(*sink) for sink in self._sinks],
        )
        if notes != self._written:
            with suppress(OSError):  # The next look tries again.
                write_notes(self._directory, notes)
                self._written = notes
        return notes == self._written


def _source(scanner: Scanner, is_up: bool) -> SourceNote:
    settings = scanner.settings
    location, runs = settings.location, settings.selection.runs
    return SourceNote(
        name=settings.name,
        location=location.name,
        has_options=bool(location.options or any(location.secrets)),
        include_run=list(runs.include),
        exclude_run=list(runs.exclude),
        shard=list(runs.shard) if runs.shard else None,
        follow_symlinks=settings.follow_symlinks,
        max_record_size=settings.max_record_size,
        state="missing" if scanner.logdir.is_missing else "ok" if is_up else "failing",
    )


def _sink(worker: Worker, settings: SinkSettings) -> SinkNote:
    outlet = worker.outlet
    error, fault = outlet.error, outlet.last_fault
    message = (
        fault.message if fault else explain(error) if error else None
    )  # Dask's driver has only the error.
    return SinkNote(
        name=worker.name,
        kind=settings.kind,
        target=outlet.target,
        state="hung" if worker.pulse.stuck_for() > _HUNG_AFTER else "failing" if error else "ok",
        last_error=message and _without_secrets(message, settings.options)[:_LONGEST_ERROR],
        last_error_at=fault.at if fault else None,
        failing_since=fault.since if fault and error else None,
        refused={reason: count for reason, count in dict(outlet.refused).items() if count},
    )


def _without_secrets(message: str, options: Mapping[str, object]) -> str:
    """Our own sinks quote none, but a sink is anyone's code."""
    for secret in sorted(_secrets(options, is_secret=False), key=len, reverse=True):
        message = message.replace(secret, "***")
    return _SECRET_IN_URL.sub("***", message)


def _secrets(option: object, is_secret: bool) -> Iterator[str]:
    if isinstance(option, Mapping):
        for name, value in option.items():
            yield from _secrets(value, is_secret or bool(_SECRET_NAME.search(name)))
    elif is_secret and isinstance(option, str) and len(option) >= 6:  # A shorter one would only garble it.
        yield option
