"""The rows of a SQL store."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

import numpy as np

from tbwatch.analysis.table import Row
from tbwatch.analysis.table.figures import trends_of
from tbwatch.analysis.table.parts import part_of
from tbwatch.cli.locate import located_store
from tbwatch.cli.ls.listing import Listing, listing_of
from tbwatch.cli.ls.request import Request
from tbwatch.common.text import as_unicode, suggestion
from tbwatch.config.serving import ServeSettings, load_serve_settings
from tbwatch.database import sample, table
from tbwatch.database.connection import Connection
from tbwatch.database.slices import Missing, Slice
from tbwatch.errors import ConfigError
from tbwatch.selection import Globs
from tbwatch.storage.location import resolve

_SAMPLE = 50  # Points of a curve, for its trend.


def from_store(request: Request, flags: Mapping[str, object], logdirs: Sequence[str]) -> Listing:
    variables = {"TBWATCH_DB": os.environ.get("TBWATCH_DB", "")}
    place = load_serve_settings({"db": flags["db"]}, variables).db
    if place == ServeSettings.db and flags["db"] is None and not os.path.exists(place):
        raise ConfigError(
            f"There is no {place} here. Name a log directory, as in `tbwatch ls runs/`, or --db."
        )
    with located_store(place) as database, closing(table.connect(database)) as db, db.reading():
        rows, names = table.rows(db), Globs(request.run)
        sources = _sources(logdirs, {row.source for row in rows})
        rows = [row for row in rows if row.source in sources and names.admits(row.run)]
        if flags["hparams"] is False:
            rows = [row._replace(hparams={}) for row in rows]
        listing = listing_of(request, rows)
        if request.is_json or listing.groups is not None or not listing.tags:
            return listing
        return listing._replace(rows=[_with_trend(db, row, listing.tags[0].name) for row in listing.rows])


def _sources(logdirs: Sequence[str], stored: set[str]) -> set[str]:
    """By its name or its path, which a shared store has after a host."""
    chosen = set() if logdirs else stored
    for logdir in logdirs:
        location = resolve(logdir, None)
        path = as_unicode(location.real_path or location.name)
        if not (own := {each for each in stored if each in (logdir, path) or each.endswith(f":{path}")}):
            raise ConfigError(f"The database has no source '{location.name}'. {suggestion(path, stored)}")
        chosen |= own
    return chosen


def _with_trend(db: Connection, row: Row, tag: str) -> Row:
    part, _, rest = tag.partition("/")
    places = [(row.run, tag), (part_of(row.run, part), rest)] if tag in row.figures else []
    for run, name in places:
        with suppress(Missing):  # It may also be a folder's, which has one point.
            entries = sample.of_curve(Slice(db, row.source, run, name, (None, None)), _SAMPLE).among
            means = np.where(entries["finite"] == entries["count"], entries["sum"] / entries["count"], np.nan)
            values = means.repeat(entries["count"])
            (trend,) = trends_of(values, np.array([0, len(values)]))
            return row._replace(trends={tag: trend})
    return row
