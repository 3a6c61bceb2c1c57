"""Which hyperparameters tell runs apart."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from tbwatch.analysis.table.rows import Row
from tbwatch.common.text import natural_order
from tbwatch.model import HparamValue

_NAMES_THE_RUN = re.compile(
    r"(?i)name|(.*[/._])?("
    r"(out|output|log|logs|logging|save|ckpt|checkpoints?|work|results?|root|tb|tensorboard)_?(dir|path|folder)"
    r"|(run|exp|experiment|trial|job|wandb)[_/]?(dir|path|name|id)|hub_model_id|timestamp)"
)


def differing_keys(rows: Sequence[Row]) -> list[str]:
    """The most telling first. A key that some runs lack differs, and 1, 1.0 and true do not."""
    alike = defaultdict(list)  # The runs of a sweep have the same keys, so whole columns are taken at once.
    for row in rows:
        alike[tuple(row.hparams)].append(row.hparams.values())
    seen: dict[str, set[HparamValue]] = defaultdict(set)
    runs_with: Counter[str] = Counter()
    for keys, values in alike.items():
        for key, column in zip(keys, zip(*values, strict=True), strict=True):
            seen[key].update(column)
            runs_with[key] += len(values)
    varied = {key for key, values in seen.items() if _has_several(values)}
    return sorted(
        (key for key in seen if key in varied or runs_with[key] < len(rows)),
        key=lambda key: (_names_the_run(key), key not in varied, -runs_with[key], natural_order(key)),
    )


def default_keys(rows: Sequence[Row]) -> list[str]:
    """Those that differ, less those that only say where a run is kept or what it is called.

    A run with none, such as Keras's `train/`, does not make every key differ.
    """
    return [key for key in differing_keys([row for row in rows if row.hparams]) if not _names_the_run(key)]


def spelt(value: HparamValue) -> str:
    """As a filter takes it. PyTorch makes 16.0 of 16."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value)


def _has_several(values: set[HparamValue]) -> bool:
    return len(values) > 1 and any(value == value for value in values)  # No NaN equals another.


def _names_the_run(key: str) -> bool:
    return bool(_NAMES_THE_RUN.fullmatch(key))
