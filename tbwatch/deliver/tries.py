"""When to try again to tell a sink something that is no point."""

import time

import structlog

from tbwatch.common.backoff import backoff
from tbwatch.deliver.account import Account
from tbwatch.errors import explain

log = structlog.get_logger()

_AT_THE_END = 3


class Tries:
    def __init__(self, account: Account, what: str) -> None:
        self.next_at = 0.0
        self._account, self._what = account, what
        self._failures = self._failures_at_the_end = 0

    @property
    def are_used_up(self) -> bool:
        return self._failures_at_the_end >= _AT_THE_END

    def note(self, error: BaseException | None, *, is_at_the_end: bool) -> None:
        if not error:
            if self._failures > 1:
                log.info("report_recovered", sink=self._account.name)
            self._failures = 0
            return
        self._failures += 1
        self._failures_at_the_end += is_at_the_end
        pause = backoff(self._failures_at_the_end or self._failures)
        self.next_at = time.monotonic() + (min(pause, 1.0) if is_at_the_end else pause)
        if self._failures == 2:  # The first is as a rule a sink that is down, which opening it will say.
            message = f"Cannot tell {self._account.place} {self._what}: {explain(error)}"
            log.error("report_failing", message=message, sink=self._account.name)
