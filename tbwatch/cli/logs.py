"""Starts the logs of a command."""

import importlib
import sys


def start_logs(log_format: str | None, level: str) -> None:
    if "rich" not in sys.modules:
        # structlog loads rich wherever it is installed: a third of the start, for nothing that we use.
        sys.modules["rich"] = None  # type: ignore[assignment]
        importlib.import_module("structlog")
        del sys.modules["rich"]

    from tbwatch.telemetry.logs import configure_logs

    configure_logs(log_format, level)
