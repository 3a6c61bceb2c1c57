"""What holds for all kinds: any cut into batches, a restore, bounds, and real runs."""

import csv
import json
import random
from collections import Counter, defaultdict
from fnmatch import fnmatch
from itertools import chain
from math import inf, nan

import pytest

import tbwatch
from tbwatch.analysis.incidents import Detector
from tbwatch.verdict import MOST_INCIDENTS
from tests.analysis.incidents.logs import (
    START,
    Point,
    batches,
    curve,
    falling,
    flat,
    incidents,
    restored,
    together,
)
from tests.support.outputs import DATA, SHARED, needs_shared

TAGS = "box_loss", "train/loss", "loss_epoch", "val/cls_loss", "val/loss", "train/grad_norm", "lr", "epoch"


def eventful(rng):
    """Ranks and resumes, with tags that begin late, and a fault of each kind now and then."""
    points, step, time = [], 0, rng.choice([START, START, START, 0])
    for start in range(rng.randint(1, 3)):
        ranks, tags = rng.choice([1, 1, 2, 6]), {tag: rng.choice([1, 1, 1, 7]) for tag in rng.sample(TAGS, 6)}
        first = {tag: rng.choice([0, 0, 0, rng.randrange(200)]) for tag in tags}
        step, factor, gap, bad, files = int(step * rng.choice([0, 0.95, 1])), 1, 10, None, defaultdict(list)
        for n in range(600 // ranks):
            step, time = step + 1, time + gap
            if rng.random() < 0.02:
                factor, gap = rng.choice([1, 1, 8]), rng.choice([10, 10, 30])
                bad = rng.choice([None, None, None, nan, inf, 0])
            for rank in range(ranks):
                for tag, every in tags.items():
                    if n >= first[tag] and n % every == 0:
                        value = 1 + step / 50 if "val" in tag else factor * (0.1 + 100 / (50 + step))
                        value = nan if bad == 0 and "norm" in tag else value if bad is None else bad
                        point = Point(
                            tag, step, time + rank / 10, value * rng.uniform(0.9, 1.1), f"{start}.{rank}"
                        )
                        files[rank].append(point)
        points += together(*files.values()) if rng.random() < 0.5 else chain(*files.values())
    if rng.random() < 0.2:
        points.insert(
            at := rng.randrange(len(points)), points[at]._replace(tag=rng.choice(["reward", "errD"]))
        )
    return points


def cut_and_restored(points, rng):
    detector, most = Detector(), rng.choice([1, 5, 100, 1000])
    for batch in batches(points, size=lambda: rng.randint(1, most)):
        before = list(detector.incidents)
        detector.add(batch)
        assert detector.incidents[: len(before)] == before
        if rng.random() < 20 * len(batch) / len(points):
            detector = restored(detector)
    return detector.incidents


@pytest.mark.slow
def test_neither_cuts_nor_restores_change_the_result():
    kinds = Counter()
    for seed in range(20):
        points = eventful(rng := random.Random(seed))
        whole = incidents(points)
        assert cut_and_restored(points, rng) == whole, seed
        kinds.update(each.kind for each in whole)
    assert min(kinds[kind] for kind in ("nonfinite", "diverged", "overfit", "slowdown")) >= 3


def test_any_number_is_taken():
    rng = random.Random(0)
    numbers = [0.0, 1.0, -1.0, 5e-324, 1.7e308, -1.7e308, nan, inf, -inf, START, 4e9]
    steps = [0, 1, -1, 2**63 - 1, -(2**63)]
    for _ in range(20):
        points = []
        for _ in range(20):
            tag, step, time, value = (
                rng.choice(TAGS),
                rng.choice(steps),
                rng.choice(numbers),
                rng.choice(numbers),
            )
            points += [Point(tag, step, time + 30 * n, value) for n in range(rng.choice([1, 30]))]
        assert cut_and_restored(points, rng) == incidents(points)


def saved_size(points):
    detector = Detector()
    for batch in batches(points):
        detector.add(batch)
    return len(json.dumps(detector.save()))


def test_what_is_saved_stays_small():
    assert saved_size(curve(flat(50_000, 1))) < 6_000
    assert (
        saved_size(
            [Point(f"{n}/{kind}", 1, START, nan) for n in range(2000) for kind in ("loss", "grad_norm")]
        )
        < 20_000
    )
    assert saved_size([each._replace(file=str(each.step)) for each in curve([nan, *flat(1000, 1)])]) < 30_000


def test_a_kind_is_listed_only_so_often():
    starts = [curve([1, nan], first=2 * n, file=str(n)) for n in range(MOST_INCIDENTS + 20)]
    assert len(incidents(together(*starts))) == MOST_INCIDENTS


def test_other_loss_tags_take_effect_after_a_restore():
    detector = Detector()
    detector.add(*batches(curve([*falling(100), nan])))
    detector = restored(detector, ("objective",))
    detector.add(
        *batches(together(curve(flat(300, 9), first=102), curve(falling(200) + flat(50, 6), "objective")))
    )
    assert [each[:3] for each in detector.incidents] == [
        ("nonfinite", "train/loss", 101),
        ("diverged", "objective", 201),
    ]


def in_logs(directory):
    detectors = defaultdict(Detector)
    for batch in tbwatch.read(directory):
        detectors[batch.run].add(batch)
    assert detectors
    return [(run, each.kind, each.step) for run, detector in detectors.items() for each in detector.incidents]


def test_real_trainers():
    named = (
        "hf-evaluate-later",
        "lightning-test-after-fit",
        "lightning-validate-later",
        "pytorch-one-rank-dies",
    )
    assert [in_logs(DATA / "trainers" / name) for name in named] == [[]] * 4
    assert in_logs(DATA / "trainers" / "pytorch-nan-then-resume") == [(".", "nonfinite", 9)]


@pytest.mark.slow
@needs_shared
def test_public_trainings_have_their_labelled_incidents_and_no_others():
    with open(SHARED.parent / "trainings" / "labels.tsv", encoding="utf-8") as file:
        labels = list(csv.DictReader(file, delimiter="\t"))

    def fits(label, run, kind, step):
        is_in_range = int(label["first_step"]) <= step <= int(label["last_step"])
        return fnmatch(run, label["run"]) and kind == label["kind"] and is_in_range

    listed = in_logs(SHARED.parent / "trainings")
    assert [each for each in listed if not any(fits(label, *each) for label in labels)] == []
    assert [sum(fits(label, *each) for each in listed) for label in labels if label["need"] == "must"] == [
        1
    ] * 8


@pytest.mark.slow
@needs_shared
def test_other_shared_logs_have_only_their_two_nans():
    assert in_logs(SHARED / "public") == []
    listed = [(run.split("/")[0], kind) for run, kind, _ in in_logs(SHARED.parent / "trainers")]
    assert listed == [("hf-nan", "nonfinite"), ("pytorch-nan-then-resume", "nonfinite")]
