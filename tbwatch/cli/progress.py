"""What --once shows: a progress line on a terminal, and a summary at the end."""

import os
import time

import structlog

from tbwatch.app.ending import Result
from tbwatch.common.text import byte_size, counted
from tbwatch.errors import Exit
from tbwatch.sinks.protocol import STANDARD_OUTPUT, ReaderGone
from tbwatch.telemetry.logs import CLEAR_LINE, is_terminal, write_stderr
from tbwatch.telemetry.status import Status

log = structlog.get_logger()

_QUIET_AT_FIRST = 0.2


class Progress:
    def __init__(self, status: Status) -> None:
        self._started = time.monotonic()
        self._total = 0
        # Rows on the terminal, or on their way there through a pipe, would run into the line.
        has_rows = any(sink.target == STANDARD_OUTPUT for sink in status.sinks)
        self._is_visible = is_terminal() and not (has_rows and not os.path.isfile("/dev/stdout"))

    def show(self, status: Status) -> None:
        if not self._is_visible or (seconds := time.monotonic() - self._started) < _QUIET_AT_FIRST:
            return
        left = max(sink.lag for sink in status.sinks)
        self._total = max(self._total, left)
        if self._total:
            points = min(sink.delivered for sink in status.sinks)
            done = 100 * (self._total - left) // self._total
            line = f"{done:3}%  {counted(points, 'point')}, {byte_size(left)} to go"
            if 0 < done < 100:
                line += f", about {seconds * left / (self._total - left):,.0f}s"
        else:
            line = "Looking for event files..."
        write_stderr(CLEAR_LINE + line)

    def clear(self) -> None:
        if self._is_visible:
            write_stderr(CLEAR_LINE)

    def summarize(self, result: Result, *, was_interrupted: bool) -> None:
        sinks, files = result.status.sinks, sum(source.files for source in result.status.sources)
        never_began = result.exit is Exit.USAGE and not any(sink.delivered for sink in sinks)
        if never_began or not files or any(isinstance(sink.error, ReaderGone) for sink in sinks):
            return  # The cause was said, or was no fault.
        seconds = time.monotonic() - self._started
        sent = "; ".join(f"{counted(sink.delivered, 'point')} to {sink.place}" for sink in sinks)
        is_cut_short = was_interrupted and result.exit in (Exit.INCOMPLETE, Exit.USAGE)
        ending = "Interrupted." if is_cut_short else result.shortfall or _why_nothing(result.status)
        message = f"Looked at {counted(files, 'file')} in {seconds:.1f}s, and sent {sent}. {ending}"
        log.info(
            "summary",
            message=message.rstrip(),
            files=files,
            delivered={sink.name: sink.delivered for sink in sinks},
            refused={sink.name: sink.refused for sink in sinks if sink.refused},
            seconds=round(seconds, 3),
        )


def _why_nothing(status: Status) -> str:
    for sink in status.sinks:
        if sink.filtered_tags and not sink.delivered:
            return (
                f"No tag passed the filters of {sink.name}; "
                f"the logs have tags such as {', '.join(sorted(sink.filtered_tags))}. "
                f"After changing them, run `tbwatch reset --sink {sink.name}`."
            )
    return "" if any(sink.delivered for sink in status.sinks) else "Nothing was new."
