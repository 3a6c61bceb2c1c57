"""Holds the store's views and the API to the plain rule. `runs` has each run's points, by its name."""

import csv
import io
import math
import re
from collections import Counter, defaultdict
from itertools import accumulate, pairwise

import pytest

from tests.support import plain_rule
from tests.support.outputs import sql_rows
from tests.support.plain_rule import Point
from tests.support.stores import ask


def seen(point):
    """A row or a Point, in a form that compares exactly, NaN and -0.0 included."""
    row = point._asdict() if isinstance(point, Point) else point
    place = row["tag"], int(row["step"]), row["file"], int(row["byte_offset"]), int(row["ordinal"])
    return *place, repr(float(row["wall_time"])), repr(float(row["value"]))


def drawn(points):
    return [(p.step, repr(float(p.wall_time)), repr(float(p.value))) for p in points]


def in_view(database, view):
    rows = defaultdict(list)
    for row in sql_rows(database, view):
        rows[row["run"]].append(row)
    return rows


def is_listed(run):
    """The folder that `add_hparams` names by the time is part of its parent."""
    return not re.search(r"/\d{10}\.\d+$", run)


def check_views(database, runs):
    for view, expected in (("scalars", list), ("curves", plain_rule.curves)):
        rows = in_view(database, view)
        assert rows.keys() == runs.keys()
        for run, points in runs.items():
            assert sorted(map(seen, rows[run])) == sorted(map(seen, expected(points))), (view, run)
    steps = {row["run"]: row["step"] for row in ask(database, "SELECT run, step FROM runs")}
    steps = {run: step for run, step in steps.items() if step is not None or run in runs}
    assert steps == {run: plain_rule.run_step(points) for run, points in runs.items() if is_listed(run)}


def check_lists(api, runs):
    latest, summaries = {}, {}
    for run, points in runs.items():
        hidden = Counter(p.tag for p in points) - Counter(p.tag for p in plain_rule.curves(points))
        last = plain_rule.latest(points)
        latest |= {(run, tag): (*drawn([point])[0], hidden[tag]) for tag, point in last.items()}
        nonfinite = sum(not math.isfinite(point.value) for point in last.values())
        if is_listed(run):
            summaries[run] = plain_rule.run_step(points), len(last), nonfinite
    assert {
        (s["run"], s["tag"]): (s["step"], repr(float(s["wall_time"])), repr(float(s["value"])), s["hidden"])
        for s in api.listed("latest")
    } == latest
    listed = {r["run"]: (r["last_step"], r["tags"], r["nonfinite_tags"]) for r in api.listed("runs")}
    assert {run: each for run, each in listed.items() if each != (None, 0, 0)} == summaries


def paged(api, hidden, **choice):
    page = api.get("series", **choice)
    rows = page["points"]
    while page["next"] is not None:
        assert page["hidden"] == hidden, choice
        page = api.get("series", after=page["next"], **choice)
        rows += page["points"]
    assert page["hidden"] == hidden, choice
    return rows


def downloaded(api, **choice):
    reply, rows = api.ask("series.csv", **choice), []
    while True:
        assert reply.status == 200, reply.data
        rows += csv.DictReader(io.StringIO(reply.data.decode(), newline=""))
        if "Link" not in reply.headers:
            return rows
        reply = api.request("GET", "/api/v1/series.csv" + reply.headers["Link"].partition(">")[0][1:])


def check_sampled(api, points, hidden, stretch_of=None, most=1000, **choice):
    """`points` are those of the view and the range, in the view's order."""
    reply, why = api.get("series/sampled", points=most, **choice), (choice, most)
    assert (reply["total"], sum(reply["count"]), reply["hidden"]) == (len(points), len(points), hidden), why
    assert len(reply["step"]) <= most, why
    assert len(points) > most or len(reply["step"]) == len(points), why
    assert all(number > 0 for number in reply["count"]), why

    # Each is real, and stands for itself and those left out before it.
    groups = [points[first:end] for first, end in pairwise(accumulate(reply["count"], initial=0))]
    kept = [group[-1] for group in groups]
    columns = zip(reply["step"], reply["wall_time"], reply["value"], strict=True)
    assert [(step, repr(float(time)), repr(float(value))) for step, time, value in columns] == drawn(kept), (
        why
    )
    for group, mean in zip(groups, reply["mean"], strict=True):
        if finite := [p.value for p in group if math.isfinite(p.value)]:
            assert mean == pytest.approx(math.fsum(finite) / len(finite), rel=1e-6, abs=1e-6), why

    assert kept[:1] == points[:1], why
    values = {p.value for p in kept}
    if finite := [p.value for p in points if math.isfinite(p.value)]:
        assert {min(finite), max(finite)} <= values, why
    assert all(map(math.isfinite, values)) == (len(finite) == len(points)), why

    breaks = [i for i in range(1, len(kept)) if stretch_of and stretch_of[kept[i]] != stretch_of[kept[i - 1]]]
    assert [index for index in reply.get("breaks") or [] if index] == breaks, why


def check_series(api, run, points, zooms=({},), sizes=(1000,), source="logs"):
    stretch_of = {p: index for index, stretch in enumerate(plain_rule.stretches(points)) for p in stretch}
    curves, by_row = plain_rule.curves(points), {seen(point): point for point in points}
    for tag in sorted({p.tag for p in points}):
        every, curve = [p for p in points if p.tag == tag], [p for p in curves if p.tag == tag]
        for zoom in zooms:
            choice = {"source": source, "run": run, "tag": tag, **zoom}
            low, high = zoom.get("min_step", -math.inf), zoom.get("max_step", math.inf)
            shown, hidden = [p for p in curve if low <= p.step <= high], len(every) - len(curve)
            written = [p for p in every if low <= p.step <= high]

            rows = paged(api, hidden, view="curves", limit=len(shown) // 3 + 1, **choice)
            assert list(map(seen, rows)) == list(map(seen, shown)), choice
            rows = paged(api, 0, limit=len(written) // 3 + 1, **choice)
            assert sorted(map(seen, rows)) == sorted(map(seen, written)), choice
            # A line for each stretch: its points come together, and in their order.
            written = [by_row[seen(row)] for row in rows]
            neighbours = [(p, q) for p, q in pairwise(written) if stretch_of[p] == stretch_of[q]]
            assert all(plain_rule.is_before(p, q) for p, q in neighbours), choice
            assert len(written) - len(neighbours) == len({stretch_of[p] for p in written}), choice

            for most in sizes:
                check_sampled(api, shown, hidden, most=most, view="curves", **choice)
                check_sampled(api, written, 0, stretch_of, most, view="scalars", **choice)


def check_store(database, api, runs, source="logs"):
    check_views(database, runs)
    check_lists(api, runs)
    for run, points in runs.items():
        check_series(api, run, points, source=source)
