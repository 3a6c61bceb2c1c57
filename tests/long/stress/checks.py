"""Holds what the sinks have to what the trainers wrote. Each prints its figures, and returns the faults."""

import csv
from collections import Counter


def faults_of_rows(sinks, written, may_repeat=True):
    """Without `may_repeat` there was no crash, and so no sink has cause for a repeat."""
    faults = []
    print(f"{len(written):,} points were written.")
    print(f"{'':14}{'stored':>9}{'lacks':>9}{'invented':>9}{'repeats':>9}")
    for sink in sinks:
        try:
            rows = sink.read()
        except (ValueError, TypeError, csv.Error) as error:
            faults.append(f"{sink.kind} has a torn row: {error}")
            continue
        got = Counter(_comparable(row, sink.columns) for row in rows)
        due = {_comparable(point._asdict(), sink.columns) for point in written if not sink.refusal(point)}
        counts = {"lacks": len(due - got.keys()), "invented": len(got.keys() - due)}
        counts["repeats"] = len(rows) - len(got)
        print(f"{sink.kind:14}", *(f"{count:9,}" for count in (len(rows), *counts.values())), sep="")
        if may_repeat and not sink.is_exactly_once:
            del counts["repeats"]
        faults += [f"{sink.kind} {what} {count} points" for what, count in counts.items() if count]
    return faults


def faults_of_gauges(daemon, written):
    def shown(name):
        return {(each.labels["run"], each.labels["tag"]): each.value for each in daemon.samples(name)}

    values, steps = shown("tensorboard_scalar"), shown("tensorboard_scalar_step")
    got = {series: (steps.get(series), repr(float(value))) for series, value in values.items()}
    due = {(point.run, point.tag): (point.step, repr(point.value)) for point in written}
    wrong = sum(got.get(series) != due.get(series) for series in got | due)
    print(f"prometheus shows {len(got):,} series. Wrong or missing: {wrong}.")
    return [f"prometheus lacks {wrong} latest values"] if wrong else []


def _comparable(row, columns):
    """NaN does not equal itself, but its text does."""
    return tuple(repr(row[name]) if name == "value" else row[name] for name in columns)
