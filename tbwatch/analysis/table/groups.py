"""Runs that share some values, such as the seeds of one configuration."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tbwatch.analysis.table.columns import Column
from tbwatch.analysis.table.order import in_order
from tbwatch.analysis.table.rows import Row
from tbwatch.model import HparamValue
from tbwatch.verdict import Kind


class Summary(NamedTuple):
    """Of one column's numbers in a group."""

    mean: float  # Of the finite ones. NaN if there is none.
    spread: float  # Their sample standard deviation. NaN for fewer than two.
    runs: int  # That have a number, finite or not.
    nonfinite: int


class Group(NamedTuple):
    by: Sequence[Column]
    values: Sequence[HparamValue]  # One for each of `by`.
    rows: Sequence[Row]

    @property
    def diverged(self) -> int:
        """How many of its runs diverged or turned NaN."""
        kinds = Kind.DIVERGED, Kind.NONFINITE
        return sum(any(each.kind in kinds for each in row.incidents) for row in self.rows)

    def summary(self, column: Column) -> Summary:
        numbers = [value for value in map(column.value, self.rows) if isinstance(value, int | float)]
        finite = [value for value in numbers if abs(value) < 1e308]
        mean = math.fsum(value / len(finite) for value in finite) if finite else math.nan
        if len(set(finite)) == 1:
            mean = float(finite[0])  # With no error of rounding.
        deviation = math.hypot(*(value - mean for value in finite))
        spread = deviation / math.sqrt(len(finite) - 1) if len(finite) > 1 else math.nan
        return Summary(mean, spread, len(numbers), len(numbers) - len(finite))


def grouped(rows: Iterable[Row], by: Sequence[Column]) -> list[Group]:
    """In the order of their values. Runs that lack a key make a group too."""
    members = defaultdict(list)
    for row in rows:
        values = (column.value(row) for column in by)
        members[tuple(value if value == value else math.nan for value in values)].append(row)
    groups = [Group(by, values, rows) for values, rows in members.items()]
    for column in reversed(by):
        groups = sorted_groups(groups, column, descending=False)
    return groups


def sorted_groups(groups: Iterable[Group], column: Column, descending: bool | None = None) -> list[Group]:
    """By a key, or else by the mean. No group wins by its survivors: one with a NaN seed comes after."""

    def value(group: Group) -> HparamValue:
        if column in group.by:
            return group.values[group.by.index(column)]
        summary = group.summary(column)
        return summary.mean if summary.runs else None

    def lost(group: Group) -> float:
        summary = group.summary(column)
        return summary.nonfinite / summary.runs if summary.runs else math.inf

    ordered = in_order(groups, value, column.descends if descending is None else descending)
    return sorted(ordered, key=lost) if column.is_tag else ordered
