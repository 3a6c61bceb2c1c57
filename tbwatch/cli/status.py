"""`tbwatch status`: runs, their latest values, and each sink's lag and last error."""

import os
from collections.abc import Mapping, Sequence

from tbwatch.cli import loading, silence_libraries
from tbwatch.cli.arguments import Parser
from tbwatch.cli.locate import existing_state
from tbwatch.cli.output import as_json, print_lines, terminal_width
from tbwatch.config import values
from tbwatch.config.layers import from_flags
from tbwatch.config.load import load_settings
from tbwatch.config.options import OPTIONS, Option
from tbwatch.config.settings import SourceSettings
from tbwatch.errors import ConfigError, Exit
from tbwatch.selection import Globs

_DESCRIPTION = """\
Show whether tbwatch is running, each sink's lag and last error, and the newest
runs with their latest values. It writes nothing, and does not disturb a watcher.

examples:
  tbwatch status
  tbwatch status --state /var/lib/tbwatch --run 'sweep/*' --tag '*loss*'
  tbwatch status --json --limit all

exit status:
  0  nothing is failing
  1  a sink or a source is failing, the last start failed, something could not be
     read, or nothing is known of how the watcher fared
  2  wrong usage, or there is no state
"""


def _limit(value: object) -> int | None:
    try:
        return None if value == "all" else values.positive_integer(value)
    except ConfigError:
        raise ConfigError(f"{value!r} is not a limit. Give a whole number, 1 or more, or all.") from None


_CHOICES = {
    "run": Option("run", values.globs, "GLOB", "only these runs; * also matches /", True),
    "tag": Option("tag", values.globs, "GLOB", "only these tags, looked for further back", True),
    "limit": Option("limit", _limit, "N", "the newest N runs, or all (10)"),
}


def main(arguments: Sequence[str]) -> int:
    parser = Parser(prog="tbwatch status", usage="%(prog)s [OPTIONS]", description=_DESCRIPTION)
    parser.add_options("which watcher", [OPTIONS["state"], OPTIONS["config"]])
    parser.add_options("what to show", _CHOICES.values())
    parser.add_switch("--json", "print JSON, for programs")
    flags, rest = parser.parse_flags(arguments)
    if rest:
        parser.error(
            "`status` takes options only. To look at logs, use `tbwatch inspect PATH`; "
            "to watch a directory of this name, write ./status"
        )
    chosen, directory = from_flags(flags, _CHOICES), existing_state(flags)
    silence_libraries()
    with loading():
        from tbwatch.status.document import is_healthy, status_of
        from tbwatch.status.text import status_lines

    runs, tags = Globs(chosen.get("run", ())), chosen.get("tag", ())
    status = status_of(directory, _configured_sources(flags), runs, tags, chosen.get("limit", 10))
    if flags["json"]:
        print_lines([as_json(status)])
    else:
        print_lines(status_lines(status, terminal_width(), has_tags=bool(tags)))
    return Exit.DELIVERED if is_healthy(status) else Exit.INCOMPLETE


def _configured_sources(flags: Mapping[str, object]) -> list[SourceSettings]:
    """Those in the config file or the variables. A watcher may have had its own as arguments."""
    try:
        return load_settings(flags, os.environ).sources
    except ConfigError:
        return []
