"""`tbwatch ls`: a table of runs, from log directories or from a SQL store."""

import os
import sys
from collections.abc import Mapping, Sequence

from tbwatch.cli import loading, silence_libraries
from tbwatch.cli.arguments import Parser
from tbwatch.cli.check import GROUPS
from tbwatch.cli.ls.request import CHOICES, Request
from tbwatch.cli.output import as_json, print_lines, terminal_width
from tbwatch.common.text import counted, printable
from tbwatch.config.layers import from_flags
from tbwatch.config.options import OPTIONS
from tbwatch.config.serving import SERVE_OPTIONS
from tbwatch.errors import Exit

_DESCRIPTION = """\
Which run won? A table of runs, with their state, the hyperparameters that
differ, and the last value of some tags. It reads log directories, or else the
database that a watcher fills, and writes nothing.

examples:
  tbwatch ls runs/ --sort val_loss
  tbwatch ls runs/ --filter 'lr<0.01 state!=failed' --best 5
  tbwatch ls runs/ --group-by lr,hidden --tag 'min(val_loss)'
  tbwatch ls --db postgresql://db.example.com/tbwatch --json

A COLUMN is a tag (its last value), min(TAG), max(TAG), best(TAG), a
hyperparameter, a label, run, source, state, step, last_write or incidents.
"""
_READING = ("config", "follow_symlinks", "max_record_size", "hparams", *GROUPS["how they are judged"])
_MOST_WARNINGS = 5


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="tbwatch ls", usage="%(prog)s [OPTIONS] [LOGDIR...]", description=_DESCRIPTION)
    parser.add_switch("--json", "print JSON, for programs")
    parser.add_options("what to show", CHOICES.values())
    parser.add_switch("--reverse", "sort the other way round")
    db = SERVE_OPTIONS["db"]._replace(help=f"{SERVE_OPTIONS['db'].help}; a LOGDIR then picks a source")
    parser.add_options("what to read", [db, *map(OPTIONS.__getitem__, _READING)])
    flags, logdirs = parser.parse_flags(arguments)
    request = Request(reverse=flags["reverse"], is_json=flags["json"], **from_flags(flags, CHOICES))
    silence_libraries()
    with loading():
        from tbwatch.cli.ls import document, text

        if reads_logs := _reads_logs(flags, logdirs):
            from tbwatch.cli.ls.logs import from_logs
        else:
            from tbwatch.cli.ls.stored import from_store

    faults: list[str] = []
    warnings: list[str] = []
    try:
        if reads_logs:
            listing = from_logs(request, flags, logdirs, faults.append, warnings.append)
        else:
            listing = from_store(request, flags, logdirs)
        if request.is_json:
            print_lines([as_json(document.of(listing))])
        elif listing.total or not faults:
            print_lines(text.lines(listing, terminal_width()))
    finally:  # They may be why a column is unknown.
        if more := len(warnings[_MOST_WARNINGS:]):
            warnings[_MOST_WARNINGS:] = [f"And {counted(more, 'more warning')}."]
        for line in (*warnings, *faults):
            print(f"tbwatch: {printable(line)}", file=sys.stderr)
    return Exit.INCOMPLETE if faults else Exit.DELIVERED


def _reads_logs(flags: Mapping[str, object], logdirs: Sequence[str]) -> bool:
    is_configured = flags["config"] or os.environ.get("TBWATCH_CONFIG") or os.environ.get("TBWATCH_LOGDIR")
    return flags["db"] is None and bool(logdirs or is_configured)
