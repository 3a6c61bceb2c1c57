"""The order of the table's rows."""

import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TypeVar

from tbwatch.analysis.table.columns import Column
from tbwatch.analysis.table.rows import Row
from tbwatch.model import HparamValue

T = TypeVar("T")
NameKey = tuple[tuple[str | float, ...], str]

_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?)")


@lru_cache(maxsize=1 << 15)
def name_order(name: str) -> NameKey:
    """Numbers count by their value: `lr=1e-4` comes before `lr=0.01`, and `v9` before `v10`."""
    return tuple(float(part) if place % 2 else part for place, part in enumerate(_NUMBER.split(name))), name


def by_name(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (name_order(row.source), name_order(row.run)))


def sorted_rows(rows: Iterable[Row], column: Column, descending: bool | None = None) -> list[Row]:
    """By default as `column.descends` says. Ties keep their order."""

    def value(row: Row) -> HparamValue:
        found = column.value(row)
        return math.nan if column.is_tag and found in (math.inf, -math.inf) else found

    return in_order(rows, value, column.descends if descending is None else descending)


def in_order(items: Iterable[T], value_of: Callable[[T], HparamValue], descending: bool) -> list[T]:
    """Numbers and then text, each in that direction. Then NaN, and last those with no value."""
    numbers: list[tuple[float, T]] = []
    texts: list[tuple[NameKey, T]] = []
    undefined, missing = [], []
    for item in items:
        value = value_of(item)
        if value is None:
            missing.append(item)
        elif isinstance(value, str):
            texts.append((name_order(value), item))
        elif value != value:
            undefined.append(item)
        else:
            numbers.append((value, item))
    numbers.sort(key=lambda pair: pair[0], reverse=descending)
    texts.sort(key=lambda pair: pair[0], reverse=descending)
    return [item for _, item in (*numbers, *texts)] + undefined + missing
