"""One sink as its writer uses it: open it, write in portions, and back off while it fails."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple, cast

from tbwatch.common.backoff import backoff
from tbwatch.deliver.account import Account
from tbwatch.deliver.portions import Portions
from tbwatch.errors import ConfigError, NewStore, RemoteError, StateError, explain
from tbwatch.model import Batch
from tbwatch.sinks.protocol import CountingSink, ReaderGone, TooLarge, is_count_by_reason

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_FLAPPING = 60.0  # A store that changes twice within this is at fault.


class Outlet:
    """A sink is anyone's code, so whatever it raises is caught here, and tried again."""

    def __init__(self, account: Account, check_every: float) -> None:
        self.is_open = False
        self.retry_at = 0.0
        self.check_at = math.inf
        self._account = account
        self._sink, self._traits = account.sink, account.traits
        self._unstored = Portions(self._traits.points_per_write)
        # A sink with nothing to write would not learn that its store is new, and would show no lag.
        self._check_every = (
            (self._traits.check_every or check_every) if self._traits.check_store else math.inf
        )
        self._store_changed_at = -math.inf
        self._failures = 0
        self._longest_backoff = math.inf
        self._paused_until = 0.0  # At the sink's request, which holds during the drain too.

    @property
    def is_loaded(self) -> bool:
        """Whether some of the last load is still to be written."""
        return bool(self._unstored)

    def load(self, batches: Iterable[Batch]) -> None:
        self._unstored.fill(batches)

    def open(self) -> None:
        ledger = self._account.ledger
        try:
            store_id = self._in_sink(self._sink.open)
            if isinstance(store_id, str):
                ledger.adopt_store(store_id)
            elif store_id is not None:
                raise self._breach(f"open() returned {type(store_id).__name__}, and no store's id as text")
            if getattr(self._sink, "counts_writes", False):
                self._in_sink(ledger.compare_writes, cast(CountingSink, self._sink))
        except (Exception, SystemExit) as error:
            self._sink_failed(error)
        else:
            self.is_open, self.check_at = True, time.monotonic() + self._check_every

    def advance(self) -> None:
        """Write the next portion, or else check the store if that is due. After a fault it is not open."""
        if self.is_loaded:
            try:
                self._in_sink(self._write)
            except (Exception, SystemExit) as error:
                self._sink_failed(error)
        elif self._traits.check_store and time.monotonic() >= self.check_at:
            try:
                self._in_sink(self._traits.check_store)
            except Exception:  # Opening it again, at once, tells a new store from one that is down.
                self.close()
        else:
            return
        if self.is_open:
            self.check_at = time.monotonic() + self._check_every

    def tell(self, member: Callable[[T], None], what: T, *, is_a_write: bool = True) -> BaseException | None:
        """After a fault it is not open. Opening it again tells whether the points would fail too."""
        try:
            self._in_sink(member, what)
        except (Exception, SystemExit) as error:
            self.close()
            return error
        self._account.writes += is_a_write
        return None

    def hurry(self, longest_backoff: float, *, check_store: bool) -> None:
        """The end is near."""
        self.retry_at, self._longest_backoff = self._paused_until, longest_backoff
        if check_store and self._traits.check_store:
            self.check_at = 0.0

    def close(self) -> None:
        self.is_open, self.check_at = False, math.inf
        with suppress(Exception):  # Sinks do not buffer, so nothing is lost here.
            self._sink.close()

    def failed(self, error: BaseException, message: str) -> None:
        self._failures = self._failures + 1 if self._account.error else 1
        self._account.failed(error, message)
        self._paused_until = time.monotonic() + (error.retry_after if isinstance(error, RemoteError) else 0)
        self.retry_at = self._paused_until + min(backoff(self._failures), self._longest_backoff)

    def _in_sink(self, call: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        self._account.pulse.beat()
        self._account.is_in_sink = True
        try:
            return call(*arguments)
        finally:
            self._account.is_in_sink = False

    def _write(self) -> None:
        self._write_points()
        if self.is_loaded:  # Else the commit that follows decides.
            self._account.recovered()

    def _write_points(self) -> None:
        portion = self._unstored.next()
        points = sum(map(len, portion))
        try:
            returned = self._sink.write(portion)
        except TooLarge:
            if points == 1:
                raise self._breach(
                    "write() finds one point too large, and does not count it as refused"
                ) from None
            self._unstored.too_large(points)
            return
        refused = {} if returned is None else returned
        if not is_count_by_reason(refused, points):  # As from `async def write`, which has stored nothing.
            raise self._breach(f"write() returned {type(returned).__name__}, and no count of refused points")
        self._unstored.stored(points)
        self._account.writes += points > sum(refused.values())
        self._account.count(points - sum(refused.values()), refused)

    def _breach(self, what: str) -> ConfigError:
        return ConfigError(f"The sink's {what}. Tell the authors of {type(self._sink).__module__}.")

    def _sink_failed(self, error: BaseException) -> None:
        self.close()
        if isinstance(error, NewStore):
            before, self._store_changed_at = self._store_changed_at, time.monotonic()
            if self._store_changed_at > before + _FLAPPING:
                return  # No fault: it is opened again at once.
        if isinstance(error, ReaderGone):
            self._account.error = error
        elif isinstance(error, ConfigError | StateError):
            self.failed(error, str(error))
        else:
            self.failed(error, f"Cannot write to {self._account.place}: {explain(error)}")
