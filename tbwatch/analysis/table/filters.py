"""Filters such as `lr<0.01 state=failed resnet`. A run must pass every term."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tbwatch.analysis.table.columns import Column, Columns, TableError
from tbwatch.analysis.table.keys import spelt
from tbwatch.analysis.table.rows import Row
from tbwatch.common.text import suggestion
from tbwatch.model import HparamValue
from tbwatch.verdict import RunState

LONGEST = 2000

_QUOTED = r""""[^"]*"|'[^']*'"""
_TERM = re.compile(
    rf"(?P<key>{_QUOTED}|(?!{_QUOTED})(?:[^\s<>=!]|!(?!=))*)"
    rf"\s*(?P<sign>[<>!=]=|[<>=])\s*(?P<value>{_QUOTED}|\S*)|{_QUOTED}|\S+"
)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WORDS = {"true": 1, "false": 0}
_MOST_WORDS = 8  # In a key that has no quotes.


class _Term(NamedTuple):
    column: Column
    passes: Callable[[HparamValue], bool]


class Filter:
    """`names` are the runs', since `lr=0.1_wd=0` may be part of one and no comparison."""

    def __init__(self, text: str, columns: Columns, names: Sequence[str] = ()) -> None:
        if len(text) > LONGEST:
            raise TableError(f"The filter has over {LONGEST:,} characters. Make it shorter.")
        self._terms: list[_Term] = []
        self._words: list[str] = []
        for found in _TERM.finditer(text):
            key, sign, value = found.groups()
            if not sign:
                self._words.append(_unquoted(found[0]))
                continue
            key = self._whole(_unquoted(key), columns)
            is_odd = not any(columns.meanings(key)) or (value == _unquoted(value) and "=" in value)
            if is_odd and any(found[0].lower() in name.lower() for name in names):
                self._words.append(found[0])
            elif not key or not value:
                raise TableError(f"'{found[0].strip()}' is half a comparison. Write one such as lr<0.01.")
            else:
                self._terms.append(_term(key, sign, value, columns))

    @property
    def tags(self) -> set[str]:
        """Those whose figures it needs."""
        return {term.column.name for term in self._terms if term.column.is_tag}

    def apply(self, rows: Iterable[Row], name_of: Callable[[Row], str] = lambda row: row.run) -> list[Row]:
        """Plain words are looked for in `name_of`, which is to give what is shown."""
        kept = list(rows)
        for word in {word.lower() for word in self._words}:
            kept = [row for row in kept if _has(name_of(row).lower(), word)]
        for column, passes in self._terms:
            kept = [row for row in kept if passes(column.value(row))]
        return kept

    def _whole(self, key: str, columns: Columns) -> str:
        """The words before it are part of it, if that makes a column: `Validation loss<1`."""
        for count in range(min(len(self._words), _MOST_WORDS), 0, -1):
            if any(columns.meanings(longer := " ".join([*self._words[-count:], key]))):
                del self._words[-count:]
                return longer
        return key


def _term(key: str, sign: str, value: str, columns: Columns) -> _Term:
    choices = value.split(",") if value == _unquoted(value) and sign not in _ORDERS else [_unquoted(value)]
    column = columns.find(key)
    texts = [each for each in choices if _number(each) is None and (sign in _ORDERS or each != "null")]
    if texts and column.is_tag:  # `loss=mse` is of the hyperparameter.
        column = next((each for each in columns.meanings(key) if not each.is_tag), column)
    if texts and (sign in _ORDERS or column.is_tag):
        raise TableError(f"'{key}{sign}{value}' needs a number after {sign}, such as 0.01 or 1e-4.")
    if column == Column("fixed", "state"):
        for state in choices:
            if sign in _ORDERS or not any(_equals(each, state, False) for each in (*RunState, None)):
                raise TableError(f"There is no state '{state}'. {suggestion(state, RunState)}")

    def passes(found: HparamValue) -> bool:
        if sign not in _ORDERS:
            return any(_equals(found, each, column.is_tag) for each in choices) != (sign == "!=")
        number, limit = _number(found) if isinstance(found, str) else found, _number(choices[0])
        if number is None or limit is None:
            return False
        return bool(_ORDERS[sign](limit if _equals(number, choices[0], column.is_tag) else number, limit))

    return _Term(column, passes)


def _equals(found: HparamValue, wanted: str, is_logged: bool) -> bool:
    if found is None:
        return wanted.lower() in ("null", "none")
    number = _number(wanted)
    if isinstance(found, str):
        return _fits(found.lower(), wanted.lower()) or (number is not None and _number(found) == number)
    if number is None or number != number:
        return _fits(spelt(found).lower(), wanted.lower())
    return found == number or (is_logged and found == _as_logged(number))


def _has(name: str, word: str) -> bool:
    return word in name or ("*" in word and fnmatchcase(name, f"*{word}*"))


def _fits(text: str, pattern: str) -> bool:
    return text == pattern or ("*" in pattern and fnmatchcase(text, pattern))


@lru_cache(maxsize=1024)
def _number(text: str) -> float | None:
    try:
        return int(text) if text.isdecimal() else float(text)  # A seed may have more digits than a float.
    except ValueError:
        return _WORDS.get(text.lower())


@lru_cache(maxsize=1024)
def _as_logged(number: float) -> float:
    """Event files hold 32 bits, so an accuracy of 0.9 is a little less."""
    return float(np.float32(number)) if abs(number) < 1e38 else number


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text
