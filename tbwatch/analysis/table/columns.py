"""The columns of the table, and the one way to spell each."""

import difflib
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tbwatch.analysis.table.results import best_end
from tbwatch.analysis.table.rows import Row
from tbwatch.errors import ConfigError
from tbwatch.model import HparamValue
from tbwatch.verdict import Kind

FIXED = ("run", "source", "state", "step", "last_write", "incidents")
_CALL = re.compile(r"(last|min|max|best|hparam|label)\((.*)\)", re.DOTALL)


class TableError(ConfigError):
    """A column or a filter is wrong."""


class Column(NamedTuple):
    kind: str  # "fixed", "hparam" or "label", or for a tag "last", "min" or "max".
    name: str

    @property
    def is_tag(self) -> bool:
        return self.kind in ("last", "min", "max")

    @property
    def descends(self) -> bool:
        """Whether the highest comes first, unless the order is reversed: for a tag, the best does."""
        if self.is_tag:
            return (best_end(self.name) or self.kind) == "max"
        return self.kind == "fixed" and self.name in ("step", "last_write", "incidents")

    def value(self, row: Row) -> HparamValue:
        """None if the run has none."""
        if self.kind == "hparam":
            return row.hparams.get(self.name)
        if self.kind == "label":
            return row.labels.get(self.name)
        if self.kind == "fixed":
            return len(row.incidents) if self.name == "incidents" else getattr(row, self.name)
        if (figures := row.figures.get(self.name)) is None:
            return None
        value: float = getattr(figures, self.kind)
        return math.nan if value == 0 and self.hides_nan(row) else value

    def hides_nan(self, row: Row) -> bool:
        """Transformers logs a NaN loss as 0, which would win."""
        return any(each.kind == Kind.NONFINITE for each in row.incidents) and best_end(self.name) == "min"


class Columns:
    """Those that some runs have. `tags` names any beyond the rows' figures."""

    def __init__(self, rows: Sequence[Row], tags: Iterable[str] = ()) -> None:
        self.tags = set(tags).union(*(row.figures for row in rows))
        self.keys = set[str]().union(*{tuple(row.hparams) for row in rows})
        self.labels = set[str]().union(*(row.labels for row in rows))

    def find(self, text: str, *, tags: bool | None = None) -> Column:
        """With `tags`, it must be a tag's figure, or must be none."""
        meanings = list(self.meanings(text))
        if fitting := [column for column in meanings if tags in (None, column.is_tag)]:
            return fitting[0]
        if meanings and tags:
            raise TableError(f"'{text}' is not a tag. {_nearest(text, self.tags)}")
        if meanings:
            raise TableError(f"'{text}' is a tag. Give a hyperparameter, a label or 'state'.")
        kind, name = call.groups() if (call := _CALL.fullmatch(text)) else ("last" if tags else "", text)
        noun, names = {
            "": ("column", {*FIXED, *self.keys, *self.labels, *(self.tags if tags is None else ())}),
            "hparam": ("hyperparameter", self.keys),
            "label": ("label", self.labels),
        }.get(kind, ("tag", self.tags))
        raise TableError(f"No run has the {noun} '{name}'. {_nearest(name, names)}")

    def spell(self, column: Column) -> str:
        """The shortest text that finds it."""
        is_plain = next(self.meanings(column.name), column) == column and column.kind not in ("min", "max")
        return column.name if is_plain else f"{column.kind}({column.name})"

    def meanings(self, text: str) -> Iterator[Column]:
        """The likeliest first. Of a tag and a hyperparameter, `loss` is the tag and `lr` is not."""
        if call := _CALL.fullmatch(text):
            kind, name = call.groups()
            if name in {"hparam": self.keys, "label": self.labels}.get(kind, self.tags):
                yield Column(_best_end(name) if kind == "best" else kind, name)
        kinds = [("hparam", self.keys), ("label", self.labels)]
        kinds.insert(0 if text in self.tags and best_end(text) else 2, ("last", self.tags))
        yield from (Column(kind, text) for kind, names in [("fixed", FIXED), *kinds] if text in names)


def _best_end(tag: str) -> str:
    if end := best_end(tag):
        return end
    raise TableError(f"The name '{tag}' does not say which end is best. Use min({tag}) or max({tag}).")


def _nearest(name: str, names: Collection[str]) -> str:
    by_lower = {each.lower(): each for each in sorted(names)}
    near = difflib.get_close_matches(name.lower()[:200], by_lower, cutoff=0.7)
    near += (each for each in by_lower if _initials(each) == name != each and len(name) > 1)
    near += sorted((each for each in by_lower if name.lower() in each), key=len)
    if near:
        return "Did you mean {}?".format(
            " or ".join(f"'{by_lower[each]}'" for each in list(dict.fromkeys(near))[:3])
        )
    listed = ", ".join(sorted(names)[:12]) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")
    return f"There are: {listed}." if names else "They have none."


def _initials(name: str) -> str:
    """`lr` for `learning_rate`."""
    return "".join(word[:1] for word in name.split("_"))
