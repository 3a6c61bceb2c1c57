"""The frame of `tbwatch.curves`."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby

import numpy as np
import pandas

from tbwatch.analysis.shown import Shown, shown_of
from tbwatch.common.text import natural_order
from tbwatch.events.reader import read_runs
from tbwatch.selection import Globs
from tbwatch.storage.location import Location

_NUMBERS = {"step": np.int64, "wall_time": np.float64, "value": np.float64}


def frame(location: Location, runs: Globs, tags: Globs) -> pandas.DataFrame:
    is_wanted, found = cache(tags.admits), {}
    for run, batches in groupby(read_runs(location, runs), key=lambda batch: batch.run):
        # All of its tags, since any of them may show that a file is a restart.
        if (shown := shown_of(list(batches)).only(is_wanted)).tags:
            found[run] = shown
    names = sorted(found, key=natural_order)
    return _joined(names, [found[run] for run in names])


def _joined(runs: Sequence[str], parts: Sequence[Shown]) -> pandas.DataFrame:
    tags = {tag: code for code, tag in enumerate(sorted({tag for part in parts for tag in part.tags}))}
    sizes = [size for part in parts for size in (part.bounds[1:] - part.bounds[:-1]).tolist()]
    columns = {
        "run": _repeated(runs, range(len(runs)), [len(part.step) for part in parts]),
        "tag": _repeated(list(tags), [tags[tag] for part in parts for tag in part.tags], sizes),
    }
    for name, kind in _NUMBERS.items():
        columns[name] = np.concatenate([np.empty(0, kind), *(getattr(part, name) for part in parts)])
    return pandas.DataFrame(columns, copy=False)


def _repeated(names: Sequence[str], codes: Sequence[int], sizes: Sequence[int]) -> pandas.Categorical:
    narrow = np.array(codes, np.min_scalar_type(-len(names) - 1))
    return pandas.Categorical.from_codes(narrow.repeat(sizes), pandas.Index(names, dtype=str), validate=False)
