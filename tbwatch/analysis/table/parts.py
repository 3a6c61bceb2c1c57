"""Keras keeps a run's hyperparameters in its directory, and its curves in `train/` and `validation/`."""

from collections.abc import Collection, Iterable, Sequence

from tbwatch.analysis.table.rows import Row
from tbwatch.model import RunKey

PARTS = ("train", "validation")


def find_parts(runs: Iterable[RunKey], configured: Collection[RunKey]) -> dict[RunKey, dict[str, RunKey]]:
    """For each run with hyperparameters, its parts by name. A part has none of its own."""
    found: dict[RunKey, dict[str, RunKey]] = {}
    for source, run in runs:
        parent, _, name = run.rpartition("/")
        if (
            name in PARTS
            and (whole := (source, parent or ".")) in configured
            and (source, run) not in configured
        ):
            found.setdefault(whole, {})[name] = source, run
    return found


def with_parts(rows: Sequence[Row]) -> list[Row]:
    """A run gets the figures of its parts, as `validation/epoch_loss`."""
    by_key = {(row.source, row.run): row for row in rows}
    for key, parts in find_parts(by_key, {key for key, row in by_key.items() if row.hparams}).items():
        for name, part in parts.items():
            row = by_key[key]
            figures = {f"{name}/{tag}": each for tag, each in by_key[part].figures.items()}
            trends = {f"{name}/{tag}": each for tag, each in by_key[part].trends.items()}
            by_key[key] = row._replace(figures={**figures, **row.figures}, trends={**trends, **row.trends})
    return list(by_key.values())


def in_parts(tags: Iterable[str]) -> set[str]:
    """What parts call those of the tags that they may have lent."""
    return {rest for name, _, rest in (tag.partition("/") for tag in tags) if name in PARTS}


def part_of(run: str, name: str) -> str:
    return name if run == "." else f"{run}/{name}"
