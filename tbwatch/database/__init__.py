"""The one SQL store of the server and of the sinks `sqlite` and `postgresql`.

`schema` and `additions` say what the tables hold. Writing starts at `write`, and reading at `catalog`,
`pages` and `sample`.

Both databases take all of that SQL. What differs is in `sqlite` and `postgresql`, behind `Connection`.
"""

from tbwatch.config.values import local_file
from tbwatch.database.connection import Database
from tbwatch.database.sqlite import Sqlite
from tbwatch.errors import ConfigError


def locate(place: str) -> Database:
    """The database at a path or a URL. Nothing is opened yet."""
    if place.lower().startswith(("postgresql://", "postgres://")):
        return locate_postgresql(place)
    if place.startswith("sqlite:"):
        raise ConfigError("a SQLite database is named by its path alone, as in --db tbwatch.db.")
    if "://" in place or "password=" in place or place.lower().startswith(("postgres:", "postgresql:")):
        raise ConfigError("give a SQLite file's path, or a URL that starts with postgresql://.")
    return locate_sqlite(place, example="--db tbwatch.db")


def locate_sqlite(path: str, example: str) -> Database:
    if path in ("-", ":memory:"):
        raise ConfigError(f"a database needs a file. Write it as in {example}.")
    return Sqlite(local_file(path, example))


def locate_postgresql(url: str) -> Database:
    try:
        from tbwatch.database.postgresql import Postgresql
    except ImportError:
        raise ConfigError(
            "PostgreSQL needs psycopg, from tbwatch's extra 'postgresql'. Run: pip install 'psycopg[binary]'"
        ) from None
    return Postgresql(url)
