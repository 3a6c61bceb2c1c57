"""Logs on standard error: JSON lines, or lines for people."""

import json
import logging
import os
import sys
import time
import warnings
from contextlib import suppress
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from tbwatch.common.text import printable

CLEAR_LINE = "\r\x1b[K"

_CLOUD_LIBRARIES = (
    "aiobotocore", "aiohttp", "asyncio", "azure", "botocore", "fsspec", "gcsfs", "google", "msal", "s3fs",
    "urllib3",
)  # fmt: skip
_COLOURS = {"warning": "33", "error": "31"}
_PRIORITIES = {"debug": 7, "info": 6, "warning": 4}  # syslog's. Any other level is an error: 3.


def is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _is_journal() -> bool:
    """The variable is inherited, so it counts only if it names this very stream."""
    with suppress(OSError):
        status = os.fstat(2)
        return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"
    return False


def configure_logs(log_format: str | None, level: str) -> None:
    for_people = log_format == "console" or (
        log_format is None and sys.stderr is not None and sys.stderr.isatty()
    )
    # The cloud clients' own lines would bring tracebacks, and perhaps secrets, between ours.
    for library in _CLOUD_LIBRARIES:
        logging.getLogger(library).addHandler(logging.NullHandler())
        warnings.filterwarnings("ignore", module=library)
    stamped: list[Processor] = [structlog.processors.TimeStamper(fmt="iso", utc=True), _render_json]
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.format_exc_info,
            *([_render_console] if for_people else stamped),
            *([_with_priority] if _is_journal() else []),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=_StandardError,
        cache_logger_on_first_use=True,  # Else each call builds a logger, even one that is filtered out.
    )


def write_stderr(text: str) -> None:
    """A full disk or a closed pipe under the logs must not stop delivery."""
    if sys.stderr is not None:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), text.encode(sys.stderr.encoding, "backslashreplace"))


class _StandardError:
    def msg(self, line: str) -> None:
        write_stderr(line + "\n")

    debug = info = warning = error = exception = critical = msg


def _with_priority(_logger: Any, method: str, text: Any) -> str:
    """The journal takes the prefix off each line, so that `journalctl -p warning` works."""
    return "\n".join(f"<{_PRIORITIES.get(method, 3)}>{line}" for line in text.split("\n"))


def _render_json(_logger: Any, _method: str, fields: EventDict) -> str:
    return json.dumps({"event": fields.pop("event"), **fields}, default=str)


def _render_console(_logger: Any, _method: str, fields: EventDict) -> str:
    level, event = fields.pop("level"), fields.pop("event")
    message, exception = fields.pop("message", ""), fields.pop("exception", "")
    if "source" in fields and any(fields["source"] in text for text in (fields.get("file", ""), message)):
        del fields["source"]
    if event == "summary":  # Its message says it all.
        fields = {}
    details = " ".join(
        f"{key}={','.join(value) if isinstance(value, list) else value}"
        for key, value in fields.items()
        if not (key == "path" and value in message)
    )
    start, label, details = "", f"{level:7} {event}", printable(details)
    if is_terminal():
        start = CLEAR_LINE  # The progress line may be there.
        if not os.environ.get("NO_COLOR"):
            label = f"\x1b[1;{_COLOURS.get(level, '39')}m{label}\x1b[0m"
            details = details and f"\x1b[2m{details}\x1b[0m"
    label = event if _is_journal() else f"{time.strftime('%H:%M:%S')} {label}"  # The journal has its own.
    line = "  ".join(filter(None, (label, printable(message), details)))
    return "\n".join(filter(None, (start + line, exception)))
