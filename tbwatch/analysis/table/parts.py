"""Keras keeps a run's hyperparameters in its directory, and its curves in `train/` and `validation/`."""

from collections.abc import Sequence

from tbwatch.analysis.table.rows import Row

PARTS = ("train", "validation")


def with_parts(rows: Sequence[Row]) -> list[Row]:
    """A run with hyperparameters gets the figures of parts with none, as `validation/epoch_loss`."""
    by_place = {(row.source, row.run): row for row in rows if not row.hparams}

    def whole(row: Row) -> Row:
        for name in PARTS:
            if part := by_place.get((row.source, part_of(row.run, name))):
                figures = {f"{name}/{tag}": each for tag, each in part.figures.items()}
                trends = {f"{name}/{tag}": each for tag, each in part.trends.items()}
                row = row._replace(figures={**figures, **row.figures}, trends={**trends, **row.trends})
        return row

    return [whole(row) if row.hparams and by_place else row for row in rows]


def part_of(run: str, name: str) -> str:
    return name if run == "." else f"{run}/{name}"
