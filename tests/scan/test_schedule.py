"""How often files are looked at."""

from collections import Counter
from itertools import pairwise

import pytest

from tbwatch.scan.schedule import Schedule


def test_a_file_is_looked_at_less_often_the_longer_it_is_quiet_but_each_second_for_an_hour():
    schedule = Schedule(interval=0.1, longest_pause=1.0)
    schedule.changed({"f": 0}, now=0)
    looks = [tick / 10 for tick in range(40_000) if schedule.take_due(tick / 10 + tick * 1e-7)]
    gaps = [later - earlier for earlier, later in pairwise(looks)]
    assert gaps[:20] == pytest.approx([0.1] * 20)
    assert 0.8 < max(gaps) <= 1.0001
    assert looks[-1] == pytest.approx(3600, abs=1)


def test_idle_files_share_1000_looks_a_second_and_slow_down_no_file_that_is_written():
    schedule, looks = Schedule(interval=0.1, longest_pause=1.0), Counter()
    schedule.changed(dict.fromkeys([*map(str, range(5000)), "live"], 0), now=0)
    for tick in range(1, 121):
        looks.update(schedule.take_due(now := tick / 10 + tick * 1e-7))
        if tick % 10 == 1:
            schedule.changed({"live": now}, now)
    assert looks.pop("live") >= 118
    assert (len(looks), looks.total()) == (5000, 2 * 5000)
