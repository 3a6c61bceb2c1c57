"""The frame of `tbwatch.runs`."""

from collections.abc import Sequence

import pandas

from tbwatch.analysis.table import Column, Columns, by_name, default_keys
from tbwatch.analysis.table.order import in_order
from tbwatch.analysis.table.parts import PARTS, with_parts
from tbwatch.common.text import as_unicode, natural_order
from tbwatch.config.settings import SourceSettings
from tbwatch.events.reader import warn
from tbwatch.health.check import Survey
from tbwatch.model import HparamValue
from tbwatch.selection import Globs, Selection
from tbwatch.storage.location import Location

_FIXED = {"run": str, "state": str, "step": "Int64", "last_write": float}
_NONFINITE = ("nan", "inf", "-inf")  # As hyperparameters spell them.


def frame(location: Location, runs: Globs, tags: Globs) -> pandas.DataFrame:
    def is_needed(tag: str) -> bool:
        return tags.admits(tag) or any(tags.admits(f"{part}/{tag}") for part in PARTS)

    survey = Survey(SourceSettings(location, as_unicode(location.name), Selection(runs)), is_needed, warn)
    rows = by_name(with_parts(survey.rows()))
    for error in survey.failures.values():
        raise error

    data = {
        name: pandas.Series([getattr(row, name) for row in rows], dtype=kind) for name, kind in _FIXED.items()
    }
    data["state"] = pandas.Series([str(row.state) for row in rows], dtype=str)
    kinds = [" ".join(dict.fromkeys(incident.kind for incident in row.incidents)) for row in rows]
    data["incidents"] = pandas.Series(kinds, dtype=str)
    columns = Columns(rows)
    for key in dict.fromkeys([*default_keys(rows), *sorted(columns.keys, key=natural_order)]):
        data[columns.spell(Column("hparam", key))] = _typed([row.hparams.get(key) for row in rows])
    asked = sorted(filter(tags.admits, columns.tags))
    for column in (Column(kind, tag) for kind in ("last", "min", "max") for tag in asked):
        data[columns.spell(column)] = pandas.Series(list(map(column.value, rows)), dtype=float)
    return pandas.DataFrame(data)


def _typed(values: Sequence[HparamValue]) -> pandas.Series:
    """So that it sorts, compares and groups, and so that a gap rounds no seed."""
    kinds, has_gaps = set(map(type, values)) - {type(None)}, None in values
    if kinds == {bool}:
        return pandas.Series(values, dtype="boolean" if has_gaps else bool)
    if kinds == {int}:
        fits = all(isinstance(value, int) and -(2**63) <= value < 2**63 for value in set(values) - {None})
        return pandas.Series(values, dtype=object if not fits else "Int64" if has_gaps else "int64")
    if kinds == {str}:
        return pandas.Series(values)
    if all(value in _NONFINITE for value in values if isinstance(value, str)):
        return pandas.Series([None if value is None else float(value) for value in values], dtype=float)
    # Such as a batch size of 16, 32 or "auto".
    order = in_order({value for value in values if value is not None and value == value}, lambda v: v, False)
    return pandas.Series(pandas.Categorical(values, pandas.Index(order, dtype=object), ordered=True))
