"""`tbwatch check`: how each run is doing, for a person or as a gate in a script."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tbwatch.cli import loading, silence_libraries
from tbwatch.cli.arguments import Parser
from tbwatch.cli.output import as_json, print_lines, terminal_width
from tbwatch.common.text import counted, printable
from tbwatch.config.load import load_settings
from tbwatch.config.options import OPTIONS
from tbwatch.errors import Exit
from tbwatch.status.layout import own_parts, paragraph, span, table
from tbwatch.verdict import CRITICAL, TOLD_BY_DEFAULT, RunState

if TYPE_CHECKING:
    from tbwatch.analysis.table import Row

_DESCRIPTION = """\
Say how each run is doing, and what went wrong in it. It reads the logs once,
and writes nothing.

examples:
  tbwatch check runs/
  tbwatch check gs://bucket/logs --json

exit status:
  0  no run is in trouble
  1  something could not be read
  2  wrong usage
  4  a run has failed or stalled, or has a NaN loss, a divergence or a restart loop
"""
GROUPS = {
    "which runs": ("include_run", "exclude_run", "config", "follow_symlinks", "max_record_size", "hparams"),
    "how they are judged": ("stall_after", "loss_tag", "ignore_incident"),
}


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="tbwatch check", usage="%(prog)s [OPTIONS] LOGDIR...", description=_DESCRIPTION)
    parser.add_switch("--json", "print JSON, for programs")
    for title, keys in GROUPS.items():
        parser.add_options(title, [OPTIONS[key] for key in keys])
    flags, logdirs = parser.parse_flags(arguments)
    settings = load_settings(flags | {"logdir": logdirs or None, "once": True}, os.environ)
    silence_libraries()
    with loading():
        from tbwatch.health.check import check

    faults: list[str] = []
    rows = [row for source in settings.sources for row in check(source, settings, faults.append)]
    if flags["json"]:
        print_lines([as_json({"version": 1, "runs": list(map(as_document, rows))})])
    elif rows or not faults:
        print_lines(_lines(rows, terminal_width()))
    for fault in faults:
        print(f"tbwatch: {printable(fault)}", file=sys.stderr)
    if any(map(_is_in_trouble, rows)):
        return Exit.IN_TROUBLE
    return Exit.INCOMPLETE if faults else Exit.DELIVERED


def as_document(row: "Row") -> dict[str, object]:
    document = {key: getattr(row, key) for key in ("source", "run", "state", "reason", "step", "last_write")}
    return document | {"incidents": [incident.as_shown() for incident in row.incidents]}


def _is_in_trouble(row: "Row") -> bool:
    return row.state in CRITICAL or any(each.kind in TOLD_BY_DEFAULT for each in row.incidents)


def _lines(rows: Sequence["Row"], width: int | None) -> Iterator[str]:
    if not rows:
        yield "No run was found: no file there has 'tfevents' in its name."
        return
    sources, now = own_parts({row.source for row in rows}), time.time()
    cells = [["SOURCE", "RUN", "STATE", "STEP", "AGE"]]
    for each in rows:
        step = "" if each.step is None else f"{each.step:,}"
        age = span(now - each.last_write) if each.last_write else ""
        cells.append([sources[each.source], each.run, each.state or "", step, age])
    first = 0 if len(sources) > 1 else 1
    lines = table([each[first:] for each in cells], width, right=[3 - first, 4 - first])
    yield next(lines)
    for row, line in zip(rows, lines, strict=True):
        yield line
        for incident in row.incidents:
            yield from paragraph(f"{incident.kind}: {incident.message}", width, "  ")
        if row.state in CRITICAL:
            yield from paragraph(row.reason or "", width, "  ")
    states = Counter(row.state for row in rows)
    counts = ", ".join(f"{states[state]:,} {state}" for state in RunState if states[state])
    incidents = sum(len(row.incidents) for row in rows)
    yield ""
    yield f"{counted(len(rows), 'run')}: {counts}. {counted(incidents, 'incident')}."
