"""Applies a request to the rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tbwatch.analysis.table import (
    Column,
    Columns,
    Filter,
    Group,
    Row,
    TableError,
    by_name,
    default_tags,
    grouped,
    sorted_groups,
    sorted_rows,
)
from tbwatch.analysis.table.parts import with_parts
from tbwatch.cli.ls.request import Request
from tbwatch.selection import Globs
from tbwatch.status.layout import own_parts

_MOST_DEFAULTS = 6


class Listing(NamedTuple):
    request: Request
    columns: Columns
    name_of: Callable[[Row], str]
    total: int = 0  # Runs, before the filter.
    rows: Sequence[Row] = ()
    groups: Sequence[Group] | None = None
    tags: Sequence[Column] = ()  # The first has the trend.
    asked: Sequence[Column] = ()  # With --sort or --column.
    order: Column | None = None
    rivals: Sequence[Row] = ()  # The keys that differ among these are shown, also for a winner alone.


def listing_of(request: Request, rows: Sequence[Row]) -> Listing:
    rows = with_parts(rows)
    columns, name_of, total = Columns(rows), _namer(rows), len(rows)
    if not rows:
        return Listing(request, columns, name_of, groups=[] if request.group_by else None)
    names, everyone = list(map(name_of, rows)), rows
    for text in request.filter:
        rows = Filter(text, columns, names).apply(rows, name_of)
    if not request.is_json:  # That has the order of `check`.
        rows = by_name(rows)

    order = columns.find(request.sort) if request.sort else None
    asked = [*([order] if order else []), *map(columns.find, _split(request.column, columns))]
    tags = [tag for text in _split(request.tag, columns) for tag in _tags(text, columns)] or _defaults(rows)
    tags = _once([*(column for column in asked if column.is_tag), *tags])
    if not order and (request.best or request.group_by) and tags:
        order = tags[0]
    elif not order and request.best:
        raise TableError("No tag here says which run is best. Give --sort.")
    elif not order and request.reverse:
        order = Column("fixed", "run")

    rivals = rows if len(rows) > 1 else everyone
    descending, groups = order and order.descends != request.reverse, None
    rows = sorted_rows(rows, order, descending) if order else rows
    if request.group_by:
        keys = _once(columns.find(key, tags=False) for key in _split(request.group_by, columns))
        groups = grouped(rows, keys)
        groups = (sorted_groups(groups, order, descending) if order else groups)[: request.best]
        rows = [row for group in groups for row in group.rows]
    else:
        rows = rows[: request.best]
    return Listing(request, columns, name_of, total, rows, groups, tags, _once(asked), order, rivals)


def _namer(rows: Iterable[Row]) -> Callable[[Row], str]:
    """The source is part of the name only if there are several."""
    sources = own_parts({row.source for row in rows})
    if len(sources) < 2:
        return lambda row: row.run
    return lambda row: sources[row.source] + ("" if row.run == "." else f"/{row.run}")


def _defaults(rows: Sequence[Row]) -> list[Column]:
    """Runs of another trainer may have none of the usual ones, and then get their own."""
    tags: list[str] = []
    while len(tags) < _MOST_DEFAULTS and (
        own := default_tags(Counter(tag for row in rows for tag in row.figures))
    ):
        tags += own[:1] if tags else own
        rows = [row for row in rows if row.figures.keys().isdisjoint(tags)]
    return [Column("last", tag) for tag in tags]


def _tags(text: str, columns: Columns) -> list[Column]:
    matched = [] if text in columns.tags else _matched(text, columns)
    return [Column("last", tag) for tag in matched] or [columns.find(text, tags=True)]


def _matched(glob: str, columns: Columns) -> list[str]:
    return sorted(filter(Globs((glob,)).admits, columns.tags))


def _split(texts: Iterable[str], columns: Columns) -> Iterator[str]:
    """At commas, unless they are part of a name."""
    for text in texts:
        is_whole = "," not in text or any(columns.meanings(text)) or _matched(text, columns)
        yield from [text] if is_whole else map(str.strip, text.split(","))


def _once(columns: Iterable[Column]) -> list[Column]:
    return list(dict.fromkeys(columns))
