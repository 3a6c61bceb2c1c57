"""One sink as its worker uses it: open it, write in portions, count, and back off while it fails."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, Protocol, cast

import structlog

from tbwatch.common.backoff import backoff
from tbwatch.common.text import as_unicode, counted
from tbwatch.deliver.portions import Portions
from tbwatch.errors import ConfigError, NewStore, StateError, StoreError, StoreWentBack, explain
from tbwatch.model import Batch, Hparams, Receipt
from tbwatch.sinks.protocol import (
    STANDARD_OUTPUT,
    CountingSink,
    ReaderGone,
    Sink,
    TooLarge,
    is_count_by_reason,
)
from tbwatch.telemetry.metrics import Metrics

log = structlog.get_logger()

_FLAPPING = 60.0  # A store that changes twice within this is at fault.


class Fault(NamedTuple):
    """For `tbwatch status`, by the wall clock."""

    message: str
    at: float
    since: float  # When the sink began to fail.


class Keeper(Protocol):
    """Whoever has the sink's cursors."""

    receipt: Receipt

    def adopt_store(self, store_id: str) -> None: ...

    def has_progress(self) -> bool: ...

    def refill_store(self) -> None: ...

    def save_receipt(self) -> None: ...


class Outlet:
    """A sink is anyone's code, so whatever it raises is caught here, and tried again."""

    def __init__(self, sink: Sink, name: str, metrics: Metrics, check_every: float) -> None:
        self.name = name
        self.target = sink.target
        self.place = "standard output" if sink.target == STANDARD_OUTPUT else as_unicode(sink.target) or name
        self.write_every: float = getattr(sink, "write_every", 0.0)
        self.delivered = self.writes = 0
        self.refused: Counter[str] = Counter()
        self.is_open = False
        self.error: BaseException | None = None  # Why the sink is failing.
        self.last_fault: Fault | None = None  # It outlasts a recovery.
        self.failing_since = self.retry_at = 0.0
        self.check_at = math.inf
        self._sink = sink
        self._metrics = metrics
        self._unstored = Portions(getattr(sink, "points_per_write", None))
        self._hparams: deque[Hparams] = deque()
        self._write_hparams: Callable[[Hparams], None] | None = getattr(sink, "write_hparams", None)
        # A sink with nothing to write would not learn that its store is new, and would show no lag.
        self._check_store: Callable[[], None] | None = getattr(sink, "check_store", None)
        self._check_every = getattr(sink, "check_every", check_every) if self._check_store else math.inf
        self._store_changed_at = -math.inf
        self._failures = 0
        self._longest_backoff = math.inf
        self._paused_until = 0.0  # At the sink's request, which holds during the drain too.
        self._delivered = metrics.points_delivered.labels(name)
        metrics.sink_up.labels(name).set_function(lambda: self.error is None)

    @property
    def takes_hparams(self) -> bool:
        return self._write_hparams is not None

    @property
    def is_loaded(self) -> bool:
        """Whether some of the last load is still to be written."""
        return bool(self._hparams or self._unstored)

    def load(self, batches: Iterable[Batch], hparams: Iterable[Hparams]) -> None:
        self._unstored.fill(batches)
        self._hparams = deque(hparams)

    def open(self, keeper: Keeper) -> None:
        try:
            if isinstance(store_id := self._sink.open(), str):
                keeper.adopt_store(store_id)
            elif store_id is not None:
                raise self._breach(f"open() returned {type(store_id).__name__}, and no store's id as text")
            if getattr(self._sink, "counts_writes", False):
                _compare_writes(cast(CountingSink, self._sink), keeper)
        except (Exception, SystemExit) as error:
            self._sink_failed(error)
        else:
            self.is_open, self.check_at = True, time.monotonic() + self._check_every

    def advance(self) -> None:
        """Write the next portion, or else check the store if that is due. After a fault it is not open."""
        if self.is_loaded:
            try:
                self._write()
            except (Exception, SystemExit) as error:
                self._sink_failed(error)
        elif self._check_store and time.monotonic() >= self.check_at:
            try:
                self._check_store()
            except Exception:  # Opening it again, at once, tells a new store from one that is down.
                self.close()
        else:
            return
        if self.is_open:
            self.check_at = time.monotonic() + self._check_every

    def hurry(self, longest_backoff: float, *, check_store: bool) -> None:
        """The end is near."""
        self.retry_at, self._longest_backoff = self._paused_until, longest_backoff
        if check_store and self._check_store:
            self.check_at = 0.0

    def close(self) -> None:
        self.is_open, self.check_at = False, math.inf
        with suppress(Exception):  # Sinks do not buffer, so nothing is lost here.
            self._sink.close()

    def count(self, stored: int, refused: Mapping[str, int]) -> None:
        self.delivered += stored
        self._delivered.inc(stored)
        for reason, count in refused.items():
            if count and not self.refused[reason]:
                message = (
                    f"The sink refused {counted(count, 'point')}. More for this reason are only counted."
                )
                log.warning("points_refused", message=message, sink=self.name, reason=reason)
            self.refused[reason] += count
            self._metrics.points_refused.labels(self.name, reason).inc(count)

    def failed(self, error: BaseException, message: str) -> None:
        now = time.monotonic()
        if self.error is None:
            self.failing_since = now
        self.last_fault = Fault(message, time.time(), time.time() - (now - self.failing_since))
        if _kind_of(error) != _kind_of(self.error):
            log.error("sink_failing", message=message, sink=self.name)
        self.error = error
        self._failures += 1
        self._paused_until = now + (error.retry_after if isinstance(error, StoreError) else 0)
        self.retry_at = self._paused_until + min(backoff(self._failures), self._longest_backoff)

    def recovered(self) -> None:
        if self.error is not None:
            log.info("sink_recovered", sink=self.name)
        self.error, self._failures = None, 0

    def _write(self) -> None:
        if self._write_hparams and self._hparams:
            self._write_hparams(self._hparams[0])
            self._hparams.popleft()
        else:
            self._write_points()
        if self.is_loaded:  # Else the commit that follows decides.
            self.recovered()

    def _write_points(self) -> None:
        portion = self._unstored.next()
        points = sum(map(len, portion))
        try:
            returned = self._sink.write(portion)
        except TooLarge:
            self._unstored.too_large(points)
            return
        refused = {} if returned is None else returned
        if not is_count_by_reason(refused, points):  # As from `async def write`, which has stored nothing.
            raise self._breach(f"write() returned {type(returned).__name__}, and no count of refused points")
        self._unstored.stored(points)
        self.writes += points > sum(refused.values())
        self.count(points - sum(refused.values()), refused)

    def _breach(self, what: str) -> ConfigError:
        return ConfigError(f"The sink's {what}. Tell the authors of {type(self._sink).__module__}.")

    def _sink_failed(self, error: BaseException) -> None:
        self.close()
        if isinstance(error, NewStore):
            before, self._store_changed_at = self._store_changed_at, time.monotonic()
            if self._store_changed_at > before + _FLAPPING:
                return  # No fault: it is opened again at once.
        if isinstance(error, ReaderGone):
            self.error = error
        elif isinstance(error, ConfigError | StateError):
            self.failed(error, str(error))
        else:
            self.failed(error, f"Cannot write to {self.place}: {explain(error)}")


def _compare_writes(sink: CountingSink, keeper: Keeper) -> None:
    """The cursors go before the store takes the receipt's count, so that no crash can hide the gap."""
    receipt = sink.receipt = keeper.receipt
    # Cursors from before there were receipts get one now.
    receipt.starts_over |= not receipt.writes and keeper.has_progress()
    try:
        sink.check_store()
    except StoreWentBack:
        keeper.refill_store()
        receipt.starts_over = True
        sink.check_store()
    if receipt.starts_over:
        receipt.starts_over = False
        keeper.save_receipt()


def _kind_of(error: BaseException | None) -> tuple[type, str]:
    """A sink that fails in a new way is logged again: a wrong token may only show once the server is up."""
    return type(error), error.cause if isinstance(error, StoreError) else ""
