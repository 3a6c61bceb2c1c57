"""The status for people."""

import math
from collections.abc import Iterator

from tbwatch.common.text import byte_size, counted, tag_name
from tbwatch.status.document import Document
from tbwatch.status.layout import number, own_parts, paragraph, span, table
from tbwatch.verdict import CRITICAL

_VALUE_LINES = 30  # For all runs together, unless tags are asked for.
_INCIDENTS = 3  # The last of each run.


def status_lines(status: Document, width: int | None, *, has_tags: bool) -> Iterator[str]:
    for sentence in (_watcher(status), *status["warnings"]):
        yield from paragraph(sentence, width)
    for section in (_sinks(status, width), _sources(status, width), _runs(status, width, has_tags)):
        yield ""
        yield from section


def _watcher(status: Document) -> str:
    watcher, now = status["watcher"], status["time"]
    name = "tbwatch --once" if watcher["once"] else "tbwatch"
    process = f"pid {watcher['pid']} on {watcher['host']}"
    if watcher["state"] == "running":
        age = watcher["started_at"] and span(now - watcher["started_at"])
        return f"{name} is running" + (f": {process}, for {age}." if age else ".")
    if watcher["state"] == "stopped":
        text = (
            f"{name} stopped {span(now - watcher['stopped_at'])} ago, with status {watcher['exit_status']}."
        )
    elif watcher["state"] == "killed":
        text = f"{name} was killed, or its machine went down: {process} left no word of a stop."
    else:
        text = "tbwatch is not running."
    if not all(source["listed_anew"] for source in status["sources"]):
        text += " Lag and the list of runs are as it last saw them."
    return text


def _sinks(status: Document, width: int | None) -> Iterator[str]:
    rows = [("SINK", "STATE", "LAG", "TARGET")]
    for sink in status["sinks"]:
        lag = f"{byte_size(sink['lag_bytes'])} in {counted(sink['lag_files'], 'file')}"
        rows.append(
            (sink["name"], _state(sink, status), lag if sink["lag_bytes"] else "none", sink["target"])
        )
    lines = table(rows, width, right=[2])
    yield next(lines)
    for sink, line in zip(status["sinks"], lines, strict=True):
        yield line
        if sink["last_error"]:
            when = "Last error"
            if sink["failing_since"] and status["watcher"]["state"] == "running":
                when = f"Failing for {span(status['time'] - sink['failing_since'])}"
            elif sink["last_error_at"]:
                when += f", {span(status['time'] - sink['last_error_at'])} ago"
            yield from paragraph(f"{when}: {sink['last_error']}", width, "  ")
        if refused := ", ".join(f"{count:,} {reason}" for reason, count in sink["refused"].items()):
            yield from paragraph(f"Refused points: {refused}", width, "  ")


def _state(part: Document, status: Document) -> str:
    is_current = status["watcher"]["state"] == "running" or part["state"] == "unknown"
    return f"{'' if is_current else 'was '}{part['state']}"


def _sources(status: Document, width: int | None) -> Iterator[str]:
    rows = [("SOURCE", "STATE", "RUNS", "FILES", "SIZE")]
    for source in status["sources"]:
        name = source["name"] + (
            "" if source["location"] in (None, source["name"]) else f" ({source['location']})"
        )
        counts = (f"{source['runs']:,}", f"{source['files']:,}", byte_size(source["bytes"]))
        rows.append((name, _state(source, status), *counts))
    lines = table(rows, width, right=[2, 3, 4])
    yield next(lines)
    for source, line in zip(status["sources"], lines, strict=True):
        yield line
        if source["state"] == "failing":
            yield from paragraph(
                "The watcher cannot read all of it: see `source_failing` in its log.", width, "  "
            )
        if source["error"]:
            yield from paragraph(f"No latest values: {source['error']}", width, "  ")


def _runs(status: Document, width: int | None, has_tags: bool) -> Iterator[str]:
    if not (runs := status["runs"]):
        has_runs = any(source["runs"] for source in status["sources"])
        yield (
            "No run matches. A glob covers the whole name, as in --run '*lr*'."
            if has_runs
            else "No runs yet."
        )
        return
    most = None if has_tags else max(3, _VALUE_LINES // len(runs))
    rows = [["SOURCE", "RUN", "STATE", "AGE", "AT STEP", "TAG", "VALUE", "STEP"]]
    sources = own_parts({run["source"] for run in runs})
    for run in runs:
        name = run["run"] + ("" if run["latest_is_complete"] or run["error"] else " *")
        first, *others = _values(run, most)
        age = span(status["time"] - run["last_write"])
        rows.append([sources[run["source"]], name, run["state"] or "", age, _step(run), *first])
        rows += (["", "", "", "", "", *other] for other in others)
    first_column = 0 if len(sources) > 1 else 1
    numbers = [column - first_column for column in (3, 4, 6, 7)]
    yield from table([row[first_column:] for row in rows], width, right=numbers)
    if remarks := list(_remarks(status, most)):
        yield ""
        yield from (line for remark in remarks for line in paragraph(remark, width))


def _step(run: Document) -> str:
    if run["step"] is None:
        return "" if run["latest_is_complete"] or run["error"] else "?"
    return f"{run['step']:,}"


def _values(run: Document, most: int | None) -> list[tuple[str, str, str]]:
    if not (points := run["latest"]):
        return [("(not read)" if run["error"] else "(none found)", "", "")]
    # What has gone wrong must not be among the hidden.
    first = sorted(
        points, key=lambda point: (math.isfinite(point["value"]), "loss" not in point["tag"].lower())
    )
    shown = sorted(first[:most] if most and len(points) > most + 1 else first, key=lambda point: point["tag"])
    rows = list(map(_value, shown))
    return [*rows, (f"({len(points) - len(shown):,} more)", "", "")] if len(shown) < len(points) else rows


def _value(point: Document) -> tuple[str, str, str]:
    doubt = "" if point["is_certain"] else "?"
    return tag_name(point["tag"]), number(point["value"]) + doubt, f"{point['step']:,}{doubt}"


def _remarks(status: Document, most: int | None) -> Iterator[str]:
    runs, said = status["runs"], {source["error"] for source in status["sources"]}
    for run in runs:
        name = run["run"] + (f" in {run['source']}" if len(status["sources"]) > 1 else "")
        if run["error"] and run["error"] not in said:
            yield f"{name}: {run['error']}"
        yield from (f"{name}: {incident['message']}" for incident in run["incidents"][-_INCIDENTS:])
        if run["state"] in CRITICAL:
            yield f"{name}: {run['reason']}"
    if any(not (run["latest_is_complete"] or run["error"]) for run in runs):
        yield "* From the ends of its files. For tags further back, use `tbwatch inspect`."
    if any(_step(run) == "?" or not all(point["is_certain"] for point in run["latest"]) for run in runs):
        yield "? The latest may lie further back than status has read. `tbwatch inspect` reads everything."
    if most and any(len(run["latest"]) > most + 1 for run in runs):
        yield "Choose tags with --tag GLOB; --tag '*' shows all."
    if status["matching_runs"] > len(runs):
        yield f"The newest {len(runs):,} of {status['matching_runs']:,} runs. See --limit and --run."
