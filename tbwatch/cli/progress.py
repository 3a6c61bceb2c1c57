"""What --once shows: a progress line on a terminal, and a summary at the end."""

import os
import time

import structlog

from tbwatch.app import App
from tbwatch.common.text import byte_size, counted
from tbwatch.errors import Exit
from tbwatch.telemetry.logs import CLEAR_LINE, is_terminal, write_stderr

log = structlog.get_logger()

_REDRAW = 0.25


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
            points = min(worker.outlet.delivered for worker in self._app.workers)
            done = 100 * (self._total - left) // self._total
            line = f"{done:3}%  {counted(points, 'point')}, {byte_size(left)} to go"
            if 0 < done < 100:
                line += f", about {(time.monotonic() - self._started) * left / (self._total - left):,.0f}s"
        else:
            line = "Looking for event files..."
        write_stderr(CLEAR_LINE + line)
        self._drawn = time.monotonic()

    def clear(self) -> None:
        if self._visible:
            write_stderr(CLEAR_LINE)

    def summarize(self, status: Exit) -> None:
        files = sum(scanner.inventory.present for scanner in self._app.scanners)
        never_began = status is Exit.USAGE and not any(
            worker.outlet.delivered for worker in self._app.workers
        )
        if self._app.reader_left or never_began or not files:  # The cause was said, or was no fault.
            return
        workers, seconds = self._app.workers, time.monotonic() - self._started
        sent = "; ".join(
            f"{counted(worker.outlet.delivered, 'point')} to {worker.outlet.place}" for worker in workers
        )
        message = f"Looked at {counted(files, 'file')} in {seconds:.1f}s, and sent {sent}."
        log.info(
            "summary",
            message=message + self._ending(status),
            files=files,
            delivered={worker.name: worker.outlet.delivered for worker in workers},
            refused={
                worker.name: dict(+worker.outlet.refused)
                for worker in workers
                if worker.outlet.refused.total()
            },
            seconds=round(seconds, 3),
        )

    def _ending(self, status: Exit) -> str:
        workers = self._app.workers
        if status in (Exit.INCOMPLETE, Exit.USAGE):
            return (
                " Interrupted." if self._app.was_interrupted else " Not everything was delivered: see above."
            )
        ending = " Some bytes were damaged." if status is Exit.DAMAGE else ""
        if refused := sum(worker.outlet.refused.total() for worker in workers):
            return f"{ending} Refused: {counted(refused, 'point')}."
        for worker in workers:
            if not worker.outlet.delivered and (
                tags := {tag for feed in worker.feeds for tag in feed.filtered_tags}
            ):
                return (
                    f"{ending} No tag passed the filters of {worker.name}; "
                    f"the logs have tags such as {', '.join(sorted(tags))}. "
                    f"After changing them, run `tbwatch reset --sink {worker.name}`."
                )
        return ending or ("" if any(worker.outlet.delivered for worker in workers) else " Nothing was new.")
