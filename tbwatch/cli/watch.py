"""`tbwatch LOGDIR...`: watch, or with --once forward what is there."""

import difflib
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tbwatch.cli import COMMANDS, loading, start_logs
from tbwatch.cli.arguments import Parser
from tbwatch.config.load import load_settings
from tbwatch.config.options import GROUPS
from tbwatch.config.settings import Settings
from tbwatch.errors import ConfigError
from tbwatch.events.decode import load_decoder
from tbwatch.version import __version__

if TYPE_CHECKING:
    from tbwatch.app.ending import Result
    from tbwatch.app.threads import Threads
    from tbwatch.app.watcher import Watcher

_GUESSES = ("help", "start", "version", "watch")
_NEARLY = 0.8  # One slip of the finger. `runs` and `results` are further from any command.

_DESCRIPTION = """\
Tail TensorBoard event files, forward every scalar to each sink once, and tell
you when a run ends, hangs or goes wrong.
A LOGDIR is a directory, one event file, or a gs://, s3://, az://, oss:// or other URL.

examples:
  tbwatch runs/                                   watch; fill tbwatch.db and serve /metrics
  tbwatch runs/ --notify URL                      and tell a webhook how the runs are doing
  tbwatch exec runs/ -- python train.py           watch one command, and know how it ends
  tbwatch check runs/                             how is each run doing?
  tbwatch ls runs/ --sort val_loss                which run won?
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
  3  this --once pass met damage, or a sink refused points; the rest was delivered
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
    _refuse_typo(arguments[:1])  # Before that command's options are refused.
    flags, logdirs = parser.parse_flags(arguments)
    if flags["version"]:
        print(f"tbwatch {__version__}\ndecoder: {load_decoder().NAME}")
        return 0
    _refuse_commands(logdirs)
    flags["logdir"] = [*logdirs, *(flags["logdir"] or [])] or None
    return _run(load_settings(flags, os.environ), signals, arguments)


def _refuse_commands(words: list[str]) -> None:
    """`tbwatch --state s status` must not start a daemon that waits for a directory of that name."""
    for command, rest in COMMANDS.items():
        if command in (words if command == "reset" else words[:1]):
            raise ConfigError(
                f"`{command}` comes first, as in `tbwatch {command} {rest}`. "
                f"For a directory, write ./{command}."
            )
    _refuse_typo(words[:1])


def _refuse_typo(words: Sequence[str]) -> None:
    for word in (word for word in words if word.isalnum() and not os.path.lexists(word)):
        nearest = difflib.get_close_matches(word.lower(), COMMANDS, n=1, cutoff=_NEARLY)
        if nearest or word in _GUESSES:
            hint = f"Did you mean `tbwatch {nearest[0]}`?" if nearest else "See `tbwatch --help`."
            raise ConfigError(f"There is no command '{word}'. {hint} For a directory, write ./{word}.")


def _run(settings: Settings, signals: "_Signals", arguments: Sequence[str]) -> int:
    with loading():
        start_logs(settings.log_format, settings.log_level)

        from tbwatch.app.daemon import must_start_again, watch
        from tbwatch.app.one_pass import once
        from tbwatch.app.threads import Threads
        from tbwatch.app.watcher import Watcher
        from tbwatch.cli.progress import Progress

        deliver = _dask_pass(settings) if settings.dask else once
        watcher = Watcher(settings, Threads())
    signals.forward_to(watcher.threads)
    if not settings.once:
        result = watch(watcher)
        if must_start_again(watcher):
            os.execv(sys.executable, [sys.executable, "-P", "-m", "tbwatch", *arguments])
        return result.exit
    progress = Progress(watcher.status())
    watcher.on_status = progress.show
    try:
        result = deliver(watcher)
    finally:
        progress.clear()
    progress.summarize(result, was_interrupted=watcher.threads.was_interrupted)
    return result.exit


def _dask_pass(settings: Settings) -> "Callable[[Watcher], Result]":
    try:
        from tbwatch.app.dask.driver import on_dask, refuse_unshared_sinks
    except ImportError as error:
        raise ConfigError(
            f"--dask needs tbwatch's extra 'dask' ({error}). Run: pip install distributed"
        ) from None
    refuse_unshared_sinks(settings)
    return on_dask


class _Signals:
    """The first signal drains. Only a later Ctrl-C cuts that short, since wrappers deliver signals twice."""

    def __init__(self) -> None:
        self._first_at: float | None = None
        self._threads: Threads | None = None
        signal.signal(signal.SIGTERM, self._handle)
        signal.signal(signal.SIGINT, self._handle)

    def forward_to(self, threads: "Threads") -> None:
        self._threads = threads
        if self._first_at is not None:
            threads.interrupt()

    def _handle(self, number: int, _frame: object) -> None:
        self._first_at = self._first_at or time.monotonic()
        if self._threads:
            is_second = number == signal.SIGINT and time.monotonic() > self._first_at + 0.2
            self._threads.interrupt(at_once=is_second)
