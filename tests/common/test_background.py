import threading

import pytest

from tbwatch.common.background import TimedCalls
from tests.support.process import wait_until


def test_calls_that_never_end_leave_only_so_many_threads_and_others_go_on_once_they_do():
    calls, release, began = TimedCalls(timeout=0.01, most_left_behind=3), threading.Event(), []

    def hang():
        began.append(threading.current_thread())
        release.wait()

    for _ in range(10):
        with pytest.raises(TimeoutError):
            calls.call(hang)
    release.set()
    wait_until(lambda: len(began) >= 3 and not any(thread.is_alive() for thread in began))
    assert len(began) == 3

    def answers():
        try:
            return calls.call(len, "four") == 4
        except TimeoutError:  # The machine is busy.
            return False

    wait_until(answers)
