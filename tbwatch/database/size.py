"""How much a store holds. It reads a row or so for each series, and no point."""

from typing import NamedTuple

from tbwatch.database.connection import Connection
from tbwatch.database.run_views import IS_LISTED

_BYTES = {
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    "postgresql": """
        SELECT sum(pg_total_relation_size(oid)) FROM pg_class
        WHERE relkind = 'r' AND left(relname, 8) = 'tbwatch_'
        AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'tbwatch_meta'::regclass)""",
}
_POINTS = """
SELECT (SELECT coalesce(sum(points), 0) FROM tbwatch_stretches)
    + (SELECT coalesce(sum(nth), 0) FROM tbwatch_waiting CROSS JOIN tbwatch_inbox WHERE id = newest)
"""


class Size(NamedTuple):
    bytes: int
    runs: int
    series: int
    points: int


def measure(db: Connection, kind: str) -> Size:
    runs = f"SELECT count(*) FROM tbwatch_runs AS runs WHERE {IS_LISTED}"
    queries = _BYTES[kind], runs, "SELECT count(*) FROM tbwatch_series", _POINTS
    return Size(*(int(db.one(query)) for query in queries))


def points(db: Connection) -> int:
    """A record that two contents of a replaced file share counts twice."""
    return int(db.one(_POINTS))
