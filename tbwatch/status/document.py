"""Puts the status together, as the document that --json prints. Its keys are promised."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from tbwatch.analysis.facts import LEAST_LIMIT
from tbwatch.common.text import as_unicode
from tbwatch.config.settings import SourceSettings
from tbwatch.errors import Exit
from tbwatch.health.database import read_verdicts
from tbwatch.model import Cursor, FileInfo
from tbwatch.selection import Globs
from tbwatch.status.latest import RunValues
from tbwatch.status.notes import Notes, SinkNote, SourceNote, UnreadableNotes, read_notes
from tbwatch.status.source import ShownSource
from tbwatch.status.stored import StoredFeed, StoredState, is_locked, read_stored
from tbwatch.storage.walk import neighbours_of
from tbwatch.verdict import RunState, Verdict

Document = dict[str, Any]
Note = TypeVar("Note", SourceNote, SinkNote)

_VERSION = 1
_FULL_BELOW = 1 << 16
_NOTHING_KNOWN = "Nothing is known of how the watcher and its sinks fared. See the watcher's log."
_FAILED_START = "The last start failed, as on a wrong setting or a port in use. The watcher's log says why."


def status_of(
    directory: str,
    configured: Sequence[SourceSettings],
    runs: Globs,
    tags: tuple[str, ...],
    limit: int | None,
) -> Document:
    # Before the notes and after them, so that neither a start nor a stop meanwhile looks like a kill.
    is_running, warnings = is_locked(directory), _disk_warnings(directory)
    try:
        notes = read_notes(directory)
    except UnreadableNotes as error:
        notes = None
        warnings.append(f"{error} {_NOTHING_KNOWN}")
    is_running |= is_locked(directory)
    if notes and notes.exit_status == Exit.USAGE:
        warnings.append(_FAILED_START)
    if notes and (notes.exit_status == Exit.USAGE or (is_running and notes.stopped_at)):
        notes = replace(notes, sources=_unproven(notes.sources), sinks=_unproven(notes.sinks))
    stored = read_stored(directory)
    if notes and notes.sources:
        sources = [ShownSource(note.name, note, stored, configured) for note in notes.sources]
    else:
        names = {*stored.files, *(source for _, _, source in stored.feeds)}
        sources = [ShownSource(name, None, stored, configured) for name in sorted(names)]
    if notes and not is_running:
        unnamed = {note.name: note for note in notes.sources if os.path.isabs(note.name)}
        neighbours = neighbours_of((note.location, note.runs) for note in unnamed.values())
        for source in sources:
            source.list_anew(neighbours if source.name in unnamed else ())
    # Before the runs, whose files are then looked at anew: a running watcher's cursors would be older.
    sinks = [_sink(note, sources, stored) for note in (notes and notes.sinks) or _unknown_sinks(stored)]
    matching = [(source, run) for source in sources for run in source.runs if runs.admits(run)]
    matching.sort(key=lambda pair: (-_last_write(pair[0].runs[pair[1]]), pair[1]))
    shown = [run for source in sources for run in _runs(source, matching[:limit], tags)]
    verdicts = read_verdicts(directory, [(run["source"], run["run"]) for run in shown])
    shown = [run | _health(verdicts.get((run["source"], run["run"])), run, is_running) for run in shown]
    return {
        "version": _VERSION,
        "time": time.time(),
        "state_directory": as_unicode(directory),
        "watcher": _watcher(notes, is_running),
        "warnings": warnings,
        "sinks": sinks,
        "sources": list(map(_source, sources)),
        "matching_runs": len(matching),
        "runs": sorted(shown, key=lambda run: (-run["last_write"], run["run"])),
    }


def is_healthy(status: Document) -> bool:
    """Each warning is a fault, or says that one would not show."""
    states = {part["state"] for part in (*status["sinks"], *status["sources"])}
    errors = [part["error"] for part in (*status["sources"], *status["runs"])]
    return not (status["warnings"] or states & {"failing", "hung", "missing"} or any(errors))


def _disk_warnings(directory: str) -> list[str]:
    with suppress(OSError):
        if (usage := shutil.disk_usage(directory)).total and usage.free < _FULL_BELOW:
            return ["The state's disk is full, so what follows may be out of date. Free some space."]
    return []


def _watcher(notes: Notes | None, is_running: bool) -> Document:
    if is_running and notes and notes.stopped_at:  # They are the last process's, as during `reset`.
        notes = None
    ending = "unknown" if not notes else "stopped" if notes.stopped_at else "killed"
    keys = ("release", "host", "pid", "once", "started_at", "stopped_at", "exit_status")
    return {"state": "running" if is_running else ending, **{key: getattr(notes, key, None) for key in keys}}


def _unproven(notes: list[Note]) -> list[Note]:
    """`ok` says nothing if it is from a start that failed, or from the process before the one that runs."""
    return [replace(note, state="unknown") if note.state == "ok" else note for note in notes]


def _unknown_sinks(stored: StoredState) -> list[SinkNote]:
    return [SinkNote(s.name, s.kind, s.target, "unknown", None, None, None, {}) for s in stored.sinks]


def _sink(note: SinkNote, sources: Sequence[ShownSource], stored: StoredState) -> Document:
    lags = []
    for source in sources:
        feed = stored.feeds.get((note.kind, note.target, source.name))
        if feed is None and source.note:  # It was reset.
            feed = StoredFeed([], {})
        for run, files in source.runs.items():
            if feed and all(globs.admits(run) for globs in feed.runs):
                lags += [_lag(file, feed.cursors.get(file.path, Cursor())) for file in files]
    return {
        "name": note.name,
        "kind": note.kind,
        "target": as_unicode(note.target),
        "state": note.state,
        "lag_bytes": sum(lags),
        "lag_files": sum(map(bool, lags)),
        "last_error": note.last_error,
        "last_error_at": note.last_error_at,
        "failing_since": note.failing_since,
        "refused": note.refused,
    }


def _lag(file: FileInfo, cursor: Cursor) -> int:
    """A cut last record is no lag. Versions are not compared: the two rows are stored at different times."""
    return 0 if cursor.version and cursor.size == file.size else max(0, file.size - cursor.offset)


def _source(source: ShownSource) -> Document:
    files = [file for run in source.runs.values() for file in run]
    return {
        "name": source.name,
        "location": source.place and as_unicode(source.place),
        "state": source.note.state if source.note else "unknown",
        "listed_anew": source.is_listed_anew,
        "runs": len(source.runs),
        "files": len(files),
        "bytes": sum(file.size for file in files),
        "error": source.error,
    }


def _runs(
    source: ShownSource, shown: Sequence[tuple[ShownSource, str]], tags: tuple[str, ...]
) -> list[Document]:
    names = [run for owner, run in shown if owner is source]
    results = source.latest(names, tags)
    return [_run(source, run, results.get(run) or source.error) for run in names]


def _run(source: ShownSource, run: str, result: RunValues | str | None) -> Document:
    latest = result if isinstance(result, RunValues) else RunValues([], None, is_complete=False)
    return {
        "source": source.name,
        "run": run,
        "last_write": _last_write(source.runs[run]),
        "step": latest.step,
        "latest": [value._asdict() for value in latest.values],
        "latest_is_complete": latest.is_complete,
        "error": result if isinstance(result, str) else None,
    }


def _health(verdict: Verdict | None, run: Document, is_watched: bool) -> Document:
    """As the watcher last judged it."""
    if not verdict:
        return {"state": None, "reason": None, "incidents": []}
    is_stale = not is_watched and time.time() > run["last_write"] + LEAST_LIMIT
    if is_stale and verdict.state is RunState.RUNNING:
        verdict = verdict._replace(state=RunState.SILENT, reason="It was running when it was last watched.")
    incidents = [incident.as_shown() for incident in verdict.incidents]
    return {"state": verdict.state, "reason": verdict.reason, "incidents": incidents}


def _last_write(files: Sequence[FileInfo]) -> float:
    return max(file.modified for file in files)
