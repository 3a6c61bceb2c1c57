"""From the configs in a run's events and files to its one mapping of hyperparameters."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from tbwatch.model import Config, HparamValue, possible_owner


class Combined(NamedTuple):
    values: Mapping[str, HparamValue]
    wall_time: float  # Of the first event that gave any, or 0.
    folders: Sequence[str] = ()  # The oldest first.


def combine(configs: Mapping[str, Iterable[Config]], apart: Container[str] = ()) -> dict[str, Combined]:
    """By run, but for folders. `apart` has runs that are none, such as those that logged at several steps."""
    own = {run: list(each) for run, each in configs.items()}
    below = defaultdict(list)
    for run in sorted(own):
        is_folder = run not in apart and any(map(_is_the_plugins, own[run]))
        if is_folder and (owner := possible_owner(run)) in own:
            below[owner].append(run)
    folders = {owner: _agreeing({run: _merge(own[run]) for run in runs}) for owner, runs in below.items()}
    for owner in sorted(folders, key=len, reverse=True):
        own[owner] += [config for folder in folders[owner] for config in own.pop(folder)]
    return {run: Combined(_merge(each), _began(each), folders.get(run, ())) for run, each in own.items()}


def _agreeing(folders: Mapping[str, Mapping[str, HparamValue]]) -> list[str]:
    """With the newest. The others are trials of their own, as when one writer logs a whole grid."""
    *_, newest = folders.values()
    return [
        run
        for run, values in folders.items()
        if all(newest.get(key, value) == value for key, value in values.items())
    ]


def _merge(configs: Iterable[Config]) -> dict[str, HparamValue]:
    """Files first, since a resume does not rewrite them, and then the events in the order of writing."""
    values: dict[str, HparamValue] = {}
    texts: dict[str, str] = {}  # The tag of the first text that had each key.
    for config in sorted(configs, key=lambda each: (each.wall_time is not None, each.wall_time)):
        for key, value in config.values.items():
            is_known = key in values and _is_same(values[key], value)
            if config.tag and texts.setdefault(key, config.tag) != config.tag and not is_known:
                key = f"{config.tag}/{key}"
            if not is_known or isinstance(value, bool):
                values[key] = value
    return dict(sorted(values.items()))


def _is_same(old: HparamValue, new: HparamValue) -> bool:
    """The plugin holds only floats, so it has 1 for true, and rounds a large seed."""
    return old == new or (isinstance(old, int) and isinstance(new, float) and float(old) == new)


def _is_the_plugins(config: Config) -> bool:
    return config.wall_time is not None and not config.tag


def _began(configs: Iterable[Config]) -> float:
    return min((config.wall_time for config in configs if config.wall_time is not None), default=0.0)
