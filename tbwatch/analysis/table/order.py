"""The order of the table's rows."""

import math
from collections.abc import Callable, Iterable
from typing import TypeVar

from tbwatch.analysis.table.columns import Column
from tbwatch.analysis.table.rows import Row
from tbwatch.common.text import natural_order
from tbwatch.model import HparamValue

T = TypeVar("T")


def by_name(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (natural_order(row.source), natural_order(row.run)))


def sorted_rows(rows: Iterable[Row], column: Column, descending: bool | None = None) -> list[Row]:
    """By default as `column.descends` says. Ties keep their order."""

    def value(row: Row) -> HparamValue:
        found = column.value(row)
        return math.nan if column.is_tag and found in (math.inf, -math.inf) else found

    return in_order(rows, value, column.descends if descending is None else descending)


def in_order(items: Iterable[T], value_of: Callable[[T], HparamValue], descending: bool) -> list[T]:
    """Numbers and then text, each in that direction. Then NaN, and last those with no value."""
    numbers: list[tuple[float, T]] = []
    texts: list[tuple[tuple[str, str], T]] = []
    undefined, missing = [], []
    for item in items:
        value = value_of(item)
        if value is None:
            missing.append(item)
        elif isinstance(value, str):
            texts.append((natural_order(value), item))
        elif value != value:
            undefined.append(item)
        else:
            numbers.append((value, item))
    numbers.sort(key=lambda pair: pair[0], reverse=descending)
    texts.sort(key=lambda pair: pair[0], reverse=descending)
    return [item for _, item in (*numbers, *texts)] + undefined + missing
