"""The `tbwatch` command. Heavy modules load only after the arguments are read, so --help answers at once."""

import gc
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tbwatch.common.text import printable
from tbwatch.errors import ConfigError, Exit, Failure

# Those besides watching, with what follows the name in the usage. Each has a module of its name here.
COMMANDS = {
    "exec": "[OPTIONS] LOGDIR -- COMMAND...",
    "check": "LOGDIR... [--json]",
    "ls": "[LOGDIR...] [--db DB]",
    "notify": "URL",
    "status": "[--json]",
    "inspect": "PATH",
    "reset": "--sink NAME",
    "prune": "--db DB --run GLOB",
    "copy": "FROM TO",
    "serve": "--db DB",
}
_AZURE_NAME = r"((?<=az://)|(?<=abfs://)|(?<=abfss://)|(?<=wasb://)|(?<=wasbs://))[\w$-]+@[^\s'=]*(?![^\s'])"
# A URL in the wrong place, as a duration say, is quoted back. The remedies' own examples are in capitals.
_LOGIN = re.compile(
    rf"://(?!KEY:|USER@|bucket\?id=ID|{_AZURE_NAME})[^\s']*(@|key=|password=|token=|sig=)[^\s']*"
)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "watch"
    return report(lambda: importlib.import_module(f"{__name__}.{command}").main(arguments))


def report(command: Callable[[], int]) -> int:
    """Its exit status. An error that is the user's to fix becomes one line."""
    try:
        return command()
    except (ConfigError, Failure) as error:
        print(f"tbwatch: {printable(_LOGIN.sub('://...', str(error)))}", file=sys.stderr)
        return Exit.USAGE if isinstance(error, ConfigError) else Exit.INCOMPLETE
    except KeyboardInterrupt:  # Before the signal handlers are in place.
        return Exit.INCOMPLETE


@contextmanager
def loading() -> Iterator[None]:
    """What imports make lasts as long as the process, so no collection need walk it, even at exit."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Else numpy starts an idle thread for each core.
    gc.disable()
    try:
        _load_structlog()
        yield
    finally:
        gc.freeze()
        gc.set_threshold(700, 10, 100)  # Else a large backlog is searched for cycles again and again.
        gc.enable()


def silence_libraries() -> None:
    """For a command with no log. The cloud clients' own lines would bring tracebacks, and perhaps secrets."""
    import logging
    import warnings

    logging.disable()
    warnings.simplefilter("ignore")


def start_logs(log_format: str | None, level: str) -> None:
    _load_structlog()
    from tbwatch.telemetry.logs import configure_logs

    configure_logs(log_format, level)


def _load_structlog() -> None:
    """Without Rich, which it would load for tracebacks. That takes 5 MB, and only `ls` needs it."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("structlog")
        finally:
            del sys.modules["rich"]
