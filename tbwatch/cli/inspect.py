"""`tbwatch inspect`: what a file or directory holds, and what is wrong with it."""

import os
from collections.abc import Sequence

from tbwatch.cli import loading
from tbwatch.cli.arguments import Parser
from tbwatch.cli.output import print_lines
from tbwatch.config import values
from tbwatch.config.layers import from_flags, from_variables
from tbwatch.config.options import OPTIONS, Option
from tbwatch.config.settings import MAX_RECORD_SIZE
from tbwatch.errors import Exit
from tbwatch.storage.location import resolve

_DESCRIPTION = """\
Show what an event file, a log directory or a URL holds, and what is wrong with
it. It reads as the watcher does, and writes nothing. Exits with 3 if it meets
damage, and with 1 if something cannot be read.

examples:
  tbwatch inspect runs/
  tbwatch inspect runs/ --tag val/loss     why is this metric missing?
  tbwatch inspect gs://bucket/logs --json
"""

# Flags only: a stray variable must not change what a script parses.
_OUTPUT = {
    "tag": Option("tag", str, "TAG", "tell of this tag only, and name similar ones"),
    "json": Option("json", values.boolean, None, "print one JSON object"),
}
_READING = {key: OPTIONS[key] for key in ("follow_symlinks", "max_record_size")}


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="tbwatch inspect", usage="%(prog)s [OPTIONS] PATH", description=_DESCRIPTION)
    parser.add_options("what to show", _OUTPUT.values())
    parser.add_options("reading", _READING.values())
    flags, paths = parser.parse_flags(arguments)
    if len(paths) != 1:
        parser.error("Give one file, directory or URL, as in `tbwatch inspect runs/ --tag loss`")
    reading = from_variables(os.environ, _READING) | from_flags(flags, _READING)
    location = resolve(paths[0])

    with loading():
        from tbwatch.inspection.output import as_json, as_text
        from tbwatch.inspection.survey import Survey

    survey = Survey(
        location,
        flags["tag"],
        reading.get("follow_symlinks", True),
        reading.get("max_record_size", MAX_RECORD_SIZE),
    )
    is_shown = print_lines(as_json(survey) if flags["json"] else as_text(survey))
    if not is_shown or survey.totals.unreadable:
        return Exit.INCOMPLETE
    return Exit.LEFT_OUT if survey.totals.damaged_bytes else Exit.DELIVERED
