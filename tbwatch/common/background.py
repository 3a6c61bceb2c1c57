"""Calls that may hang. Unlike a ThreadPoolExecutor's, their threads do not keep the process from ending."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
Spawn = Callable[[Callable[[], None]], None]  # Runs a function on a thread of its own.


def in_background(function: Callable[[*Arguments], T], *arguments: *Arguments) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class TimedCalls:
    """A thread cannot be ended from outside, so only so many may be left behind by calls that time out."""

    def __init__(self, timeout: float, most_left_behind: int = 64) -> None:
        self._timeout = timeout
        self._most = most_left_behind
        self._left_behind: set[Future[Any]] = set()

    def call(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Raises TimeoutError, and at once while that many earlier calls have yet to end."""
        if len(self._left_behind) >= self._most:
            raise TimeoutError
        future = in_background(function, *arguments)
        try:
            return future.result(self._timeout)
        finally:
            self._left_behind.add(future)
            future.add_done_callback(self._left_behind.discard)
