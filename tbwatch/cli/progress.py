"""What --once shows: a progress line on a terminal, and a summary at the end."""

import os
import time

import structlog

from tbwatch.app import App
from tbwatch.errors import Exit
from tbwatch.telemetry.logs import CLEAR_LINE, is_terminal, write_stderr
from tbwatch.text import counted, printable

log = structlog.get_logger()

_REDRAW = 0.25
_ENDINGS = {
    Exit.INCOMPLETE: " Not everything was delivered: see above.",
    Exit.DAMAGE: " Some bytes were damaged.",
}


class Progress:
    def __init__(self, app: App) -> None:
        self._app = app
        self._started = self._drawn = time.monotonic()
        self._total = 0
        # Rows on the terminal, or on their way there through a pipe, would run into the line.
        self._visible = is_terminal() and not (
            app.writes_to_standard_output and not os.path.isfile("/dev/stdout")
        )

    def show(self) -> None:
        if not self._visible or time.monotonic() - self._drawn < _REDRAW:
            return
        left = max(worker.bytes_left() for worker in self._app.workers)
        self._total = max(self._total, left)
        if self._total:
            points = min(worker.delivered for worker in self._app.workers)
            done = 100 * (self._total - left) // self._total
            line = f"{done:3}%  {counted(points, 'point')}, {left / 1e6:,.1f} MB to go"
        else:
            line = "Looking for event files..."
        write_stderr(CLEAR_LINE + line)
        self._drawn = time.monotonic()

    def summarize(self, status: Exit) -> None:
        if self._visible:
            write_stderr(CLEAR_LINE)
        files = sum(scanner.inventory.present for scanner in self._app.scanners)
        if self._app.reader_left or status is Exit.USAGE or not files:  # The cause was said, or was no fault.
            return
        workers, seconds = self._app.workers, time.monotonic() - self._started
        sent = ", ".join(
            f"{counted(worker.delivered, 'point')} to {printable(worker.name)}" for worker in workers
        )
        refused = sum(worker.refused.total() for worker in workers)
        message = f"Sent {sent} from {counted(files, 'file')} in {seconds:.1f}s."
        if refused:
            message += f" Refused: {counted(refused, 'point')}."
        elif status is Exit.DELIVERED and not any(worker.delivered for worker in workers):
            message += " Nothing was new, or nothing passed the filters."
        log.info(
            "summary",
            message=message + _ENDINGS.get(status, ""),
            files=files,
            delivered={worker.name: worker.delivered for worker in workers},
            seconds=round(seconds, 3),
        )
