"""What tbwatch relies on in a sink, as tests for pytest."""

import math
import random
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from tbwatch.errors import ConfigError
from tbwatch.model import COLUMNS, Batch
from tbwatch.sinks.protocol import Sink, SinkContext
from tbwatch.testing.effects import effects
from tbwatch.testing.inputs import FILE, Point, batches_of
from tbwatch.testing.trial import Trial, require

_LONG = random.Random(0).randbytes(2500).hex()  # It does not compress to fit an index.
_AWKWARD_TAGS = (
    'a "b", \'c\' \\', "'); DROP TABLE scalars; -- %s {0}", "a\nb\r\n\tc", "a\0b", "損失/é 📉", "=1+1",
    "../a//b/", " a ", "a", "A", "a?", "a_", _LONG, _LONG + "2", "",
)  # fmt: skip
_AWKWARD_RUN_ENDINGS = ('/it\'s "b", \\xff %s', "/a\nb", "/損失 📉", f"/{_LONG[:200]}/{_LONG[200:400]}")
_COUNT_REFUSALS = "Store every point, or count it in the {reason: count} that write() returns."


class SinkConformance:
    """Subclass it as `Test...`, with `make_sink`, `read` and a pytest fixture `sink_context`.

    The fixture names an empty store. If the store keeps `run`, all tests may share one.
    """

    guarantee: str = "exactly once"  # Or "at least once", or "latest value".
    columns: Collection[str] = COLUMNS  # Those that the store keeps: "tag" and "value" at least.

    def make_sink(self, context: SinkContext) -> Sink:
        """Call the sink's entry point."""
        raise NotImplementedError("Define make_sink(self, context), which returns your sink.")

    def read(self, context: SinkContext) -> Iterable[Mapping[str, Any]]:
        """Each stored point by column, in any order, as another program sees it while the sink is open."""
        raise NotImplementedError("Define read(self, context), which returns a dict for each stored point.")

    def stored_as(self, point: dict[str, Any]) -> Mapping[str, Any]:
        """What `read` gives for a point that was not refused, if the store renames or rounds it."""
        return point

    def test_the_constructor_does_no_io(self, sink_context: SinkContext) -> None:
        with effects() as seen:
            self.make_sink(sink_context)
        require(not seen, f"The constructor did I/O: {seen}. Move that to open(), which is retried.")

    def test_an_unknown_option_is_a_config_error(self, sink_context: SinkContext) -> None:
        try:
            self.make_sink(replace(sink_context, options={**sink_context.options, "no_such_option": 1}))
        except ConfigError:
            return
        raise AssertionError(
            "A misspelt option would go unnoticed. Raise tbwatch.ConfigError for unknown keys."
        )

    def test_the_target_is_stable_and_has_no_password(self, sink_context: SinkContext) -> None:
        target = getattr(self.make_sink(sink_context), "target", None)
        require(isinstance(target, str), f"target is {target!r}. Have the constructor set it to a string.")
        password = urlsplit(sink_context.target).password
        require(not password or f":{password}@" not in str(target), "target is logged. Remove the password.")
        with Trial(self, sink_context) as trial:
            trial.write(trial.points(1))
            require(
                trial.sink.target == target,
                f"target was {target!r} and then {trial.sink.target!r}. The cursors hang on it, so each "
                "start would send everything again. Make it from the context alone.",
            )

    def test_close_is_safe_before_open_and_twice(self, sink_context: SinkContext) -> None:
        sink = self.make_sink(sink_context)
        _close(sink, "before open(), as it is when open() has failed")
        sink.open()
        _close(sink, "after open()")
        _close(sink, "twice")

    def test_the_store_id_is_stable(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            trial.write(trial.points(2))
            ids = [each for each in (trial.store_id, trial.reopen(), trial.restart()) if each is not None]
        require(
            all(isinstance(each, str) and each == ids[0] for each in ids),
            f"open() returned {ids} for one store, and each new id gets everything again. "
            "Return a string that is kept in the store, or None.",
        )

    def test_points_are_stored_when_write_returns(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            for count in (1, 5):
                trial.write(trial.points(count))
                trial.check(
                    "When write() has returned", "Do not buffer: the cursor moves now. Flush or commit."
                )

    def test_a_write_may_hold_several_batches_and_runs(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            other = f"{trial.run}/eval"
            trial.write(
                trial.points(3), trial.points(3, run=other), trial.points(2), trial.points(1, tag="lr")
            )
            trial.check("After a write of four batches", "Store every batch. Each has its own run and tags.")

    def test_reopening_and_restarting_keep_what_was_stored(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            trial.write(trial.points(2))
            for tag, begin_again in (("reopened", trial.reopen), ("restarted", trial.restart)):
                begin_again()
                trial.write(trial.points(2, tag=tag))
                trial.check(f"After the sink was {tag}", "Add to what the store holds: it is not sent again.")

    def test_a_replay_keeps_the_guarantee(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            points = trial.points(9)
            # A store that cannot tell a repeat from a late point may refuse it.
            may_refuse = 4 if self.guarantee == "at least once" else 0
            advice = (
                "Points come again after a crash, cut differently and with new ones. Judge each by itself."
            )
            trial.write(points[:4])
            trial.write(points[:4], may_refuse=may_refuse, what="a replay")
            trial.check("After the same write twice", advice, after_replay=True)
            trial.restart()
            trial.write(points[:1], points[1:6], may_refuse=may_refuse, what="a replay")
            trial.write(points[2:], may_refuse=may_refuse, what="a replay")
            trial.check("After a restart and a replay", advice, after_replay=True)

    def test_a_failed_write_raises_and_can_be_tried_again(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            stretches = trial.points(2), trial.points(2, run=f"{trial.run}/eval")
            portion = trial.portions(batches_of([*stretches[0], *stretches[1]])).next()
            try:
                trial.sink.write(_FailingAtTheLast(portion))
            except Exception:
                _close(trial.sink, "after write() had failed")
            else:
                raise AssertionError(
                    "write() returned though reading its last batch raised OSError, so the cursor would move "
                    "past lost points. Read every batch, and let errors out: tbwatch tries again."
                )
            trial.sink.open()
            trial.write(*stretches, may_refuse=2 if self.guarantee == "at least once" else 0, what="a retry")
            trial.check(
                "After a failed write and its retry",
                "Take a point for stored only once it is.",
                after_replay=True,
            )

    def test_repeated_steps_are_separate_points(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            trial.write([trial.point(step=step) for step in (5, 6, 6)])
            trial.write([trial.point(step=step) for step in (5, 0, 1)])
            trial.check(
                "After steps were written again", "A resumed job does that: (run, tag, step) is no key."
            )

    def test_each_part_of_the_key_tells_points_apart(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            key = {"step": 1, "byte_offset": 100, "crc": 7}
            changes: list[Point] = [
                {}, {"ordinal": 1}, {"byte_offset": 2**40}, {"crc": 8}, {"file": f"{FILE}.2"},
                {"run": f"{trial.run}/eval"}, {"source": "/other"},
            ]  # fmt: skip
            for change in changes:
                trial.write([trial.point(**key | change)])
            trial.check(
                "After points whose keys differ in one part",
                "The key is all of (source, run, file, byte_offset, crc, ordinal).",
            )

    def test_times_that_stand_still_or_go_back_are_stored_or_refused(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            first = trial.point()
            clashing = [first, *(trial.point(wall_time=first["wall_time"] - back) for back in (0, 1))]
            if refused := trial.write(clashing, may_refuse=2, what="wall times that do not rise"):
                trial.excuse(trial.absent(clashing)[:refused])
            trial.check("After wall times that do not rise", _COUNT_REFUSALS)

    def test_awkward_tags_are_stored_or_refused(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            _write_odd(trial, "tag", _AWKWARD_TAGS)

    def test_awkward_runs_are_stored_or_refused(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            _write_odd(trial, "run", [trial.run + ending for ending in _AWKWARD_RUN_ENDINGS])

    def test_nonfinite_and_extreme_values_are_stored_or_refused(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            _write_odd(trial, "value", [math.nan, math.inf, -math.inf, 0.0, -1e300, 1e-300])

    def test_extreme_steps_are_stored_or_refused(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            _write_odd(trial, "step", [-1, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)])

    def test_absurd_wall_times_are_stored_or_refused(self, sink_context: SinkContext) -> None:
        with Trial(self, sink_context) as trial:
            _write_odd(trial, "wall_time", [0.0, -1.0, 1.7e12, 1e300, math.nan, math.inf])


def _write_odd(trial: Trial, column: str, oddities: Sequence[object]) -> None:
    """First each among ordinary points, which shows which ones the sink refuses, and then all at once."""

    def odd_point(n: int) -> Point:
        return trial.point(**{"tag": f"odd{n}", column: oddities[n]})

    refused = []
    for n, oddity in enumerate(oddities):
        points = [trial.point(tag=f"before{n}"), odd_point(n), trial.point(tag=f"after{n}")]
        if trial.write(points, may_refuse=1, what=f"the {column} {oddity!r:.60} among ordinary points"):
            trial.excuse([points[1]])
            refused.append(n)
    trial.check(f"After an odd {column} in each write", _COUNT_REFUSALS)

    points = [odd_point(n) for n in range(len(oddities))]
    followers = [trial.point(tag=f"odd{n}") for n in range(len(oddities))]  # No series may be left blocked.
    count = trial.write(points + followers, may_refuse=len(points), what=f"each odd {column} at once")
    require(
        count == len(refused),
        f"write() refused {len(refused)} points for their {column} one by one, but {count} of the same kinds "
        "at once. Count each refused point once, in the write that brought it.",
    )
    trial.excuse(points[n] for n in refused)
    trial.check(f"After each odd {column} in one write", _COUNT_REFUSALS)


def _close(sink: Sink, when: str) -> None:
    try:
        sink.close()
    except Exception as error:
        raise AssertionError(
            f"close() raised {error!r} when called {when}. Release only what is held."
        ) from error


class _FailingAtTheLast(Sequence[Batch]):
    """The one way to make any sink fail in the middle of a write."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self._batches = batches

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        if self._batches[index] is self._batches[-1]:
            raise OSError("a failure that the conformance suite made")
        return self._batches[index]
