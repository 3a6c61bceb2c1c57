"""How one sink is doing: what it has stored, refused and lost, and whether it is failing."""

import threading
import time
from collections import Counter
from collections.abc import Mapping

import structlog

from tbwatch.common.pulse import Pulse
from tbwatch.common.text import counted
from tbwatch.config.settings import SinkSettings
from tbwatch.deliver.ledger import Ledger
from tbwatch.errors import RemoteError
from tbwatch.sinks.protocol import Sink, Traits, place_of
from tbwatch.telemetry.status import Fault, SinkStatus

log = structlog.get_logger()


class Account:
    def __init__(self, sink: Sink, settings: SinkSettings, ledger: Ledger) -> None:
        self.sink = sink
        self.settings = settings
        self.ledger = ledger
        self.name = settings.name
        self.place = place_of(sink, settings.name)
        self.traits = Traits.of(sink)
        self.pulse = Pulse(f"The writer of the sink {self.name}")
        self.delivered = self.writes = 0
        self.error: BaseException | None = None  # Why the sink is failing.
        self.failing_since = 0.0
        self.is_in_sink = False
        self.is_silent = False  # Its server has long owed an answer.
        self.is_complete = False  # It has ended with nothing left to deliver.
        self._refused: Counter[str] = Counter()
        self._last_fault: Fault | None = None
        self._silence_lock = threading.Lock()

    @property
    def lacks_files(self) -> bool:
        return any(feed.lacking for feed in self.ledger.feeds)

    def status(self, hung_after: float) -> SinkStatus:
        """For any thread."""
        feeds = self.ledger.feeds
        return SinkStatus(
            self.settings,
            target=self.sink.target,
            place=self.place,
            error=self.error,
            last_fault=self._last_fault,
            is_hung=self.is_silent or self.pulse.stuck_for() > hung_after,
            is_complete=self.is_complete,
            delivered=self.delivered,
            refused=dict(self._refused),
            lag=sum(sum(feed.lacking.values()) for feed in feeds),
            lost={feed.scanner.settings.name: feed.lost_bytes for feed in feeds},
            met_damage=any(feed.met_damage for feed in feeds),
            filtered_tags=set().union(*(feed.filtered_tags for feed in feeds)),
        )

    def count(self, stored: int, refused: Mapping[str, int]) -> None:
        self.delivered += stored
        for reason, count in refused.items():
            if count and not self._refused[reason]:
                message = (
                    f"The sink refused {counted(count, 'point')}. More for this reason are only counted."
                )
                log.warning("points_refused", message=message, sink=self.name, reason=reason)
            if count:
                self._refused[reason] += count

    def failed(self, error: BaseException, message: str) -> None:
        now = time.monotonic()
        if self.error is None:
            self.failing_since = now
        self._last_fault = Fault(message, time.time(), time.time() - (now - self.failing_since))
        if _kind_of(error) != _kind_of(self.error):
            log.error("sink_failing", message=message, sink=self.name)
        self.error = error

    def notice_silence(self, limit: float, remedy: str) -> None:
        """For another thread, since the writer's is the one that waits.

        A file or a pipe may take as long as it likes, as when a pager reads it.
        """
        with self._silence_lock:
            is_waiting = self.traits.is_shared and self.is_in_sink and self.pulse.stuck_for() > limit
            if is_waiting and not self.is_silent:
                message = f"Cannot write to {self.place}: it has not answered for {limit:g}s. {remedy}"
                log.error("sink_failing", message=message, sink=self.name)
                self.is_silent, self._last_fault = True, Fault(message, time.time(), time.time() - limit)

    def recovered(self) -> None:
        with self._silence_lock:
            if self.error or self.is_silent:
                log.info("sink_recovered", sink=self.name)
            self.error, self.is_silent = None, False


def _kind_of(error: BaseException | None) -> tuple[type, str]:
    """A sink that fails in a new way is logged again: a wrong token may only show once the server is up."""
    return type(error), error.cause if isinstance(error, RemoteError) else ""
