"""`tbwatch check`: how each run is doing, for a person or as a gate in a script."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from tbwatch.cli import loading, silence_libraries
from tbwatch.cli.arguments import Parser
from tbwatch.cli.output import as_json, print_lines, terminal_width
from tbwatch.common.text import counted, printable
from tbwatch.config.load import load_settings
from tbwatch.config.options import OPTIONS
from tbwatch.errors import Exit
from tbwatch.status.layout import own_parts, paragraph, span, table
from tbwatch.verdict import CRITICAL, TOLD_BY_DEFAULT, RunState, Verdict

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
_GROUPS = {
    "which runs": ("include_run", "exclude_run", "config", "follow_symlinks", "max_record_size"),
    "how they are judged": ("stall_after", "loss_tag", "ignore_incident"),
}


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="tbwatch check", usage="%(prog)s [OPTIONS] LOGDIR...", description=_DESCRIPTION)
    parser.add_switch("--json", "print JSON, for programs")
    for title, keys in _GROUPS.items():
        parser.add_options(title, [OPTIONS[key] for key in keys])
    flags, logdirs = parser.parse_flags(arguments)
    settings = load_settings(flags | {"logdir": logdirs or None, "once": True}, os.environ)
    silence_libraries()
    with loading():
        from tbwatch.health.check import check

    faults: list[str] = []
    verdicts = [verdict for source in settings.sources for verdict in check(source, settings, faults.append)]
    if flags["json"]:
        print_lines([as_json({"version": 1, "runs": list(map(_as_document, verdicts))})])
    elif verdicts or not faults:
        print_lines(_lines(verdicts, terminal_width()))
    for fault in faults:
        print(f"tbwatch: {printable(fault)}", file=sys.stderr)
    if any(map(_is_in_trouble, verdicts)):
        return Exit.IN_TROUBLE
    return Exit.INCOMPLETE if faults else Exit.DELIVERED


def _is_in_trouble(verdict: Verdict) -> bool:
    return verdict.state in CRITICAL or any(each.kind in TOLD_BY_DEFAULT for each in verdict.incidents)


def _as_document(verdict: Verdict) -> dict[str, object]:
    document = {
        key: getattr(verdict, key) for key in ("source", "run", "state", "reason", "step", "last_write")
    }
    return document | {"incidents": [incident.as_shown() for incident in verdict.incidents]}


def _lines(verdicts: Sequence[Verdict], width: int | None) -> Iterator[str]:
    if not verdicts:
        yield "No run was found: no file there has 'tfevents' in its name."
        return
    sources, now = own_parts({verdict.source for verdict in verdicts}), time.time()
    rows = [["SOURCE", "RUN", "STATE", "STEP", "AGE"]]
    for each in verdicts:
        step = "" if each.step is None else f"{each.step:,}"
        age = span(now - each.last_write) if each.last_write else ""
        rows.append([sources[each.source], each.run, each.state, step, age])
    first = 0 if len(sources) > 1 else 1
    lines = table([row[first:] for row in rows], width, right=[3 - first, 4 - first])
    yield next(lines)
    for verdict, line in zip(verdicts, lines, strict=True):
        yield line
        for incident in verdict.incidents:
            yield from paragraph(f"{incident.kind}: {incident.message}", width, "  ")
        if verdict.state in CRITICAL:
            yield from paragraph(verdict.reason, width, "  ")
    states = Counter(verdict.state for verdict in verdicts)
    counts = ", ".join(f"{states[state]:,} {state}" for state in RunState if states[state])
    incidents = sum(len(verdict.incidents) for verdict in verdicts)
    yield ""
    yield f"{counted(len(verdicts), 'run')}: {counts}. {counted(incidents, 'incident')}."
