from itertools import pairwise

import pytest

from tbwatch.notify.pace import Pace
from tests.notify.notices import notice


def sent(arrivals, event="finished"):
    """For notices that come at those seconds: when each message goes, and when its notices came."""
    pace, waiting, messages = Pace(), [], []
    for now in range(max(arrivals) + 100):
        waiting += [notice(event=event, step=now)] * arrivals.count(now)
        groups = pace.groups(waiting, now, is_finishing=False)
        messages += [(now, [each.step for each in waiting[group]]) for group in groups]
        waiting = [] if groups else waiting
    assert [came for _, times in messages for came in times] == arrivals
    return messages


def test_up_to_three_go_one_by_one_and_more_as_a_digest():
    assert sent([0, 0, 1]) == [(1, [0]), (1, [0]), (1, [1])]
    assert sent([0, 0, 0, 1]) == [(1, [0, 0, 0, 1])]


def test_lone_events_go_after_a_second_also_after_a_digest_or_a_flood():
    lone = list(range(3, 2000, 15))
    assert sent([0] * 500 + lone)[1:] == [(came + 1, [came]) for came in lone]
    assert sent([*range(100), 150])[-1] == (151, [150])


@pytest.mark.parametrize("each_second", [1, 2, 50])
def test_a_steady_flood_is_spaced_out(each_second):
    times = [now for now, _ in sent(sorted(list(range(600)) * each_second))]
    assert len(times) <= 35
    assert min(later - earlier for earlier, later in pairwise(times) if 20 < earlier < 550) >= 30


def test_a_critical_event_is_told_within_ten_seconds_even_in_a_flood():
    messages = sent(list(range(600)), "failed")
    assert max(now - times[0] for now, times in messages) < 10
    assert len(messages) < 100
