"""How a run of tbwatch has ended: its exit status, and the sentences that say why."""

from collections.abc import Iterator
from typing import NamedTuple

import structlog

from tbwatch.common.text import byte_size, counted, printable
from tbwatch.errors import ConfigError, Exit, explain
from tbwatch.sinks.protocol import ReaderGone
from tbwatch.telemetry.status import SinkStatus, Status

log = structlog.get_logger()

_LONGEST_MESSAGE = 1500  # Kubernetes shows a few kB of it.


class Result(NamedTuple):
    status: Status
    once: bool
    has_crashed: bool
    has_missed_a_scan: bool

    @property
    def behind(self) -> list[SinkStatus]:
        return [sink for sink in self._judged if not sink.is_complete]

    @property
    def exit(self) -> Exit:
        if self.once and any(isinstance(sink.error, ConfigError) for sink in self.behind):
            return Exit.USAGE
        is_listed = not self.has_missed_a_scan and all(source.is_listed for source in self.status.sources)
        if self.behind or self.has_crashed or not is_listed:
            return Exit.INCOMPLETE
        if not self.once:
            return Exit.DELIVERED
        if any(any(sink.lost.values()) for sink in self._judged):
            return Exit.INCOMPLETE
        return (
            Exit.LEFT_OUT if any(sink.refused or sink.met_damage for sink in self._judged) else Exit.DELIVERED
        )

    @property
    def shortfall(self) -> str:
        """What is missing, if anything. It stands alone, since earlier log lines may be days old."""
        causes = [*self._causes(), *self._losses()]
        if self.exit in (Exit.INCOMPLETE, Exit.USAGE):
            causes.insert(0, "Not everything was delivered.")
        return printable(" ".join(causes)[:_LONGEST_MESSAGE])

    @property
    def if_killed(self) -> str:
        """The same at the start of a drain."""
        killed = "Killed before it had delivered what was left. Raise the grace period. At the signal:"
        return printable(" ".join([killed, *self._causes()])[:_LONGEST_MESSAGE])

    @property
    def _judged(self) -> list[SinkStatus]:
        """`--once ... | head` asked for no more than it got."""
        return [sink for sink in self.status.sinks if not (self.once and isinstance(sink.error, ReaderGone))]

    def _causes(self) -> Iterator[str]:
        if self.has_crashed:
            yield "tbwatch met a fault of its own or of its state: see above."
        for sink in self.behind:
            yield f"The sink {sink.name} lacks {byte_size(sink.lag)} of event files."
            if not sink.is_up and sink.last_fault:
                yield sink.last_fault.message
        if self.has_missed_a_scan:
            yield "The last listing did not end in time."
        for source in self.status.sources:
            yield from source.faults

    def _losses(self) -> Iterator[str]:
        if any(sink.met_damage for sink in self.status.sinks):
            yield "Some bytes were damaged."
        for sink in self.status.sinks:
            if sink.refused:
                reasons = ", ".join(sorted(sink.refused))
                yield f"Refused: {counted(sum(sink.refused.values()), 'point')}, by {sink.name} ({reasons})."
            if lost := sum(sink.lost.values()):
                yield f"{byte_size(lost)} of event files vanished before the sink {sink.name} had them."


def write_termination_log(path: str, shortfall: str) -> None:
    """The kubelet makes the file. It is not made here, where it would only litter /dev."""
    try:
        with open(path, "r+", encoding="utf-8") as file:
            file.write(shortfall)
            file.truncate()
    except OSError as error:
        message = f"Cannot write {path}: {explain(error)} Give --termination-log a file that exists."
        log.info("termination_log_failing", message=message)
