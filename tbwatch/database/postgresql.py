"""The store in PostgreSQL, where any number of processes may write at once."""

import os
import re
import struct
import sys
import time
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format

from tbwatch.common.database import UnusableDatabase
from tbwatch.common.pulse import still_working
from tbwatch.database import opening, postgresql_schema
from tbwatch.database.connection import Connection, Row
from tbwatch.database.schema import POINT
from tbwatch.errors import ConfigError, RemoteError

# With these, a server that has vanished is an error within a minute or so.
_DEFAULTS = {
    "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "10"), "keepalives_idle": "30",
    "keepalives_interval": "10", "keepalives_count": "3", "tcp_user_timeout": "60000",
    "fallback_application_name": "tbwatch",
}  # fmt: skip
_RESTORE_WITHIN = 10.0
# Of the schema that has the tables, or else of the one that will get them.
_LOCK_SCHEMA = f"""
SELECT pg_advisory_xact_lock({int.from_bytes(b"tbwa")}, coalesce(
    (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('tbwatch_meta')),
    (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
)::int)
"""

# Settings last one transaction, so that they also hold behind a pooler. Each query is written for its index,
# and the statistics of a table that grows quickly would lead the planner away from that.
_SETTINGS = """
SET LOCAL lock_timeout = '5s';
SET LOCAL jit = off;
SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off
"""
# A writer that freezes loses its locks, and a server that is tuned for speed confirms only what is on disk.
_BEGIN_WRITING = f"""
BEGIN ISOLATION LEVEL READ COMMITTED;
{_SETTINGS};
SET LOCAL idle_in_transaction_session_timeout = '60s';
SET LOCAL standard_conforming_strings = on;
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'
"""
_BEGIN_READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}"

_POINT_TYPES = ["int8"] * 3 + ["int4"] * 2 + ["float8"] * 2 + ["int4"] * 2 + ["int8"]
_ITEM_TYPES = {
    code: psycopg.postgres.types[name].oid for code, name in [("i", "int4"), ("q", "int8"), ("d", "float8")]
}
_TEXT = psycopg.postgres.types["text"].oid

_STANDBY = "It may be a standby. Only the primary can be written, and have its tables made or upgraded."
_REMEDIES = {
    "password": "Check the user and the password, in the URL, PGPASSWORD or ~/.pgpass.",
    "permission denied": "It needs SELECT on tbwatch's tables to read, all rights on them to write, "
    "and CREATE on the schema to make them.",
    "lock timeout": "Another transaction, such as a prune or an upgrade, holds what this one needs.",
    'FATAL:  database "': "Create the database with `createdb`, or check its name.",
    "already exists": "Use a database or a schema that has no such table or view.",
    "no schema has been selected": "Create the schema, and give the user USAGE and CREATE on it.",
    "must be owner": "Upgrading needs the role that owns tbwatch's tables. Start tbwatch once as that role.",
    "read-only transaction": _STANDBY,
    "during recovery": _STANDBY,
    "ON CONFLICT specification": "A restore seems to be under way. Let it end.",
    "other objects depend": "Drop what you built on the tables tbwatch_old_*, and use the views instead.",
    "No space left": "Free some space on the database's disk.",
}


class Postgresql:
    writers, writes_together = 4, True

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
        self.target = _target({key: str(value) for key, value in given.items()})
        self._parameters: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        self._may_create_at: float | None = 0.0  # None while the tables are there.

    def connect(self, *, create: bool = True, read_only: bool = False) -> Connection:
        with _explained():
            raw = psycopg.connect(autocommit=True, prepare_threshold=None, **self._parameters)
        try:
            if (encoding := raw.info.parameter_status("server_encoding")) != "UTF8":
                raise UnusableDatabase(
                    f"has the encoding {encoding}, and tags need one made with `createdb -E UTF8`"
                )
            db = _PostgresqlConnection(raw)
            has_tables = opening.identify(db, must_exist=not create)
            self._await_restore(has_tables)
            if not read_only:
                opening.bring_up_to_date(db, self.target, has_tables=has_tables)
            self._may_create_at = None
            return db
        except BaseException as error:
            raw.close()
            if isinstance(error, UnusableDatabase):
                raise opening.refusal(self.target, error, "Check the URL", "database") from None
            raise

    def _await_restore(self, has_tables: bool) -> None:
        """Between `createdb` and `pg_restore`, new tables of ours would be in the dump's way."""
        if has_tables:
            return
        if self._may_create_at is None:
            self._may_create_at = time.monotonic() + _RESTORE_WITHIN
        if (left := self._may_create_at - time.monotonic()) > 0:
            message = f"its tables are gone. Unless a restore begins, new ones are made in {left:.0f}s"
            raise RemoteError(message, cause="no tables", retry_after=min(left, 2))


class _ArrayDumper(Dumper):
    """Sends an `array` as PostgreSQL keeps one. A list would take psycopg microseconds for each number."""

    format = Format.BINARY

    def dump(self, obj: "array[Any]") -> bytes:
        size, raw = obj.itemsize, obj.tobytes()
        items = bytearray(size.to_bytes(4) + bytes(size)) * len(obj)  # Each has its length in front.
        for place in range(size):
            items[4 + place :: 4 + size] = raw[
                (size - 1 - place if sys.byteorder == "little" else place) :: size
            ]
        # One dimension, no NULL, the type, the length and the first index.
        return struct.pack("!5i", 1, 0, _ITEM_TYPES[obj.typecode], len(obj), 1) + items


class _PostgresqlConnection(Connection):
    dialect = postgresql_schema.DIALECT
    for_update = " FOR NO KEY UPDATE"

    def __init__(self, db: psycopg.Connection[Row]) -> None:
        self._db = db
        db.adapters.register_dumper(array, _ArrayDumper)

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[None]:
        with _explained():
            self._db.execute(_BEGIN_WRITING if writes else _BEGIN_READING)
            try:
                yield
            except BaseException:
                if not self._db.closed:
                    self._db.rollback()
                raise
            self._db.commit()

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        found = self._db.execute(_placeholders(sql), _escaped(parameters), binary=True)
        still_working()  # A write takes many statements, and each is an answer.
        rows, result = found.fetchall(), found.pgresult
        assert result
        texts = [column for column in range(result.nfields) if result.ftype(column) == _TEXT]
        if all((row[column] or "").isascii() for column in texts for row in rows):
            return rows
        return [tuple(map(_unescape, row)) for row in rows]

    def numbers(self, sql: str, *parameters: object) -> Iterator[Row]:
        return self._db.cursor().stream(_placeholders(sql), parameters, binary=True, size=10_000)

    def change(self, sql: str, *parameters: object) -> int:
        still_working()
        return self._db.execute(_placeholders(sql), _escaped(parameters) or None).rowcount

    def change_each(self, sql: str, parameters: Iterable[Sequence[object]]) -> None:
        if escaped := list(map(_escaped, parameters)):
            self._db.cursor().executemany(_placeholders(sql), escaped)

    def put_points(self, table: str, points: Sequence[Row]) -> None:
        if points:
            with self._db.cursor().copy(f"COPY {table} ({POINT}) FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(_POINT_TYPES)
                for point in points:
                    copy.write_row(point)

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = ANY (current_schemas(false))"
        return bool(self.rows(query, name))

    def is_taken(self, name: str) -> bool:
        return bool(self.one("SELECT to_regclass(?) IS NOT NULL OR to_regtype(?) IS NOT NULL", name, name))

    def view_query(self, name: str) -> str:
        with postgresql_schema.own_schema(self._db):
            return self.one("SELECT pg_get_viewdef(to_regclass(?))", name) or ""

    def lock_schema(self) -> None:
        self._db.execute(_LOCK_SCHEMA)

    def supersede(self, renamed: dict[str, str], script: Sequence[str]) -> None:
        with postgresql_schema.own_schema(self._db):
            postgresql_schema.extend(self._db, script, renamed)

    def extend(self, script: Sequence[str]) -> None:
        self.supersede({}, script)

    def replace_view(self, name: str, query: str) -> None:
        with postgresql_schema.own_schema(self._db):
            self.change(f"CREATE OR REPLACE VIEW {name} AS {query}")

    def rest(self) -> None:
        """The server looks after its own files."""

    def close(self) -> None:
        self._db.close()


def _target(given: Mapping[str, str]) -> str:
    """Only what chooses the tables, so that it holds no secret and outlasts a new password or time-out."""
    host, port, name = (given.get(key, "") for key in ("host", "port", "dbname"))
    settings = _server_settings(given.get("options", ""))
    choices = {
        "service": given.get("service"),
        "hostaddr": None if host else given.get("hostaddr"),
        "user": None if name else given.get("user"),  # The database then has the user's name.
        "role": settings.get("role"),  # The usual search path starts with the role's own schema.
        "search_path": re.sub(r"\s*,\s*", ",", settings.get("search_path", "")),
    }
    query = "&".join(f"{key}={value}" for key, value in choices.items() if value)
    return f"postgresql://{host}{port and ':' + port}/{name}{query and '?' + query}"


def _server_settings(options: str) -> dict[str, str]:
    """From `-c NAME=VALUE`, `-cNAME=VALUE` and `--NAME=VALUE`. A backslash keeps a space in a value."""
    found = re.findall(r"(?<!\S)(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)", options)
    return {name.lower().replace("-", "_"): re.sub(r"\\(.)", r"\1", value) for name, value in found}


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        cause = (error.diag.message_primary or str(error)).partition("\n")[0].rstrip(".")
        remedy = next((remedy for sign, remedy in _REMEDIES.items() if sign in cause), "")
        if not remedy and isinstance(error, psycopg.OperationalError):
            remedy = "Check that PostgreSQL is running there."
        raise RemoteError(f"{cause}. {remedy}".rstrip(), cause=remedy) from None


def _placeholders(sql: str) -> str:
    return sql.replace("?", "%s")


def _escaped(parameters: Sequence[object]) -> list[object]:
    return list(map(_escape, parameters))


def _escape(value: object) -> object:
    """PostgreSQL's text cannot hold NUL. It becomes ␀, and a true ␀ or ␛ gets a ␛ in front."""
    if isinstance(value, str):
        return value.replace("␛", "␛␛").replace("␀", "␛␀").replace("\0", "␀")
    return _escaped(value) if isinstance(value, list) else value


def _unescape(value: object) -> object:
    if isinstance(value, str) and not value.isascii():
        return re.sub("␛(.)|␀", lambda match: match[1] or "\0", value)
    return value
