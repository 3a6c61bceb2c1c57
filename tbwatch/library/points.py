"""The frame of `tbwatch.curves`."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas

from tbwatch.analysis.shown import Rows, shown_in
from tbwatch.analysis.table.order import name_order
from tbwatch.events.reader import read_runs
from tbwatch.selection import Globs
from tbwatch.storage.location import Location

_NUMBERS = {"step": np.int64, "wall_time": np.float64, "value": np.float64}


def frame(location: Location, runs: Globs, tags: Globs) -> pandas.DataFrame:
    parts = list(shown_in(read_runs(location, runs), cache(tags.admits)))
    sizes = np.concatenate([np.empty(0, np.intp), *(part.sizes for part in parts)])
    columns = {
        "run": _repeated([run for part in parts for run, _ in part.series], sizes),
        "tag": _repeated([tag for part in parts for _, tag in part.series], sizes),
    }
    for name, kind in _NUMBERS.items():
        columns[name] = np.concatenate([np.empty(0, kind), *(getattr(part, name) for part in parts)])
    return pandas.DataFrame(columns, copy=False)


def _repeated(names: Sequence[str], sizes: Rows) -> pandas.Categorical:
    """Its categories are in natural order, so that `version_9` sorts before `version_10`."""
    codes = {name: code for code, name in enumerate(sorted(set(names), key=name_order))}
    narrow = np.array(list(map(codes.__getitem__, names)), np.min_scalar_type(-len(codes) - 1))
    return pandas.Categorical.from_codes(narrow.repeat(sizes), pandas.Index(codes, dtype=str), validate=False)
