"""The store in PostgreSQL, where any number of processes may write at once."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tbwatch.common.database import UnusableDatabase, check_meta
from tbwatch.errors import ConfigError, StoreError
from tbwatch.model import NUMBER_COLUMNS, Batch
from tbwatch.stats.store.connection import KIND, Connection, Placement, Row, refusal
from tbwatch.stats.store.postgresql_schema import SCRIPT, VERSION

# With these, a server that has vanished is an error within a minute or so.
_DEFAULTS = {
    "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "10"), "keepalives_idle": "30",
    "keepalives_interval": "10", "keepalives_count": "3", "tcp_user_timeout": "60000",
    "fallback_application_name": "tbwatch",
}  # fmt: skip
_CREATION_LOCK = int.from_bytes(b"tbwatch")

# Settings last one transaction, so that they also hold behind a pooler. A writer that freezes loses its
# locks, and a server that is tuned for speed still confirms only what is on disk.
_BEGIN_WRITING = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = '5s';
SET LOCAL idle_in_transaction_session_timeout = '60s';
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'
"""
_BEGIN_READING = """
BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
SET LOCAL lock_timeout = '5s';
SET LOCAL jit = off
"""

# In the order of the key, so that a series' points lie together.
_PUT = f"""
INSERT INTO tbwatch_points (file_id, generation, labels_id, series_id, {", ".join(NUMBER_COLUMNS)})
SELECT %s, %s, %s, * FROM unnest(
    %s::int8[], %s::int8[], %s::float8[], %s::float8[], %s::int8[], %s::int8[], %s::int8[]
) AS sent (series_id, {", ".join(NUMBER_COLUMNS)})
ORDER BY series_id, byte_offset
ON CONFLICT (series_id, file_id, byte_offset, ordinal, crc) DO UPDATE
SET (generation, labels_id, step, wall_time, value)
    = (excluded.generation, excluded.labels_id, excluded.step, excluded.wall_time, excluded.value)
"""

_REMEDIES = {
    "password": "Check the user and the password, in the URL, PGPASSWORD or ~/.pgpass.",
    "permission denied": "Grant this user CREATE on the schema, and all rights on tbwatch's tables.",
    "lock timeout": "Another transaction, such as a prune, holds what this one needs.",
    'FATAL:  database "': "Create the database with `createdb`, or check its name.",
    "already exists": "Use a database or a schema that has no such table or view.",
    "No space left": "Free some space on the database's disk.",
}


class Postgresql:
    writers = 4

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict("postgresql://" + url.partition("://")[2]) if "://" in url else None
        except (psycopg.Error, UnicodeError):  # Its message may quote the password.
            given = None
        host, port, name = (str((given or {}).get(key, "")) for key in ("host", "port", "dbname"))
        # A password with a bare @ or / ends up in these, and from there in messages.
        if given is None or "@" in host + name or not re.fullmatch(r"[\d,]*", port):
            raise ConfigError(
                "the URL is not valid. Write postgresql://USER@HOST:PORT/DATABASE, with libpq's parameters "
                "only. In a password, write @ as %40, / as %2F and % as %25, or set PGPASSWORD instead."
            )
        self.target = f"postgresql://{host}{port and ':' + port}/{name}"
        self._parameters: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}

    def connect(self, *, create: bool = True) -> Connection:
        with _explained():
            db = psycopg.connect(autocommit=True, prepare_threshold=None, **self._parameters)
        try:
            return _Connection(db, create)
        except BaseException as error:
            db.close()
            if isinstance(error, UnusableDatabase):
                raise refusal(self.target, error, "Check the URL", "database") from None
            raise


class _Connection(Connection):
    version = VERSION
    for_update = " FOR NO KEY UPDATE"

    def __init__(self, db: psycopg.Connection[Row], create: bool) -> None:
        self._db = db
        if (encoding := db.info.parameter_status("server_encoding")) != "UTF8":
            raise UnusableDatabase(
                f"has the encoding {encoding}, and tags need one made with `createdb -E UTF8`"
            )
        with self._transaction(_BEGIN_WRITING):
            if not self._has_tables():
                if not create:
                    raise UnusableDatabase("has no tables of tbwatch")
                self._create_tables()
            self.id, _ = check_meta(dict(self.rows("SELECT key, value FROM tbwatch_meta")), KIND, VERSION)

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._transaction(_BEGIN_WRITING):
            self.check_identity()
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._transaction(_BEGIN_READING):
            self.check_identity()
            yield

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        found = self._db.execute(_placeholders(sql), _escaped(parameters), binary=True)
        return [tuple(map(_unescape, row)) for row in found.fetchall()]

    def numbers(self, sql: str, *parameters: object) -> Iterator[Row]:
        with self._db.cursor("numbers", binary=True) as cursor:
            cursor.execute(_placeholders(sql), parameters)
            while rows := cursor.fetchmany(50_000):
                yield from rows

    def change(self, sql: str, *parameters: object) -> int:
        return self._db.execute(_placeholders(sql), _escaped(parameters)).rowcount

    def change_each(self, sql: str, parameters: Iterable[Sequence[object]]) -> None:
        if escaped := list(map(_escaped, parameters)):
            self._db.cursor().executemany(_placeholders(sql), escaped)

    def put_points(self, batch: Batch, placement: Placement) -> None:
        series_ids, *shared = placement
        series = map(series_ids.__getitem__, batch.tag_index)
        columns = [series, *(getattr(batch, name) for name in NUMBER_COLUMNS)]
        self._db.execute(_PUT, [*shared, *(f"{{{','.join(map(repr, column))}}}" for column in columns)])

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with _explained():
            self._db.execute(begin)
            try:
                yield
            except BaseException:
                if not self._db.closed:
                    self._db.rollback()
                raise
            self._db.commit()

    def _has_tables(self) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = ANY (current_schemas(false))"
        return bool(self.rows(query, "tbwatch_meta"))

    def _create_tables(self) -> None:
        self._db.execute("SELECT pg_advisory_xact_lock(%s)", [_CREATION_LOCK])
        if not self._has_tables():  # Another replica may have been quicker.
            self._db.execute("SET LOCAL standard_conforming_strings = on")
            self._db.execute(SCRIPT)
            meta = {"kind": KIND, "version": str(VERSION), "id": uuid.uuid4().hex}
            self.change_each("INSERT INTO tbwatch_meta VALUES (?, ?)", meta.items())


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        cause = (error.diag.message_primary or str(error)).partition("\n")[0].rstrip(".")
        remedy = next((remedy for sign, remedy in _REMEDIES.items() if sign in cause), "")
        if not remedy and isinstance(error, psycopg.OperationalError):
            remedy = "Check that PostgreSQL is running there."
        raise StoreError(f"{cause}. {remedy}".rstrip(), cause=remedy) from None


def _placeholders(sql: str) -> str:
    return sql.replace("?", "%s")


def _escaped(parameters: Sequence[object]) -> list[object]:
    """PostgreSQL's text cannot hold NUL. It becomes ␀, and a true ␀ or ␛ gets a ␛ in front."""
    return [
        re.sub("[␛␀]", r"␛\g<0>", each).replace("\0", "␀") if isinstance(each, str) else each
        for each in parameters
    ]


def _unescape(value: object) -> object:
    if isinstance(value, str) and not value.isascii():
        return re.sub("␛(.)|␀", lambda match: match[1] or "\0", value)
    return value
