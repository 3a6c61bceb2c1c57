"""The lowest and the highest value of a curve. Its series keeps them, so that a table reads no points."""

import math
import struct
from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

from tbwatch.database.connection import Connection
from tbwatch.database.schema import HIGHEST_STEP, LOWEST_STEP

# NaN is NULL in SQLite, and above every number in PostgreSQL.
MIN_AND_MAX = "min(nullif(value, 'NaN')), max(nullif(value, 'NaN'))"

_VALUE_OF_ENTRY = struct.Struct("<16xd10x")  # Of a rollup.
_BETWEEN = f"SELECT {MIN_AND_MAX} FROM tbwatch_curve WHERE series_id = ? AND step BETWEEN ? AND ?"


class Extremes(NamedTuple):
    """They pass over NaN. With no other value, they are the wrong way round."""

    lowest: float = math.inf
    highest: float = -math.inf

    def widened(self, values: Iterable[float | None]) -> "Extremes":
        known = [value for value in values if value is not None]
        # No comparison with NaN is true, so one that does not come first is never chosen.
        return Extremes(min([self.lowest, *known]), max([self.highest, *known]))


NO_EXTREMES = Extremes()


def of_curve(db: Connection, series_id: int) -> Extremes:
    """From its rollups, and the points past those."""
    query = "SELECT last_step, entries FROM tbwatch_rollups WHERE series_id = ? ORDER BY last_step"
    values: list[float | None] = []
    low = LOWEST_STEP
    for last_step, entries in db.rows(query, series_id):
        values += (kept := list(map(itemgetter(0), _VALUE_OF_ENTRY.iter_unpack(entries))))
        if not math.isfinite(sum(kept)):  # Of several non-finite values, a rollup keeps only the first.
            values += db.rows(_BETWEEN, series_id, low, last_step)[0]
        low = last_step
    return NO_EXTREMES.widened([*values, *db.rows(_BETWEEN, series_id, low, HIGHEST_STEP)[0]])
