"""Fits columns into a terminal, and has Rich draw them."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table

from tbwatch.cli.ls.names import all_cut, cut, shortened
from tbwatch.common.text import printable

_BETWEEN = 2
_LONGEST_TEXT = 24
_SHORT_TITLE = 10
_NARROWEST = 4
_ALWAYS_WHOLE = 16  # A name of this length.


class Signs(NamedTuple):
    gap: str
    spread: str
    levels: str  # Of a trend, and last the one for NaN.


class Screen:
    def __init__(self, width: int | None) -> None:
        self.width, self._encoding = width, sys.stdout.encoding
        self.signs = Signs("…", "±", "▁▂▃▄▅▆▇█!")
        if self.safe(signs := "".join(self.signs)) != signs:
            self.signs = Signs("..", "+-", "__.--~^^!")

    def safe(self, text: str) -> str:
        """As it will be printed, so that it can be measured."""
        text = printable(text)
        return (
            text if text.isascii() else text.encode(self._encoding, "backslashreplace").decode(self._encoding)
        )


@dataclass(eq=False)
class Field:
    """A column as text. Its cells are made only if there may be room for them."""

    title: str
    make: Callable[[], list[str]]
    rank: int  # The lowest are the first to get room.
    is_text: bool = False  # Unlike a number, it may be shortened.
    styles: Sequence[str] = field(default_factory=list)

    @cached_property
    def cells(self) -> list[str]:
        return self.make()

    @property
    def widest(self) -> int:
        return max(map(cell_len, set(self.cells)))


def fitted(fields: Sequence[Field], screen: Screen, spare: int) -> dict[Field, int]:
    """Those that there is room for, with their widths. The two of the lowest ranks are always there.

    From the rank `spare` on, they get only the room that texts do not need to be uncut.
    """
    if not screen.width:
        return {each: max(each.widest, cell_len(screen.safe(each.title))) for each in fields}
    fit, ranked = _Fit(screen, screen.width), sorted(fields, key=lambda each: each.rank)
    for each in (each for each in ranked if each.rank < spare):
        fit.add(each)
    for each in fit.widths:
        fit.widen(each, min(each.widest, screen.width // 2))
    for each in (each for each in ranked if each.rank >= spare):
        fit.add(each)
    for each, whole in fit.wholes.items():
        if fit.widen(each, max(map(cell_len, whole))):
            each.cells = whole
        fit.widen(each, min(each.widest, fit.widths[each] + fit.room))
        each.cells = [
            full if screen.signs.gap in short and cell_len(full) <= fit.widths[each] else short
            for short, full in zip(each.cells, whole, strict=True)
        ]
    for each in fit.widths:
        fit.widen(each, cell_len(screen.safe(each.title)))
    return {each: fit.widths[each] for each in fields if each in fit.widths}


class _Fit:
    def __init__(self, screen: Screen, width: int) -> None:
        self._screen, self.room = screen, width + _BETWEEN
        self.widths: dict[Field, int] = {}
        self.wholes: dict[Field, list[str]] = {}  # The cells of those that were shortened.

    def add(self, each: Field) -> None:
        width = _title_width(self._screen.safe(each.title))
        if (is_optional := len(self.widths) > 1) and width + _BETWEEN > self.room:
            return
        whole = each.cells
        if is_long := each.is_text and each.widest > _ALWAYS_WHOLE:
            each.cells = shortened(whole, self._screen.signs.gap)
        width = max(width, _enough(each, self._screen) if is_long else each.widest)
        if is_optional and width + _BETWEEN > self.room:
            return
        self.widths[each], self.room = width, self.room - width - _BETWEEN
        self.wholes |= {each: whole} if is_long else {}
        if self.room < 0 and len(self.widths) > 1:  # Then the first gives way.
            first = next(iter(self.widths))
            self.widths[first], self.room = max(self.widths[first] + self.room, _NARROWEST), 0

    def widen(self, each: Field, width: int) -> bool:
        if (more := max(width - self.widths[each], 0)) > self.room:
            return False
        self.widths[each] += more
        self.room -= more
        return True


def drawn(widths: dict[Field, int], screen: Screen) -> list[str]:
    """Each column is one cell of many lines, since Rich is slow with a cell for each value."""
    table, gap, cells = Table.grid(), screen.signs.gap, []
    titles = {each: _title_lines(screen.safe(each.title), width, gap) for each, width in widths.items()}
    height = max(map(len, titles.values()))
    for each, width in widths.items():
        table.add_column(width=width + _BETWEEN, no_wrap=True)
        heading = [""] * (height - len(titles[each])) + titles[each]
        body = zip(all_cut(each.cells, width, gap), each.styles or repeat(""), strict=False)
        lines = [*zip(heading, repeat("bold")), *body]
        segments = [Segment(text, Style.parse(style) if style else None) for text, style in lines]
        cells.append(Segments(segments, new_lines=True))
    table.add_row(*cells)
    console = Console(width=sum(widths.values()) + _BETWEEN * len(widths), height=1)
    with console.capture() as capture:
        console.print(table, crop=False)
    return [line.rstrip() for line in capture.get().split("\n")[:-1]]


def _enough(each: Field, screen: Screen) -> int:
    """For a text, as much as keeps different ones apart."""
    texts, widest = list(set(each.cells)), each.widest
    most = min(widest, screen.width or 0)
    for width in range(min(max((screen.width or 0) // 3, _SHORT_TITLE), _LONGEST_TEXT), most, 6):
        if len(set(all_cut(texts, width, screen.signs.gap))) == len(texts):
            return width
    return widest


def _title_width(title: str) -> int:
    """The least for two lines, or for three if it is long."""
    if (whole := cell_len(title)) <= _SHORT_TITLE:
        return whole
    most = 2 if whole <= 2 * _SHORT_TITLE else 3
    fits = (
        width
        for width in range(_SHORT_TITLE // 2, _LONGEST_TEXT)
        if _fits(_wrapped(title, width), width, most)
    )
    return next(fits, min(whole, _LONGEST_TEXT))


def _fits(lines: list[str], width: int, most: int) -> bool:
    return len(lines) <= most and max(map(cell_len, lines)) <= width


def _title_lines(title: str, width: int, gap: str) -> list[str]:
    lines = _wrapped(title, width)
    return [cut(line, width, gap) for line in (*lines[:2], "".join(lines[2:])) if line]


def _wrapped(title: str, width: int) -> list[str]:
    lines = [""]
    for word in re.split(r"(?<=[/_. (])", title):
        if lines[-1] and cell_len(lines[-1] + word) > width:
            lines.append("")
        lines[-1] += word
    return lines
