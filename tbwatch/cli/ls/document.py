"""What `ls --json` prints."""

from collections.abc import Collection, Sequence

from tbwatch.analysis.table import Column, Columns, Group, Row
from tbwatch.cli.check import as_document
from tbwatch.cli.ls.listing import Listing


def of(listing: Listing) -> dict[str, object]:
    """It has every tag, unless some were asked for."""
    columns, tags = listing.columns, listing.tags
    if not listing.request.tag:
        tags = [*tags, *(Column("last", tag) for tag in sorted(columns.tags))]
    names = {column.name for column in tags}
    document: dict[str, object] = {"version": 1, "runs": [_run(row, names) for row in listing.rows]}
    if listing.groups is not None:
        document["groups"] = [_group(group, tags, columns) for group in listing.groups]
    return document


def _run(row: Row, tags: Collection[str]) -> dict[str, object]:
    figures = sorted(item for item in row.figures.items() if item[0] in tags)
    ends = {end: {tag: getattr(own, end) for tag, own in figures} for end in ("last", "min", "max")}
    return as_document(row) | {"labels": dict(row.labels), "hparams": dict(row.hparams), **ends}


def _group(group: Group, tags: Sequence[Column], columns: Columns) -> dict[str, object]:
    summaries = {columns.spell(column): each for column in tags if (each := group.summary(column)).runs}
    return {
        "key": dict(zip(map(columns.spell, group.by), group.values, strict=True)),
        "count": len(group.rows),
        "diverged": group.diverged,
        "runs": [{"source": row.source, "run": row.run} for row in group.rows],
        "tags": {
            name: {"mean": mean, "spread": spread, "count": count, "nonfinite": nonfinite}
            for name, (mean, spread, count, nonfinite) in summaries.items()
        },
    }
