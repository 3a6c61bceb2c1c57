"""The incident `restart_loop`: three starts in a row that get no further."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from tbwatch.analysis.facts import Ending, FileFacts
from tbwatch.analysis.outline import in_order
from tbwatch.verdict import Incident, Kind

_IN_A_ROW = 3
_APART = 6 * 3600.0  # After a longer break, somebody has started it by hand.
_RANKS_WITHIN = 120.0  # Ranks on other hosts open their files within this.


@dataclass
class _Start:
    """The files of one start: one for each rank, and any that its process opens later."""

    last: FileFacts
    began: float
    paused: float
    first_step: int | None = None
    step: int | None = None
    is_closed: bool = False
    lives: bool = False

    def includes(self, file: FileFacts) -> bool:
        if file.origin.host != self.last.origin.host:
            return file.began <= max(self.paused, self.began + _RANKS_WITHIN * (self.step is None))
        is_rank = file.began <= max(self.paused, self.began + 5 * (self.step is None))
        return is_rank or file.is_by_process_of(self.last)

    def take(self, file: FileFacts) -> None:
        self.last, self.paused = file, max(self.paused, file.paused)
        self.is_closed |= bool(file.is_closed) or (file.ending is Ending.COMMAND and not file.exit_status)
        self.lives |= file.process is not None
        if file.is_training:
            self.first_step = file.content.first_step if self.first_step is None else self.first_step
            self.step = max(self.step or 0, file.content.step or 0)


def restart_loops(
    files: Collection[FileFacts], below: Iterable[FileFacts], *, is_running: bool
) -> Iterator[Incident]:
    """`below` has the files of the runs in its directory, and is read only if this one has no points."""
    if len(files) < _IN_A_ROW:
        return
    starts = _starts(files)
    if not any(file.content.points for file in files):
        _close_those_that_went_below(starts, below)
    best, in_a_row, before = -1, 0, None
    for start in starts:
        if before and _begins_anew(start, before):
            best, in_a_row = -1, 0
        # One that still runs may yet get further, unless it has stopped just where the last one did.
        may_go_on = start is starts[-1] and is_running and (start.lives or not _ends_like(start, before))
        if start.is_closed or (start.step is not None and start.step > best):
            best, in_a_row = start.step or 0, 0
        elif not may_go_on and (in_a_row := in_a_row + 1) == _IN_A_ROW:
            where = f"got past step {best:,}" if best >= 0 else "logged a step"
            message = f"It has started {_IN_A_ROW} times in a row, and has not {where}."
            yield Incident(Kind.RESTART_LOOP, "", max(best, 0), message, start.paused)
        before = start


def _starts(files: Collection[FileFacts]) -> list[_Start]:
    starts: list[_Start] = []
    for file in in_order([file for file in files if not file.is_evaluating]):
        if not (starts and starts[-1].includes(file)):
            starts.append(_Start(file, file.began, file.paused))
        starts[-1].take(file)
    return starts


def _close_those_that_went_below(starts: list[_Start], below: Iterable[FileFacts]) -> None:
    """The top of `add_scalars` or of a Keras sweep has no points. The runs below show any loop themselves."""
    beginnings = [start.began for start in starts]
    for file in below:
        if nth := bisect_right(beginnings, file.began):
            starts[nth - 1].is_closed = True


def _begins_anew(start: _Start, before: _Start) -> bool:
    goes_back = None not in (start.first_step, before.first_step) and (
        (start.first_step or 0) < (before.first_step or 0)
    )
    return before.is_closed or goes_back or start.began > before.paused + _APART


def _ends_like(start: _Start, before: _Start | None) -> bool:
    return before is not None and start.step is not None and start.step == before.step
