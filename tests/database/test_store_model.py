"""The SQL store against the plain rule, with limits so small that short histories merge, roll up and page."""

import math
import os
import random
from array import array
from collections import Counter
from contextlib import closing

import pytest

from tbwatch import Batch
from tbwatch.database import catalog, curve, inbox, locate, pages, rollups, sample, table
from tbwatch.database.gaps import Gap
from tbwatch.database.slices import Slice
from tbwatch.database.write import write
from tests.support import plain_rule
from tests.support.events import EPOCH
from tests.support.plain_rule import Point
from tests.support.tiers import amount

CASES = int(os.environ.get("STORE_MODEL_CASES", 0))


@pytest.fixture
def db(database, monkeypatch):
    for module, name, value in [
        (inbox, "_ROWS_PER_SERIES", 3), (inbox, "_MERGED_PER_POINT", 1), (inbox, "_LEFT_OVER", 0.4),
        (inbox, "_FEW_POINTS", 2), (inbox, "_LONGEST_CHAIN", 5),
        (rollups, "SPAN", 2), (rollups, "_FEWEST", 4), (rollups, "_WINDOW", 8),
        (curve, "_WINDOW", 3), (pages, "_FEW_POINTS", 4),
    ]:  # fmt: skip
        monkeypatch.setattr(module, name, value)
    with closing(locate(database).connect()) as connection:
        yield connection


def history(rng):
    """Each file's points. Writers come and go, and each may go back, repeat a step or log a stray 0."""
    clock = rng.choice([lambda tick: EPOCH + tick] * 3 + [lambda tick: EPOCH, lambda tick: 900 - tick])
    names = [f"events.out.tfevents.{number}" for number in rng.sample([8, 9, 10, 11, 100], rng.randint(1, 4))]
    files, steps, oddity = {name: [] for name in names}, {}, rng.choice([0, 0.05, 0.3])
    for tick in range(rng.randint(1, 70)):
        if not tick or rng.random() < 0.1:
            writers = rng.sample(names, rng.randint(1, min(2, len(names))))
        name = rng.choice(writers)
        step = steps.get(name, rng.randint(-1, 12)) + 1
        step = steps[name] = max(step - rng.choice([1, 2, 4, 9, -3]), 0) if rng.random() < oddity else step
        step = 0 if rng.random() < oddity / 4 else step
        offset = 50 * len(files[name])
        for ordinal, tag in enumerate(rng.choice(["a", "a", "ab", "b"])):
            files[name].append(Point(name, 0, offset, ordinal, tag, step, clock(tick), rng.random()))
    return [points for points in files.values() if points]


def batch_of(points, run, head=None):
    tags = sorted({point.tag for point in points})
    columns = {"step": "q", "wall_time": "d", "value": "d", "byte_offset": "q", "ordinal": "I"}
    return Batch(
        source="logs", run=run, file=points[0].file, modified=EPOCH, labels={}, tags=tags, head=head,
        tag_index=array("i", [tags.index(point.tag) for point in points]),
        crc=array("I", [point.content << 31 | point.byte_offset for point in points]),
        **{name: array(code, [getattr(point, name) for point in points]) for name, code in columns.items()},
    )  # fmt: skip


def deliveries(rng, files, *, has_gaps):
    """Parts of the files, each file's in order unless `has_gaps`, and some again."""
    most, queues = rng.choice([1, 3, 30]), []
    for points in files:
        parts, sent = [], 0
        while sent < len(points):
            start = rng.randint(0, sent) if rng.random() < 0.15 else sent
            stop = rng.randint(start + 1, min(sent + most, len(points)))
            parts.append(points[start:stop])
            sent = max(sent, stop)
        queues.append(rng.sample(parts, len(parts)) if has_gaps else parts)
    is_live = rng.random() < 0.5
    while queues := list(filter(None, queues)):
        yield (min(queues, key=lambda q: q[0][-1].wall_time) if is_live else rng.choice(queues)).pop(0)


def paged(read, part, limit):
    values, after = [], None
    while page := read(part, after, limit):
        values += [value for batch in pages.batches(part, page) for value in batch.value]
        after = pages.place_of(page[-1])
    return values


def check(db, run, points, rng):
    shown, latest = plain_rule.curves(points), plain_rule.latest(points)
    with db.reading():
        for view, expected in (("scalars", points), ("curves", shown)):
            found = db.rows(f"SELECT tag, step, value FROM {view} WHERE run = ?", run)
            assert Counter(found) == Counter((p.tag, p.step, p.value) for p in expected)
        step = db.one("SELECT step FROM runs WHERE run = ?", run)
        run_id = db.one("SELECT id FROM tbwatch_runs WHERE name = ?", run)
        assert step == catalog.summaries(db, [run_id])[run_id].last_step
        (row,) = (row for row in table.rows(db) if row.run == run)
        values = {tag: [p.value for p in shown if p.tag == tag] for tag in {p.tag for p in shown}}
        assert row.figures == {tag: (own[-1], min(own), max(own)) for tag, own in values.items()}
        for found in catalog.latest(db, "logs", run, None, 9, 0):
            every, kept = ([p for p in each if p.tag == found.tag] for each in (points, shown))
            assert (found.value, found.hidden) == (latest[found.tag].value, len(every) - len(kept))
            low, high = rng.choice([(0, 999), (rng.randint(0, 9), rng.randint(5, 40))])
            part = Slice(db, "logs", run, found.tag, (low, high))
            every, kept = ([p for p in each if low <= p.step <= high] for each in (every, kept))
            assert paged(pages.of_curve, part, rng.choice([1, 4, 99])) == [p.value for p in kept]
            in_order = paged(pages.of_scalars, part, rng.choice([1, 4, 99]))
            for file in {p[:2] for p in every}:
                written = [p.value for p in sorted(every) if p[:2] == file]
                assert [value for value in in_order if value in written] == written
            assert len(in_order) == len(every)
            check_sample(sample.of_curve(part, rng.choice([5, 8, 99])), [p.value for p in kept])
            check_sample(sample.of_scalars(part, rng.choice([5, 8, 99])), in_order)


def check_sample(found, values):
    start = 0
    for _, _, value, total, count, _ in found.entries.tolist():
        assert value == values[start + count - 1]
        assert math.isclose(total, sum(values[start : start + count]))
        start += count
    assert start == len(values)
    assert not values or {values[0], min(values), max(values)} <= set(found.entries["value"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["in order", "with gaps", "replaced"])
def test_any_history_in_any_order_gives_the_plain_rules_result(db, database, kind):
    for case in range(CASES or amount(1, 2) * (6 if database.startswith("postgresql:") else 30)):
        rng, run, sent = random.Random(f"{kind} {case}"), str(case), set()
        files = history(rng)
        while kind == "with gaps" and files[0][0].wall_time < EPOCH:  # A clock that runs back hides a gap.
            files = history(rng)
        rounds = [files]
        if kind == "replaced":  # Anew from its first record, after all else.
            old = files[0]
            later = [p._replace(content=1, wall_time=p.wall_time + 100 * (p.wall_time > EPOCH)) for p in old]
            rounds.append([[p._replace(value=rng.random()) for p in later[: rng.randint(1, len(old))]]])
            if len({p.wall_time for file in files for p in file}) < 3 or old[0].wall_time <= EPOCH:
                continue
        for each in rounds:
            parts = list(deliveries(rng, each, has_gaps=kind == "with gaps"))
            while parts:
                some = [parts.pop(0) for _ in range(min(rng.choice([1, 1, 1, 4]), len(parts)))]
                write(db, [batch_of(points, run) for points in some])
                sent.update(*some)
                if not parts or rng.random() < 0.2:
                    check(db, run, list(sent), rng)


@pytest.mark.slow
@pytest.mark.parametrize("in_new_files", [False, True])
def test_the_work_for_a_restart_does_not_grow_with_the_restarts_before_it(tmp_path, in_new_files):
    """Counted in SQLite's own instructions, which also bound the rows that Python gets."""
    work = Counter()
    with closing(locate(str(tmp_path / "store.db")).connect()) as db:
        db._db.execute("PRAGMA synchronous = OFF")
        for start in range(400):
            db._db.set_progress_handler(lambda start=start: work.update([start // 100]), 10)
            name = f"events.out.tfevents.{start if in_new_files else 0}"
            for tick in range(3 * start, 3 * start + 3):
                write(
                    db, [batch_of([Point(name, 0, 50 * tick, 0, "a", tick % 3, EPOCH + tick, tick)], "run")]
                )
        assert sorted(db.rows("SELECT step, value FROM curves")) == [(0, 1197), (1, 1198), (2, 1199)]
    assert work[3] < 1.1 * work[0]


def content(number, tags_and_steps, *, shift=0, clock=EPOCH):
    """One record for each. Its values name the content."""
    return [
        Point("events", number, shift + 50 * row, 0, tag, step, clock + row, float(number))
        for row, (tag, step) in enumerate(tags_and_steps)
    ]


def of_tag(tag, *steps):
    return [(tag, step) for step in steps]


REPLACEMENTS = {
    "shifted, at the same times": (
        content(0, of_tag("loss", *range(1, 11)), shift=1), content(1, of_tag("loss", 1, 2, 3)),
    ),
    "other tags first": (
        content(0, of_tag("loss", 2, 20) + of_tag("test", *range(20))),
        content(1, of_tag("warmup", 1, 2, 3) + of_tag("loss", 1, 2, 3), clock=EPOCH + 99),
    ),
}  # fmt: skip


@pytest.mark.parametrize("has_heads", [True, False])
@pytest.mark.parametrize("case", REPLACEMENTS)
def test_a_replacement_that_is_read_point_by_point_is_no_gap(db, case, has_heads):
    old, new = REPLACEMENTS[case]
    for point in old + new:
        write(db, [batch_of([point], "run", point.content if has_heads else None)])
    with db.reading():
        assert db.rows("SELECT step, value FROM curves WHERE tag = 'loss' ORDER BY step") == [
            (1, 1),
            (2, 1),
            (3, 1),
        ]
        assert db.one("SELECT count(*) FROM scalars") == len(old + new)


def test_records_that_a_replaced_file_still_has_are_stored_once_though_they_came_live(db):
    old = content(0, [(tag, step) for step in range(1, 5) for tag in "ab"])
    new = content(1, of_tag("a", 1, 2, 3, 4), clock=EPOCH + 99)
    for points in (old[:4], old[4:], new, old[4:]):
        write(db, [batch_of(points, "run")])
    with db.reading():
        assert sorted(db.rows("SELECT value, byte_offset FROM scalars")) == [
            (p.value, p.byte_offset) for p in old + new
        ]


def test_a_long_gap_is_filled_without_moving_the_points_after_it_each_time(db, monkeypatch):
    points, moves = content(0, of_tag("loss", *range(60))), []
    monkeypatch.setattr(Gap, "set_aside", lambda gap, real=Gap.set_aside: moves.append(1) or real(gap))
    for start in (40, 50, 0, 10, 20, 30):
        write(db, [batch_of(points[start : start + 10], "run")])
    with db.reading():
        assert db.rows("SELECT step FROM curves ORDER BY step") == [(step,) for step in range(60)]
    assert len(moves) == 1


def test_the_inbox_is_emptied_once_after_a_lull_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(inbox, "_EMPTIED_AFTER", -1)
    lull = inbox.Lull()
    with closing(locate(str(tmp_path / "store.db")).connect()) as db:
        for point in content(0, of_tag("loss", *range(1, 9))):
            write(db, [batch_of([point], "run")])
        assert (db.one("SELECT count(*) FROM tbwatch_inbox"), lull.has_come()) == (6, False)
        lull.note_points()
        assert [lull.has_come(), lull.has_come()] == [True, False]
        inbox.empty(db)
        assert db.one("SELECT count(*) FROM tbwatch_inbox") == 0
        assert db.rows("SELECT step FROM curves ORDER BY step") == [(step,) for step in range(1, 9)]
