"""Tables and paragraphs for a terminal. Every text that passes through here is made printable."""

import math
import textwrap
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from tbwatch.common.text import printable

_NARROWEST = 12
_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def table(rows: Sequence[Sequence[str]], width: int | None, *, right: Collection[int]) -> Iterator[str]:
    """One line for each row. Columns in `right` hold numbers; the widest of the others give way."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    texts = [column for column in range(len(widths)) if column not in right]
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - width if width else 0):
        widest = max(texts, key=widths.__getitem__)
        widths[widest] -= widths[widest] > _NARROWEST
    for row in cells:
        fitted = (_fit(cell, widths[column], column in right) for column, cell in enumerate(row))
        yield "  ".join(fitted).rstrip()


def paragraph(text: str, width: int | None, indent: str = "") -> list[str]:
    if not width:
        return [indent + printable(text)]
    return textwrap.wrap(
        printable(text),
        max(width, 40),
        initial_indent=indent,
        subsequent_indent=indent and f"{indent}  ",
        break_long_words=False,  # A path stays fit to copy.
        break_on_hyphens=False,
    )


def own_parts(sources: set[str]) -> dict[str, str]:
    """Each less the directories that all share, as after `tbwatch runs/*`. Columns are cut to fit."""
    directories = zip(*(source.split("/")[:-1] for source in sources), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, directories)))
    return {source: source.split("/", shared)[-1] if shared > 1 else source for source in sources}


def span(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def number(value: float) -> str:
    return "NaN" if math.isnan(value) else f"{value:.6g}"


def _fit(text: str, width: int, is_right: bool) -> str:
    kept = width - 3
    shown = text
    while _width(shown) > width:  # From the middle, since names differ at both ends.
        shown, kept = f"{text[: kept // 2]}...{text[len(text) - (kept + 1) // 2 :]}", kept - 1
    padding = " " * (width - _width(shown))
    return padding + shown if is_right else shown + padding


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
