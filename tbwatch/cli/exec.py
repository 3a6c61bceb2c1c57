"""`tbwatch exec`: run a trainer, and watch it from a process of its own."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tbwatch.app.supervisor import Line, supervise
from tbwatch.cli import loading, report, start_logs
from tbwatch.cli.arguments import Parser
from tbwatch.config.load import load_settings
from tbwatch.config.options import GROUPS
from tbwatch.config.settings import Settings
from tbwatch.errors import ConfigError

_DESCRIPTION = """\
Run a command, watch the logs that it writes, and tell how it went. The command
gets the terminal and the signals, and its exit status is tbwatch's.

examples:
  tbwatch exec runs/ -- python train.py
  tbwatch exec runs/ --notify ntfy://my-topic -- torchrun --nproc-per-node 8 train.py
"""
_EPILOG = """\
A wrong setting gives status 2, before the command starts. Whatever else goes
wrong in tbwatch is logged, and leaves the command alone.
"""
_NOT_HERE = ("once", "dask", "exit_when", "final_drain", "shard")
_OWN_HELP = {"listen": "serve /metrics, /healthz and /readyz (off)"}


def main(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="tbwatch exec",
        usage="%(prog)s [OPTIONS] LOGDIR -- COMMAND...",
        description=_DESCRIPTION,
        epilog=_EPILOG,
    )
    for title, options in GROUPS.items():
        own = [each._replace(help=_OWN_HELP.get(each.key, each.help)) for each in options]
        parser.add_options(title, [option for option in own if option.key not in _NOT_HERE])
    end = arguments.index("--") if "--" in arguments else len(arguments)
    if end + 1 >= len(arguments) and not {"-h", "--help"}.intersection(arguments):
        parser.error("Give the command after --, as in `tbwatch exec runs/ -- python train.py`")
    flags, logdirs = parser.parse_flags(arguments[:end])
    if sys.platform == "win32":
        raise ConfigError("`exec` needs Linux or macOS. Run `tbwatch LOGDIR` beside the trainer.")
    flags["logdir"] = [*logdirs, *(flags["logdir"] or [])] or None
    settings = load_settings(flags | {"once": False}, os.environ, listens=False)
    settings = replace(settings, final_drain=True, exit_when=None)
    return supervise(arguments[end + 1 :], partial(_watch, settings), settings.drain_timeout)


def _watch(settings: Settings, line: Line) -> int:
    with loading():
        start_logs(settings.log_format, settings.log_level)

        from tbwatch.app.beside import watch_beside

    return report(lambda: watch_beside(settings, line))
