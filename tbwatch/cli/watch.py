"""`tbwatch LOGDIR...`: watch, or with --once forward what is there."""

import os
import signal
from collections.abc import Callable, Sequence

import tbwatch
from tbwatch.cli.arguments import Parser
from tbwatch.config.load import load_settings
from tbwatch.config.options import GROUPS
from tbwatch.config.settings import Settings
from tbwatch.decode import load_decoder

_DESCRIPTION = """\
Tail TensorBoard event files and forward every scalar to each sink, once.
A LOGDIR is a directory, one event file or a file:// URL.

examples:
  tbwatch runs/                                   watch; fill tbwatch.db and serve /metrics
  tbwatch --once runs/                            forward what is there, and exit
  tbwatch --once --sink jsonl:- runs/ | head      see the first points
  tbwatch --sink csv:loss.csv --include-tag '*loss*' --label team=vision runs/
  tbwatch --config tbwatch.toml
  tbwatch reset --sink sqlite                     send everything to that sink again
"""

_EPILOG = """\
Defaults are in brackets. TIME is seconds, or as in 100ms, 30s, 2m, 1h or 7d.
Each option is also a variable, such as TBWATCH_DRAIN_TIMEOUT, and a key in the
config file. A flag beats a variable, which beats the file.

exit status:
  0  all was delivered
  1  something could not be listed, read or delivered, or the state is unusable
  2  wrong usage or configuration
  3  all that is readable was delivered, and this --once pass met damage
"""


def main(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="tbwatch",
        usage="tbwatch [OPTIONS] LOGDIR...\n       tbwatch reset --sink NAME",
        description=_DESCRIPTION,
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="store_true", help="show the version and the decoder, and exit")
    for title, options in GROUPS.items():
        parser.add_options(title, options)
    flags, logdirs = parser.parse_flags(arguments)
    if flags["version"]:
        print(f"tbwatch {tbwatch.__version__}\ndecoder: {load_decoder().NAME}")
        return 0
    flags["logdir"] = [*logdirs, *(flags["logdir"] or [])] or None
    return _run(load_settings(flags, os.environ))


def _run(settings: Settings) -> int:
    # A signal that comes while modules load still gets its last scan.
    early_signals: list[int] = []
    _on_signal(lambda: early_signals.append(1))

    from tbwatch.app import App
    from tbwatch.cli.progress import Progress
    from tbwatch.telemetry.logs import configure_logs

    configure_logs(settings.log_format, settings.log_level)
    app = App(settings)
    _on_signal(app.interrupt)
    if early_signals:
        app.interrupt()
    if not settings.once:
        return app.run()
    progress = Progress(app)
    status = app.run(progress.show)
    progress.summarize(status)
    return status


def _on_signal(handler: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: handler())
