"""Says once that a store has left out the points of pruned runs."""

import structlog

log = structlog.get_logger()


class PrunedNotice:
    def __init__(self, target: str) -> None:
        self._target = target
        self._was_given = False

    def note(self, points: int) -> None:
        if points and not self._was_given:
            self._was_given = True
            message = (
                f"Some runs were pruned from {self._target}, so it leaves their old points out. "
                "To have them back, stop tbwatch and run `tbwatch reset` for this sink."
            )
            log.info("pruned_points_left_out", message=message)
