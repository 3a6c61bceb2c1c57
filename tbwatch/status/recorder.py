"""The watcher's side of `tbwatch status`: keeps `status.json` in step with its status."""

import os
import socket
import time
from collections.abc import Container

from tbwatch.common.secrets import blanked, secrets_among
from tbwatch.errors import Exit, explain
from tbwatch.status.notes import Notes, SinkNote, SourceNote, write_notes
from tbwatch.telemetry.status import SinkStatus, SourceStatus, Status
from tbwatch.version import __version__

_LONGEST_ERROR = 1000


class Recorder:
    def __init__(self, directory: str, sinks: Container[str], status: Status, once: bool) -> None:
        """`sinks` names those whose cursors are in this state."""
        self._directory = directory
        self._sinks = sinks
        self._once = once
        self._started_at = time.time()
        self._written: Notes | None = None
        self.save(status)

    def save(self, status: Status, exit_status: Exit | None = None) -> None:
        notes = Notes(
            release=__version__,
            host=socket.gethostname(),
            pid=os.getpid(),
            once=self._once,
            started_at=self._started_at,
            stopped_at=None if exit_status is None else time.time(),
            exit_status=None if exit_status is None else int(exit_status),
            sources=[_source(source) for source in status.sources],
            sinks=[_sink(sink) for sink in status.sinks if sink.name in self._sinks],
        )
        if notes != self._written:  # After a failure, the next look tries again.
            self._written = notes if write_notes(self._directory, notes) else None

    def forget(self) -> None:
        """The file is gone."""
        self._written = None


def _source(source: SourceStatus) -> SourceNote:
    settings = source.settings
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
        state="missing" if source.is_missing else "failing" if source.faults or source.is_hung else "ok",
    )


def _sink(sink: SinkStatus) -> SinkNote:
    fault = sink.last_fault
    # Dask's driver has only the error.
    message = fault.message if fault else explain(sink.error) if sink.error else None
    return SinkNote(
        name=sink.name,
        kind=sink.settings.kind,
        target=sink.target,
        state="hung" if sink.is_hung else "failing" if sink.error else "ok",
        # Our own sinks quote no secret, but a sink is anyone's code.
        last_error=message and blanked(message, secrets_among(sink.settings.options))[:_LONGEST_ERROR],
        last_error_at=fault.at if fault else None,
        failing_since=fault.since if fault and not sink.is_up else None,
        refused=dict(sink.refused),
    )
