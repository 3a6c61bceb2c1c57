"""The table as a person reads it."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from rich.cells import chop_cells

from tbwatch.analysis.table import Column, Group, Row, Summary, best_end, default_keys, sorted_rows, spelt
from tbwatch.cli.ls.fitting import Field, Screen, drawn, fitted
from tbwatch.cli.ls.listing import Listing
from tbwatch.common.text import counted
from tbwatch.model import HparamValue
from tbwatch.status.layout import number, paragraph, span
from tbwatch.verdict import CRITICAL, RunState

_NONE = "-"
_FIRST_KEYS = 3  # These get room before the trend and the step.
_MOST_NAMED = 6
_NAME, _RESULT, _ASKED, _TROUBLE, _FIRST_KEY, _STATE, _TREND, _STEP, _KEY, _TAG, _RARE_KEY, _AGE = range(12)


def lines(listing: Listing, width: int | None) -> Iterator[str]:
    if not listing.rows:
        yield from paragraph(_why_empty(listing), width)
        return
    screen = Screen(width)
    fields = _of_runs(listing, screen) if listing.groups is None else _of_groups(listing, screen)
    widths = fitted(fields, screen, spare=_TAG)
    yield from drawn(widths, screen)
    yield ""
    yield from _prose(" ".join(_summary(listing)), screen)
    if left := [each.title for each in fields if each not in widths and each.rank != _AGE]:
        more = f" and {len(left) - _MOST_NAMED:,} more" if len(left) > _MOST_NAMED else ""
        note = f"No room for {', '.join(left[:_MOST_NAMED])}{more}. Choose with --column, or pipe to less -S."
        yield from _prose(note, screen)


def _prose(text: str, screen: Screen) -> Iterator[str]:
    """A name in it may be wider than the terminal."""
    for line in paragraph(screen.safe(text), screen.width):
        yield from chop_cells(line, screen.width) if screen.width else [line]


def _of_runs(listing: Listing, screen: Screen) -> list[Field]:
    rows, now = listing.rows, time.time()
    asked = {column.name for column in listing.asked if column.kind == "fixed"}

    def fixed(name: str, cells: list[str], rank: int, styles: Sequence[str] = (), title: str = "") -> Field:
        return Field(title or name, lambda: cells, _ASKED if name in asked else rank, styles=styles)

    def of(column: Column, rank: int) -> Field:
        cells = partial(_cells, column, rows, screen)
        return Field(listing.columns.spell(column), cells, rank, is_text=not column.is_tag)

    fields = [Field("run", lambda: [screen.safe(listing.name_of(row)) for row in rows], _NAME, is_text=True)]
    fields += [of(Column("fixed", "source"), _ASKED)] if "source" in asked else []
    styles = ["red" if row.state in CRITICAL else "green" * (row.state == RunState.RUNNING) for row in rows]
    is_failing = "red" in styles
    fields.append(
        fixed("state", [row.state or _NONE for row in rows], _TROUBLE if is_failing else _STATE, styles)
    )
    if "incidents" in asked or any(row.incidents for row in rows):
        kinds = [",".join(dict.fromkeys(each.kind for each in row.incidents)) for row in rows]
        fields.append(
            fixed(
                "incidents",
                [each or _NONE for each in kinds],
                _TROUBLE,
                ["red" * bool(each) for each in kinds],
            )
        )
    fields.append(
        fixed("step", _aligned([_NONE if row.step is None else f"{row.step:,}" for row in rows]), _STEP)
    )
    ages = [span(now - row.last_write) if row.last_write else _NONE for row in rows]
    fields.append(fixed("last_write", ages, _AGE, title="age"))

    runs_with = Counter(chain.from_iterable(row.hparams for row in rows))
    ranks = {}
    for place, key in enumerate(filter(runs_with.get, default_keys(listing.rivals))):
        is_rare = 2 * runs_with[key] < len(rows)
        ranks[Column("hparam", key)] = _RARE_KEY if is_rare else _FIRST_KEY if place < _FIRST_KEYS else _KEY
    ranks |= {column: _ASKED for column in listing.asked if column.kind in ("hparam", "label")}
    fields += [of(column, rank) for column, rank in ranks.items()]
    for place, column in enumerate(listing.tags):
        fields.append(of(column, _rank_of_tag(listing, place)))
        if not place:
            fields.append(Field("trend", partial(_trends, column.name, rows, screen), _TREND))
    return fields


def _of_groups(listing: Listing, screen: Screen) -> list[Field]:
    assert listing.groups
    groups, spell = listing.groups, listing.columns.spell
    fields = []
    for place, key in enumerate(groups[0].by):
        cells = _spelt([group.values[place] for group in groups], screen)
        fields.append(Field(spell(key), cells.copy, _ASKED if place else _NAME, is_text=True))
    fields.append(Field("runs", lambda: _aligned([f"{len(group.rows):,}" for group in groups]), _ASKED))
    if any(diverged := [group.diverged for group in groups]):
        cells, styles = (
            _aligned([f"{each:,}" for each in diverged]),
            ["red" * bool(each) for each in diverged],
        )
        fields.append(Field("diverged", cells.copy, _TROUBLE, styles=styles))
    ranks = {column: _ASKED for column in listing.asked if not (column.is_tag or column in groups[0].by)}
    ranks |= {column: _rank_of_tag(listing, place) for place, column in enumerate(listing.tags)}
    return fields + [
        Field(spell(each), partial(_means, each, groups, screen), rank) for each, rank in ranks.items()
    ]


def _rank_of_tag(listing: Listing, place: int) -> int:
    is_asked = listing.request.tag or listing.tags[place] in listing.asked
    return _RESULT if not place else _ASKED if is_asked else _TAG


def _cells(column: Column, rows: Sequence[Row], screen: Screen) -> list[str]:
    values = [column.value(row) for row in rows]
    if column.is_tag:
        return _aligned([_figure(value) if isinstance(value, float) else _NONE for value in values])
    cells = _spelt(values, screen)
    if column.kind == "hparam" and None in values:
        return [
            "null" if row.hparams.get(column.name, 0) is None else cell
            for row, cell in zip(rows, cells, strict=True)
        ]
    return cells


def _spelt(values: Sequence[HparamValue], screen: Screen) -> list[str]:
    """A search draws 0.00034817263541, of which a few digits do, as long as they keep the values apart."""
    floats = {value for value in values if isinstance(value, float) and not value.is_integer()}
    short = {value: f"{value:.4g}" for value in floats if abs(value) < 1000}
    short = short if len(set(short.values())) == len(short) else {value: number(value) for value in floats}
    short = short if len(set(short.values())) == len(short) else {}
    return [
        _NONE if value is None else short[value] if value in short else screen.safe(spelt(value)) or "''"
        for value in values
    ]


def _trends(tag: str, rows: Sequence[Row], screen: Screen) -> list[str]:
    trends = (row.trends.get(tag, b"") for row in rows)
    return [trend.decode().translate(screen.signs.levels) if len(trend) > 1 else _NONE for trend in trends]


def _means(column: Column, groups: Sequence[Group], screen: Screen) -> list[str]:
    summaries = [group.summary(column) for group in groups]
    means = _aligned([_figure(each.mean) if each.runs else _NONE for each in summaries])
    width = max(map(len, means))
    return [
        " ".join([mean.ljust(width), *_remarks(summary, len(group.rows), screen)]).rstrip()
        for mean, summary, group in zip(means, summaries, groups, strict=True)
    ]


def _remarks(summary: Summary, size: int, screen: Screen) -> Iterator[str]:
    if not math.isnan(summary.spread):
        yield f"{screen.signs.spread}{summary.spread:.2g}"
    if summary.nonfinite:
        yield f"({summary.nonfinite:,} NaN)"
    if 0 < summary.runs < size:
        yield f"({size - summary.runs:,} without)"


def _figure(value: float) -> str:
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e12 else number(value)


def _aligned(numbers: list[str]) -> list[str]:
    """At the decimal point."""
    wholes = [len(each.partition(".")[0].partition("e")[0]) if each[-1].isdigit() else 1 for each in numbers]
    most = max(wholes)
    return [" " * (most - whole) + each for each, whole in zip(numbers, wholes, strict=True)]


def _summary(listing: Listing) -> Iterator[str]:
    shown, order, spell = len(listing.rows), listing.order, listing.columns.spell
    runs = (f"{shown:,} of " if shown < listing.total else "") + counted(listing.total, "run")
    if listing.groups is not None:
        runs += f" in {counted(len(listing.groups), 'group')}, as mean and standard deviation"
    if order:
        end = "highest" if order.descends != listing.request.reverse else "lowest"
        yield f"{runs}, the {end} {spell(order)} first." if order.is_tag else f"{runs}, by {spell(order)}."
        if order.is_tag and any(group.summary(order).nonfinite for group in listing.groups or ()):
            yield "Those with a NaN come after the others."
        if order.kind == "last" and not best_end(order.name) and not listing.request.reverse:
            yield "If higher is better, add --reverse."
        return
    yield f"{runs}."
    if shown > 1 and listing.tags and best_end((tag := listing.tags[0]).name):
        value = tag.value(best := sorted_rows(listing.rows, tag)[0])
        if isinstance(value, float) and math.isfinite(value):
            end = "highest" if tag.descends else "lowest"
            yield f"The {end} {spell(tag)} is {_figure(value)}, of {listing.name_of(best)}."
            if without := sum(tag.name not in row.figures for row in listing.rows):
                yield f"It is missing from {counted(without, 'run')}."


def _why_empty(listing: Listing) -> str:
    if listing.total:
        return f"None of the {counted(listing.total, 'run')} passes the filter."
    if listing.request.run:
        return "No run matches --run. A glob matches the whole name, as in --run '*lr=0.1*'."
    return "No run was found."
