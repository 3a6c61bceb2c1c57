"""Data frames in one call. numpy and pandas are loaded only then."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tbwatch.model import import_extra
from tbwatch.selection import Globs
from tbwatch.storage.location import resolve

if TYPE_CHECKING:
    import pandas

Names = str | Iterable[str] | None


def curves(
    logdir: str | os.PathLike[str],
    runs: Names = None,
    tags: Names = None,
    *,
    storage_options: Mapping[str, Any] | None = None,
) -> pandas.DataFrame:
    """One row for each run, tag and step, as in the SQL view `curves`: what a restart abandoned is left out.

    The columns are `run`, `tag`, `step`, `wall_time` and `value`. `runs` and `tags` are each a name, a glob
    or a list of those. Damage is skipped with a RuntimeWarning, and what cannot be read raises OSError.
    """
    import_extra("pandas", extra="pandas")
    from tbwatch.library.points import frame

    return frame(resolve(os.fspath(logdir), storage_options), _globs("runs", runs), _globs("tags", tags))


def runs(
    logdir: str | os.PathLike[str],
    runs: Names = None,
    tags: Names = None,
    *,
    storage_options: Mapping[str, Any] | None = None,
) -> pandas.DataFrame:
    """One row for each run, as `tbwatch ls` lists them. The arguments are those of `curves`.

    After `run`, `state`, `step`, `last_write` and `incidents` comes a column for each hyperparameter,
    one for each tag's last value, and its `min(TAG)` and `max(TAG)`.
    """
    import_extra("pandas", extra="pandas")
    from tbwatch.library.table import frame

    return frame(resolve(os.fspath(logdir), storage_options), _globs("runs", runs), _globs("tags", tags))


def _globs(argument: str, names: Names) -> Globs:
    if names is None:
        return Globs()
    given = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    if not all(isinstance(name, str) for name in given):
        raise TypeError(f"{argument} takes a name, a glob or a list of those, as in {argument}='val*'.")
    return Globs(given) if given else Globs(exclude=("*",))
