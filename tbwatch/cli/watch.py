"""`tbwatch LOGDIR...`: watch, or with --once forward what is there."""

import os
import signal
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tbwatch.cli.arguments import Parser
from tbwatch.cli.commands import COMMANDS
from tbwatch.cli.loading import loading
from tbwatch.cli.logs import start_logs
from tbwatch.config.load import load_settings
from tbwatch.config.options import GROUPS
from tbwatch.config.settings import Settings
from tbwatch.decode import load_decoder
from tbwatch.errors import ConfigError
from tbwatch.version import __version__

if TYPE_CHECKING:
    from tbwatch.app import App

_GUESSES = ("help", "start", "version", "watch")

_DESCRIPTION = """\
Tail TensorBoard event files and forward every scalar to each sink, once.
A LOGDIR is a directory, one event file, or a gs://, s3://, oss:// or other URL.

examples:
  tbwatch runs/                                   watch; fill tbwatch.db and serve /metrics
  tbwatch --once runs/                            forward what is there, and exit
  tbwatch gs://bucket/logs                        watch a bucket
  tbwatch --once --sink jsonl:- runs/ | head      see the first points
  tbwatch --sink csv:loss.csv --include-tag '*loss*' --label team=vision runs/
  tbwatch --config tbwatch.toml
  tbwatch status                                  latest values, and each sink's lag
  tbwatch inspect runs/ --tag loss                why is this metric missing?
  tbwatch serve                                   look at tbwatch.db in a browser
  tbwatch reset --sink sqlite                     send everything to that sink again
"""

_EPILOG = """\
Defaults are in parentheses. TIME is seconds, or as in 100ms, 30s, 2m, 1h or 7d.
Each option is also a variable, such as TBWATCH_DRAIN_TIMEOUT, and a key in the
config file. A flag beats a variable, which beats the file.

exit status:
  0  all was delivered
  1  something could not be listed, read or delivered, or the state is unusable
  2  wrong usage or configuration
  3  all that is readable was delivered, and this --once pass met damage
"""


def main(arguments: Sequence[str]) -> int:
    # First, so that an early signal still gets its last scan. PID 1 would never hear it.
    signals = _Signals()
    parser = Parser(
        prog="tbwatch",
        usage="\n       tbwatch ".join(["tbwatch [OPTIONS] LOGDIR...", *map(" ".join, COMMANDS.items())]),
        description=_DESCRIPTION,
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="store_true", help="show the version and the decoder, and exit")
    for title, options in GROUPS.items():
        parser.add_options(title, options)
    flags, logdirs = parser.parse_flags(arguments)
    if flags["version"]:
        print(f"tbwatch {__version__}\ndecoder: {load_decoder().NAME}")
        return 0
    _refuse_commands(logdirs)
    flags["logdir"] = [*logdirs, *(flags["logdir"] or [])] or None
    return _run(load_settings(flags, os.environ), signals)


def _refuse_commands(words: list[str]) -> None:
    """`tbwatch --state s status` must not start a daemon that waits for a directory of that name."""
    for command, rest in COMMANDS.items():
        if command in (words if command == "reset" else words[:1]):
            raise ConfigError(
                f"`{command}` comes first, as in `tbwatch {command} {rest}`. "
                f"For a directory, write ./{command}."
            )
    if words and words[0] in _GUESSES and not os.path.exists(words[0]):
        raise ConfigError(
            f"There is no command '{words[0]}'. See `tbwatch --help`. For a directory, write ./{words[0]}."
        )


def _run(settings: Settings, signals: "_Signals") -> int:
    with loading():
        start_logs(settings.log_format, settings.log_level)

        from tbwatch.app import App
        from tbwatch.cli.progress import Progress

        app = _driver(settings) if settings.dask else App(settings)
    signals.forward_to(app)
    if not settings.once:
        return app.run()
    progress = Progress(app)
    try:
        status = app.run(progress.show)
    finally:
        progress.clear()
    progress.summarize(status)
    return status


def _driver(settings: Settings) -> "App":
    try:
        from tbwatch.cluster.driver import Driver
    except ImportError as error:
        raise ConfigError(
            f"--dask needs tbwatch's extra 'dask' ({error}). Run: pip install distributed"
        ) from None
    return Driver(settings)


class _Signals:
    """The first signal drains. Only a later Ctrl-C cuts that short, since wrappers deliver signals twice."""

    def __init__(self) -> None:
        self._first_at: float | None = None
        self._app: App | None = None
        signal.signal(signal.SIGTERM, self._handle)
        signal.signal(signal.SIGINT, self._handle)

    def forward_to(self, app: "App") -> None:
        self._app = app
        if self._first_at is not None:
            app.interrupt()

    def _handle(self, number: int, _frame: object) -> None:
        self._first_at = self._first_at or time.monotonic()
        if self._app:
            self._app.interrupt(at_once=number == signal.SIGINT and time.monotonic() > self._first_at + 0.2)
