"""What a sink says only the first time."""

import structlog

log = structlog.get_logger()


class Notices:
    def __init__(self) -> None:
        self._given: set[tuple[str, str]] = set()

    def give(self, level: str, event: str, message: str, kind: str = "", **fields: object) -> None:
        """Each `kind` of an event is said once."""
        if (event, kind) not in self._given:
            self._given.add((event, kind))
            getattr(log, level)(event, message=message, **fields)

    def note_pruned(self, points: int, target: str) -> None:
        if points:
            message = (
                f"Some runs were pruned from {target}, so it leaves their old points out. "
                "To have them back, stop tbwatch and run `tbwatch reset` for this sink."
            )
            self.give("info", "pruned_points_left_out", message)
