"""The sink `prometheus` on a clock of the test's own: what it counts, which runs it shows, and until when."""

import dataclasses
import math
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

import tbwatch
from tbwatch.model import select_tags, slice_batch
from tbwatch.sinks import prometheus, seen
from tbwatch.sinks.latest import Shown, ShownRun, Sighting
from tbwatch.testing import make_context
from tests.support.events import EPOCH, A, B, header, log, scalar, scalars, write
from tests.support.outputs import DATA, query
from tests.support.samples import FUTURE, SAMPLE_FILES

HOUR, DAY = 3600, 86400
NOW = EPOCH + 90 * DAY
NONFINITE, LAST_WRITE = "tensorboard_nonfinite_values_total", "tensorboard_run_last_write_timestamp_seconds"


class Watcher:
    """Starts the sink anew for each scrape, so that all it shows has been on disk.

    If it `restarts`, also for each write. Else one sink takes the writes, until it fails or is set otherwise.
    """

    def __init__(self, directory, restarts):
        self.now, self.options, self.directory = NOW, {}, directory
        self._restarts, self._writer, self._writers_options = restarts, None, None

    def read(self, data, *, run="r", file=A, modified=None):
        shutil.rmtree(self.directory / "logs", ignore_errors=True)
        write(self.directory / "logs" / run / file, data)
        (batch,) = tbwatch.read(self.directory / "logs")
        return dataclasses.replace(
            batch, source="sample", modified=self.now if modified is None else modified
        )

    def send(self, *batches):
        if self._restarts or self.options != self._writers_options:
            self.close()
            self._writer = self._open()
        self._writers_options = None
        self._writer.write(batches)
        self._writers_options = self.options

    def close(self):
        if self._writer:
            self._writer.close()

    def store(self, data, skip=0, **keywords):
        batch = self.read(data, **keywords)
        self.send(slice_batch(batch, skip, len(batch)))

    def shown(self, name="tensorboard_scalar_step", by="run"):
        return {sample.labels[by]: sample.value for sample in self._samples(name)}

    def sizes(self):
        runs = [sample.labels["run"] for sample in self._samples("tensorboard_scalar")]
        return {run: runs.count(run) for run in runs}

    def _samples(self, name):
        with closing(self._open()) as sink:
            return [sample for family in sink.collect() for sample in family.samples if sample.name == name]

    def _open(self):
        sink = prometheus.PrometheusSink(make_context(options=self.options, state_dir=self.directory))
        sink.open()
        return sink


@pytest.fixture(params=[True, False], ids=["restarting", "running"])
def watcher(request, tmp_path, monkeypatch):
    with closing(Watcher(tmp_path, request.param)) as watcher:
        monkeypatch.setattr(prometheus, "time", SimpleNamespace(time=lambda: watcher.now))
        yield watcher


def nans(first, last, **keywords):
    return log(first, last, value=math.nan, **keywords)


def tags(count, **keywords):
    return b"".join(scalar(1, str(number), **keywords) for number in range(count))


def test_nans_are_counted_once_however_files_are_replayed(watcher):
    first, second = watcher.read(nans(1, 5)), watcher.read(nans(1, 5), file=B)
    for _ in range(2):
        watcher.send(slice_batch(first, 0, 2), second, slice_batch(first, 1, 5))
        watcher.send(slice_batch(second, 0, 1))
        assert watcher.shown(NONFINITE) == {"r": 10}


@pytest.mark.parametrize(
    ("replacement", "new"),
    [(nans(1, 2, writer=1), 2), (nans(1, 1) + scalars(2, 3, value=math.inf), 2), (nans(1, 6), 1)],
    ids=["another writer", "the same start", "a longer copy"],
)
def test_of_a_replaced_file_the_new_nans_count(watcher, replacement, new):
    for content in (nans(1, 5), replacement) * 2:
        watcher.store(content)
    assert watcher.shown(NONFINITE) == {"r": 5 + new}


def test_nans_of_a_tag_that_comes_late_count(watcher):
    batch = watcher.read(nans(1, 2, tag="late") + scalar(3, value=math.nan))
    watcher.send(select_tags(batch, lambda tag: tag != "late"))
    watcher.send(batch)
    assert watcher.shown(NONFINITE) == {"r": 3}


def test_a_write_that_fails_counts_nothing(watcher, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(prometheus, "_save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            watcher.store(nans(1, 2))
    watcher.store(nans(1, 1))
    assert watcher.shown(NONFINITE) == {"r": 1}


def test_a_run_that_was_evicted_keeps_its_count(watcher):
    watcher.options = {"max_series": 1}
    watcher.store(nans(1, 2))
    watcher.store(scalar(1, wall_time=NOW), run="other")
    assert watcher.shown(NONFINITE) == {"other": 0}
    watcher.options = {}
    watcher.store(nans(1, 3), skip=2)
    assert watcher.shown(NONFINITE) == {"other": 0, "r": 3}


def test_a_resumed_run_counts_from_0_and_a_replay_adds_nothing(watcher):
    watcher.store(nans(1, 2))
    watcher.now += 3 * DAY
    watcher.store(nans(1, 3), skip=2)
    watcher.store(nans(1, 3))
    assert watcher.shown(NONFINITE) == {"r": 1}


@pytest.mark.parametrize("watcher", [True], indirect=True, ids=["restarting"])  # Or a scrape expires it.
def test_nothing_is_left_of_a_run_after_two_weeks(watcher, tmp_path):
    watcher.store(nans(1, 2))
    watcher.now += 15 * DAY
    watcher.store(log(1, 1), run="new")
    tables = "runs", "series", "seen_runs", "seen_files", "seen_nonfinite"
    assert [len(query(tmp_path / "prometheus.db", f"SELECT * FROM {table}")) for table in tables] == [
        1
    ] * 4 + [0]


def test_a_run_that_was_forgotten_counts_its_nans_when_it_returns(watcher):
    watcher.store(nans(1, 2))
    watcher.now += 15 * DAY
    watcher.store(log(1, 1), run="new")
    watcher.store(nans(1, 3), skip=2)
    assert watcher.shown(NONFINITE) == {"new": 0, "r": 1}


def test_more_files_than_stay_in_memory_are_counted_once(watcher, monkeypatch):
    monkeypatch.setattr(seen, "_MOST_CACHED", 2)
    for name in [A, B, f"{B}.2", f"{B}.3"] * 2:
        watcher.store(nans(1, 2), file=name)
    assert watcher.shown(NONFINITE) == {"r": 8}


def test_a_file_time_in_the_future_counts_as_when_it_was_read(watcher):
    watcher.store(log(1, 1), modified=NOW + 365 * DAY)
    watcher.now += HOUR
    watcher.store(log(1, 1), modified=NOW + 365 * DAY)
    assert watcher.shown(LAST_WRITE) == {"r": NOW}
    watcher.store(log(1, 2), skip=1, modified=NOW + 365 * DAY)
    assert watcher.shown(LAST_WRITE) == {"r": NOW + HOUR}
    watcher.now += HOUR
    watcher.store(log(1, 1), file=B, modified=watcher.now - 5)
    assert watcher.shown(LAST_WRITE) == {"r": watcher.now - 5}


def test_the_last_write_follows_our_own_clock_when_that_is_set_back(watcher):
    watcher.store(log(1, 1))
    watcher.now -= HOUR
    watcher.store(log(1, 2), skip=1)
    assert watcher.shown(LAST_WRITE) == {"r": NOW - HOUR}


@pytest.mark.parametrize(
    ("modified", "wall_time", "is_shown"),
    [
        (EPOCH, EPOCH, False),
        (NOW - DAY - 1, NOW - DAY - 1, False),
        *((EPOCH, no_date, False) for no_date in (0, math.nan, NOW + 2 * DAY, 1e18)),
        (NOW - DAY + 1, NOW - DAY + 1, True),
        (EPOCH, NOW, True),
        (0, NOW + HOUR, True),
        (NOW, EPOCH, True),
        (NOW, 0, True),
    ],
)
def test_a_run_is_left_off_only_if_no_clock_says_that_it_is_recent(watcher, modified, wall_time, is_shown):
    watcher.store(scalar(1, wall_time=wall_time), modified=modified)
    assert [bool(watcher.shown(name)) for name in ("tensorboard_scalar", LAST_WRITE)] == [is_shown] * 2


@pytest.mark.parametrize("how", ["a new time", "the same time", "a file a flush", "appends replace"])
def test_a_run_that_grows_shows_though_both_clocks_are_wrong(watcher, how):
    watcher.store(nans(1, 1), modified=EPOCH)
    assert watcher.shown() == {}
    watcher.now += 120
    if how == "a file a flush":
        watcher.store(log(2, 2), file=B, modified=EPOCH + 120)
    elif how == "appends replace":
        watcher.store(scalar(2), modified=EPOCH + 120)
    else:
        watcher.store(nans(1, 1) + scalar(2), skip=1, modified=EPOCH + 120 * (how == "a new time"))
    assert watcher.shown() == {"r": 2}


@pytest.mark.parametrize("order", [(A, B), (B, A)])
def test_the_nans_of_old_logs_raise_no_alarm_when_their_run_resumes(watcher, order):
    files = {A: (nans(1, 2), EPOCH), B: (scalar(3, wall_time=NOW), NOW)}
    for name in order:
        watcher.store(files[name][0], file=name, modified=files[name][1])
    assert watcher.shown(NONFINITE) == {"r": 0}


def test_an_archive_does_not_show_for_a_second_file_a_replay_or_growth_long_ago(watcher):
    watcher.store(log(1, 2), modified=EPOCH)
    watcher.now += 60
    watcher.store(log(3, 4), file=B, modified=EPOCH + HOUR)
    watcher.store(log(1, 2), modified=EPOCH + 1)
    watcher.now += 10 * DAY
    watcher.store(log(3, 5), skip=2, file=B, modified=EPOCH + 2 * HOUR)
    assert watcher.shown() == {}


def test_an_old_file_that_is_read_in_parts_does_not_seem_to_grow(watcher):
    batch = watcher.read(log(1, 3), modified=EPOCH)
    for row in range(3):
        watcher.send(slice_batch(batch, row, row + 1))
    assert watcher.shown() == {}


def test_a_series_expires_a_day_after_its_last_point_was_received(watcher):
    watcher.store(scalar(1, "a") + scalar(1, "b"))
    watcher.now += 10
    watcher.store(scalar(2, "a"))
    for age, left in ((DAY - 1, {"a", "b"}), (DAY, {"a"}), (DAY + 10, set())):
        watcher.now = NOW + age
        assert watcher.shown(by="tag").keys() == left


def test_at_the_cap_idle_runs_go_first_and_then_the_largest(watcher):
    watcher.options = {"max_series": 10}
    watcher.store(tags(2, wall_time=0), run="idle", modified=NOW - 2 * HOUR)
    watcher.store(tags(3, wall_time=NOW), run="small", modified=EPOCH)
    watcher.store(tags(7, wall_time=NOW), run="greedy")
    assert watcher.sizes() == {"small": 3, "greedy": 7}
    watcher.store(tags(50, wall_time=NOW), run="greedy")
    watcher.store(tags(2, wall_time=NOW), run="new")
    assert watcher.sizes() == {"small": 3, "greedy": 5, "new": 2}


def test_old_logs_with_new_file_times_push_out_no_live_or_stalled_run(watcher):
    watcher.options = {"max_series": 10}
    watcher.store(tags(2, wall_time=NOW - 2 * HOUR), run="stalled", modified=NOW - 2 * HOUR)
    watcher.store(header() + tags(6), run="wrong clock")
    watcher.store(header() + tags(6) + scalar(2, "0"), skip=6, run="wrong clock")
    watcher.store(tags(2), run="being copied")
    watcher.now += 1
    watcher.store(tags(2) + scalar(2, "0", wall_time=EPOCH + DAY), skip=2, run="being copied")
    watcher.store(tags(2, wall_time=NOW), run="live")
    for number in range(3):
        watcher.store(tags(1), run=f"copy {number}")
    assert watcher.sizes() == {"stalled": 2, "wrong clock": 6, "live": 2}


class CountedSeries(dict):
    """Counts how often it is walked from its start, which passes every item that was ever removed there."""

    walks = visits = 0

    def __iter__(self):
        self.walks += 1
        return super().__iter__()

    def values(self):
        for series in super().values():
            self.visits += 1
            yield series


@pytest.mark.parametrize(("cap", "excess"), [(10, 2000), (2000, 1)])
def test_the_work_of_an_eviction_grows_with_neither_the_excess_nor_the_cap(tmp_path, cap, excess):
    shown, series = Shown(cap, DAY), CountedSeries()
    shown.restore({("sample", "r"): ShownRun(series=series)})
    batch = Watcher(tmp_path, restarts=True).read(tags(cap + excess))
    shown.add(batch, Sighting(is_recent=True, written=NOW, grew=NOW, nonfinite=0), NOW)
    shown.enforce_cap(NOW)
    assert series.walks + series.visits <= 5
    assert list(series) == [str(number) for number in range(excess, cap + excess)]


@pytest.mark.parametrize("sample", sorted(DATA.glob("prometheus/v*.db")), ids=lambda path: path.stem)
def test_a_sample_keeps_its_count_through_a_replay_and_is_not_pinned(watcher, tmp_path, sample):
    shutil.copy(sample, tmp_path / "prometheus.db")
    with closing(sqlite3.connect(tmp_path / "prometheus.db")) as db:
        ((made,),) = db.execute("SELECT received FROM series")
    watcher.now = made + HOUR
    assert (watcher.shown(), watcher.shown(NONFINITE)) == ({"r": 6}, {"r": 5})
    assert watcher.shown(LAST_WRITE) == {"r": made}
    watcher.store(nans(7, 7), file=f"{B}.2")
    for _ in range(2):
        for file, content in SAMPLE_FILES.items():
            watcher.store(content, file=file, modified=FUTURE)
        assert watcher.shown(NONFINITE) == {"r": 6}
