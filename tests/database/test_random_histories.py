"""The views and the API follow the plain rule, in whatever order a random history arrives."""

import math
import os
import random
from collections import defaultdict
from itertools import chain

import pytest

from tests.support import plain_rule
from tests.support.api import batch, packed
from tests.support.curve_checks import check_lists, check_series, check_views
from tests.support.events import EPOCH, A
from tests.support.plain_rule import Point

SEEDS = range(1, 1 + int(os.environ.get("CURVE_SEEDS", "1")))  # More of them make a longer search.


def random_script(rng, tags, length, reached):
    """One process's records, each a step and its tags. `reached` is how far the run has come."""
    step = rng.choice([0, 1, reached, reached + 1, rng.randint(0, reached), rng.randint(0, reached)])
    stride, periods = rng.choice([1, 1, 1, 2, 7]), {tag: rng.choice([1, 1, 2, 5]) for tag in tags}
    odds, records = rng.choice([0, 2, 6]) / max(length, 20), []
    for turn in range(rng.choice([1, 2, *[rng.randint(length // 4, length)] * 5])):
        due = [tag for tag in tags if turn % periods[tag] == periods[tag] - 1] or tags[:1]
        records += [(step, due)] if rng.random() < 0.3 else [(step, [tag]) for tag in due]
        match rng.choice(["rollback", "repeat", "zero", "late"]) if rng.random() < odds else None:
            case "rollback":
                step = max(0, step - stride * rng.randint(1, turn + 2))
            case "repeat":
                step -= stride
            case "zero":
                records.append((0, [rng.choice(tags)]))
            case "late":
                records.append((rng.randint(0, step), [rng.choice(tags)]))
        step += stride
    return records


def random_history(rng, length, tags):
    """Each file's points. No two clocks contradict each other."""
    clock = rng.choice(["fine", "fine", "coarse", "stopped", "simulated", "mixed"])
    numbers = rng.sample([1, 2, 9, 10, 11, 20, 100], rng.randint(1, 5))
    if clock == "mixed":  # Names and times must then agree.
        numbers.sort()
    files, now, reached = [], 0, 0
    for number in numbers:
        script = random_script(rng, rng.sample(tags, rng.randint(1, len(tags))), length, reached)
        reached = script[-1][0]
        is_alongside = clock != "mixed" and rng.random() < 0.4
        time = rng.uniform(0, now) if is_alongside else now + 1
        is_simulated = clock == "simulated" or (clock == "mixed" and rng.random() < 0.5)
        origin, pause = rng.choice([0, 1e6, 5e9]) if is_simulated else EPOCH, rng.choice([0.5, 1, 1, 4])
        file = []
        for index, (step, tags_of_record) in enumerate(script):
            time += pause * rng.random() + (length if rng.random() < 0.5 / length else 0)
            wall_time = origin + {"coarse": time // 8, "stopped": 0}.get(clock, time)
            for ordinal, tag in enumerate(tags_of_record):
                value = rng.gauss(0, 1)
                if rng.random() < 0.7 / length:
                    value = rng.choice([math.nan, math.nan, math.inf, -math.inf, 1000 * value])
                file.append(Point(f"{A}.{number}", 0, 50 * index, ordinal, tag, step, wall_time, value))
        files.append(file)
        now = max(now, time)
    return files


def as_batch(run, points):
    tags = sorted({point.tag for point in points})
    return batch(
        [point.step for point in points],
        [point.value for point in points],
        wall_times=[point.wall_time for point in points],
        run=run,
        file=points[0].file,
        tags=tags,
        tag_index=packed("i", [tags.index(point.tag) for point in points]),
        byte_offset=packed("q", [point.byte_offset for point in points]),
        ordinal=packed("I", [point.ordinal for point in points]),
        crc=packed("I", [point.byte_offset + 1 for point in points]),
    )


def random_arrivals(rng, files, sizes):
    """Slices of the files: each file's in order, with replays."""
    sent, is_file_by_file, arrivals = [0] * len(files), rng.random() < 0.4, []
    waiting = rng.sample(range(len(files)), len(files))
    while waiting:
        index = waiting[0] if is_file_by_file else rng.choice(waiting)
        start = rng.randint(0, sent[index]) if rng.random() < 0.1 else sent[index]
        stop = min(rng.choice([start, sent[index]]) + rng.choice(sizes), len(files[index]))
        arrivals.append(files[index][start:stop])
        sent[index] = max(sent[index], stop)
        if sent[index] == len(files[index]):
            waiting.remove(index)
    return [*arrivals, rng.choice(arrivals)]


def deliver(api, rng, arrivals, moments):
    """Sends all runs side by side, and yields each run's points at some moments and at the end."""
    stored = defaultdict(dict)
    for moment in range(moments):
        due = []
        for run, slices in arrivals.items():
            now = slices[len(slices) * moment // moments : len(slices) * (moment + 1) // moments]
            due += [(place + rng.random(), as_batch(run, points)) for place, points in enumerate(now)]
            for point in chain(*now):
                stored[run][point[:4]] = point
        batches = [each for _, each in sorted(due, key=lambda pair: pair[0])]
        while batches:
            size = rng.choice([1, 1, 3, 20, 100])
            api.ingest(*batches[:size])
            del batches[:size]
        yield {run: list(points.values()) for run, points in stored.items()}


def random_zoom(rng, points):
    low, high = sorted(rng.choice(points).step + rng.choice([-1, 0, 0, 1]) for _ in range(2))
    return rng.choice([{"min_step": low}, {"max_step": high}, *[{"min_step": low, "max_step": high}] * 3])


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_short_histories_follow_the_plain_rule_however_they_arrive(serve, database, seed):
    api, rng, arrivals = serve("--db", database), random.Random(seed), {}
    for case in range(30):
        files = random_history(rng, 12, ["loss", "lr", "val"])
        arrivals[f"{case} live"] = random_arrivals(rng, files, [1, 1, 1, 2, 4])
        arrivals[f"{case} in bulk"] = random_arrivals(rng, files, [1, 5, 100])
    for runs in deliver(api, rng, arrivals, moments=4):
        check_views(database, runs)
        check_lists(api, runs)
        for run in rng.sample(sorted(runs), 4):
            check_series(api, run, runs[run], [{}, random_zoom(rng, runs[run])], [rng.choice([5, 8, 1000])])
    hiding = [points for points in runs.values() if len(plain_rule.curves(points)) < len(points)]
    assert len(runs) / 2 < len(hiding) < len(runs)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_long_histories_are_downsampled_truly_however_they_arrive(serve, database, seed):
    api, rng, arrivals = serve("--db", database), random.Random(seed), {}
    for case in range(3):
        files = random_history(rng, 3000, ["loss", "val"][: 1 + case % 2])
        arrivals[str(case)] = random_arrivals(rng, files, rng.choice([[1, 1, 1, 2, 40], [1, 300, 5000]]))
    for runs in deliver(api, rng, arrivals, moments=3):
        check_lists(api, runs)
        for run, points in runs.items():
            check_series(api, run, points, [{}, random_zoom(rng, points)], [rng.randint(5, 30), 200])
    check_views(database, runs)
    assert max(map(len, runs.values())) > 1000
