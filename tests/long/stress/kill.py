"""`kill -9` at random moments under live trainers. One daemon feeds every sink, so each round serves all."""

import random
import signal
import sqlite3
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing

from tests.long.stress.checks import faults_of_gauges, faults_of_rows
from tests.long.stress.daemon import configure, until, until_caught_up
from tests.long.stress.sinks import in_files, on_other_servers, on_sql_servers
from tests.long.stress.trainers import ODDITIES, Trainers
from tests.support.outputs import query
from tests.support.process import Tbwatch

_MOMENTS = {"start-up": 1, "recovery": 1, "any time": 1, "after a flush": 2}  # With their weights.
_STARVED_AFTER = 5  # Rounds in which a sink's cursors stood still. A busy machine would never test it.
_CURSORS = """
SELECT kind, CAST(path AS TEXT) AS path, byte_offset
FROM sinks JOIN feeds ON sink = sinks.id JOIN cursors ON feed = feeds.id
"""


def run(directory, rounds, rng):
    with ExitStack() as servers:
        sinks = in_files(directory) + on_sql_servers(directory, servers)
        sinks += on_other_servers(directory, servers)
        # Few points, since mlops sends a request for each, and must finish within a life to move its cursor.
        return _run(directory, sinks, rounds, rng, longest_life=0.8, steps_per_second=20)


def run_without_servers(directory, rounds, rng):
    return _run(directory, in_files(directory), rounds, rng, longest_life=0.3, steps_per_second=300)


def _run(directory, sinks, rounds, rng, longest_life, steps_per_second):
    arguments = configure(directory, sinks, interval="10ms", rescan="200ms")
    trainers = Trainers(directory / "logs", random.Random(rng.random()), steps_per_second, ["a", "b", "x/c"])
    landings = _Landings(directory, sinks)
    killer = _Killer(directory, trainers, landings, rng, longest_life)
    faults = []
    with closing(trainers):
        for number in range(1, rounds + 1):
            trainers.slowdown = 10  # Else a slow start leaves a backlog that slows the next.
            daemon = Tbwatch(arguments, directory)
            try:
                moment = killer.wait_for_a_moment(daemon)
            finally:
                daemon.stop(signal.SIGKILL)
            if daemon.status != -signal.SIGKILL or set(daemon.problems()) - {"points_refused"}:
                faults.append(f"round {number} did not recover in silence:\n{daemon.stderr}")
            landings.note(moment, bool(daemon.logs("ready")), trainers.written)
            if number % 50 == 0:
                print(f"{number} rounds")
    landings.show()
    daemon = Tbwatch(arguments, directory)
    try:
        until_caught_up(daemon)
        faults += faults_of_gauges(daemon, trainers.written)
        faults += _faults_of_refusals(daemon, sinks, trainers)
    finally:
        daemon.stop()
    if daemon.status:
        faults.append(f"the last drain failed:\n{daemon.stderr}")
    return faults + faults_of_rows(sinks, trainers.written)


class _Killer:
    def __init__(self, directory, trainers, landings, rng, longest_life):
        self._state, self._landings = directory / ".tbwatch", landings
        self._trainers, self._rng, self._longest_life = trainers, rng, longest_life
        self._start_takes = None

    def wait_for_a_moment(self, daemon):
        rng, began = self._rng, time.monotonic()
        (moment,), share = rng.choices(list(_MOMENTS), _MOMENTS.values()), rng.random()
        soon = 0.002 * 100 ** rng.random()  # 2 to 200 ms: a write takes some sinks far longer than others.
        if not self._state.exists():  # The only start that makes the state and the stores.
            until(daemon, self._state.exists, "the state", every=0.005)
            time.sleep(soon / 2)
            return "start-up"
        if moment == "start-up" and self._start_takes:
            time.sleep(self._start_takes * (0.6 + 0.4 * share))  # Before that it only imports.
            return moment
        until(daemon, lambda: daemon.logs("ready"), "`ready`", every=0.005)
        self._start_takes = time.monotonic() - began
        if moment in ("start-up", "recovery"):
            time.sleep(soon)
            return "recovery"
        until(daemon, lambda: not self._landings.is_any_starved(), "every cursor to move", every=0.05)
        self._trainers.slowdown = 1
        time.sleep(share * self._longest_life)
        if moment == "after a flush":
            self._trainers.step("plain")
            time.sleep(soon)
        return moment


class _Landings:
    """Where the kills fell. This reads tbwatch's cursors, so no expected value comes from here."""

    def __init__(self, directory, sinks):
        self._state, self._sinks = directory / ".tbwatch/state.db", sinks
        self._moments, self._advanced, self._uncommitted = Counter(), Counter(), Counter()
        self._kinds = [*(sink.kind for sink in sinks), "prometheus"]
        self._unready, self._cursors, self._moved_in = 0, {}, Counter()

    def is_any_starved(self):
        starved = [
            kind for kind in self._kinds if self._moments.total() - self._moved_in[kind] >= _STARVED_AFTER
        ]
        return bool(starved) and not self._moved(self._read_cursors()).issuperset(starved)

    def note(self, moment, was_ready, written):
        self._moments[moment] += 1
        self._unready += not was_ready
        try:
            cursors = self._read_cursors()
        except sqlite3.OperationalError:  # The first kill came before the tables.
            assert not was_ready, "The cursors cannot be read."
            return
        for kind in self._moved(cursors):
            self._advanced[kind] += 1
            self._moved_in[kind] = self._moments.total()
        self._cursors = cursors
        for sink in self._sinks:
            if sink.is_exactly_once and (offsets := cursors.get(sink.kind)):
                passed = (each for each in written if each.byte_offset < offsets.get(each[:2], 0))
                self._uncommitted[sink.kind] += sink.count() > sum(not sink.refusal(each) for each in passed)

    def show(self):
        moments = ", ".join(f"{moment} {self._moments[moment]}" for moment in _MOMENTS)
        print(f"Kills: {moments}. Before `ready`: {self._unready}.")
        print("Rounds in which a cursor moved, and that ended with points stored beyond the cursors:")
        for kind in self._kinds:
            print(f"{kind:14}{self._advanced[kind]:9}{self._uncommitted.get(kind, ''):9}".rstrip())

    def _read_cursors(self):
        """Offsets by sink, and then by run and file."""
        cursors = defaultdict(dict)
        for row in query(self._state, _CURSORS):
            cursors[row["kind"]][tuple(row["path"].rsplit("/", 1))] = row["byte_offset"]
        return cursors

    def _moved(self, cursors):
        return {kind for kind in cursors if cursors[kind] != self._cursors.get(kind)}


def _faults_of_refusals(daemon, sinks, trainers):
    """A kill takes the counters with it, so they are held to points that only the last daemon meets."""

    def counters():
        samples = daemon.samples("tbwatch_points_refused_total")
        return Counter({(each.labels["sink"], each.labels["reason"]): int(each.value) for each in samples})

    before, first = counters(), len(trainers.written)
    for oddity in ODDITIES * 5:
        trainers.step(oddity)
    trainers.flush()
    until_caught_up(daemon)
    fresh, counted = trainers.written[first:], counters() - before
    due = Counter((sink.kind, sink.refusal(each)) for sink in sinks for each in fresh if sink.refusal(each))
    print(f"Refusals after the last start: {due.total()} due, {counted.total()} counted.")
    return [] if counted == due else [f"the refusals are {dict(counted)}, and not {dict(due)}"]
