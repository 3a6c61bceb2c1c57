"""The sources that some globs match, as a condition of a query."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tbwatch.database.connection import Connection
from tbwatch.selection import matches_any

# The characters that both databases store and order alike, less a glob's own.
_PREFIX = re.compile(r"(?:(?![*?[])[ -~])*")
_MOST_PREFIXES = 100  # A query takes only so many parameters.


class SomeSources(NamedTuple):
    prefixes: Sequence[str] = ()
    run_ids: Sequence[int] = ()  # One of each other source.

    def condition(self, column: str) -> tuple[str, list[object]]:
        terms = [f"{column} >= ? AND {column} < ?"] * len(self.prefixes)
        if ids := ", ".join(f"{run_id:d}" for run_id in self.run_ids):
            terms.append(f"{column} IN (SELECT source FROM tbwatch_runs WHERE id IN ({ids}))")
        ends: list[object] = [
            end for each in self.prefixes for end in (each, each[:-1] + chr(ord(each[-1]) + 1))
        ]
        return f"({' OR '.join(terms) or 'FALSE'})", ends


Sources = str | SomeSources | None  # None is for all.


def matched_by(db: Connection, globs: Collection[str]) -> SomeSources:
    """The database applies those like `vision/*` by itself. For the others, it lists what may match."""
    prefixes = {glob: _PREFIX.findall(glob)[0] for glob in sorted(globs)}
    plain = [glob for glob, prefix in prefixes.items() if prefix and glob == f"{prefix}*"][:_MOST_PREFIXES]
    others, run_ids = prefixes.keys() - set(plain), []
    if starts := [*{prefixes[glob] for glob in others}]:
        is_narrow = all(starts) and len(starts) <= _MOST_PREFIXES
        where, ends = SomeSources(starts).condition("source") if is_narrow else ("TRUE", [])
        found = db.rows(f"SELECT source, min(id) FROM tbwatch_runs WHERE {where} GROUP BY source", *ends)
        run_ids = [run_id for source, run_id in found if matches_any(source, others)]
    return SomeSources([prefixes[glob] for glob in plain], run_ids)
