"""PostgreSQL's own part of the schema, and of its upgrade."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import psycopg
from psycopg.sql import SQL, Identifier

from tbwatch.database.connection import Row
from tbwatch.database.schema import Dialect

# jsonb cannot hold NUL either. Backslashes are respelt first, so that only true escapes are left to match.
_WITHOUT_NUL = r"""
    replace(replace(replace(replace({}, '\\', '\u005c'),
        '\u241b', '\u241b\u241b'), '\u2400', '\u241b\u2400'), '\u0000', '\u2400')
"""

# If a dump is loaded into tables that a watcher has just made, its rows must not pass for other runs'.
_SCATTER = "SELECT setval(pg_get_serial_sequence('{}', 'id'), 1 + (random() * 1e9)::int)"

# Names have hash indexes, since a B-tree refuses text of over 2,700 bytes. Series and files need no
# constraint: only the holder of their run's lock makes them.
DIALECT = Dialect(
    version=4,
    uses_inbox=False,  # Its tables only append anyway, and a merge would need other writers' locks.
    first_tables=f"""
CREATE TABLE tbwatch_meta (key text PRIMARY KEY, value text NOT NULL);
CREATE TABLE tbwatch_labels (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, json text NOT NULL, EXCLUDE USING hash (json WITH =)
);
CREATE TABLE tbwatch_runs (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source text COLLATE "C" NOT NULL, name text COLLATE "C" NOT NULL, labels_id integer, last_write float8,
    EXCLUDE USING hash ((ARRAY[source, name]) WITH =)
);
CREATE INDEX ON tbwatch_runs USING hash (name);
{_SCATTER.format("tbwatch_labels")};
{_SCATTER.format("tbwatch_runs")}""",
    name_indexes=f"""
{_SCATTER.format("tbwatch_series")};
CREATE INDEX tbwatch_series_by_run ON tbwatch_series (run_id);
CREATE INDEX tbwatch_series_by_tag ON tbwatch_series USING hash (tag);
CREATE INDEX tbwatch_files_by_name ON tbwatch_files USING hash (name);
CREATE INDEX tbwatch_pruned_by_run ON tbwatch_pruned USING hash (run)""",
    id="bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    serial="bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    integer="bigint",
    real="float8",
    value="float8",
    text='text COLLATE "C"',
    blob="bytea",
    clustered="",
    by_text="USING hash",
    # Else it takes the index on the name alone, and every sidecar's run is named `.`.
    is_run="ARRAY[runs.source, runs.name] = ARRAY[?, ?]",
    join="JOIN",
    # The planner cannot guess how few runs have a label. This LIMIT, which is none, keeps it from reading the
    # whole table, and from expecting so much work that it compiles the query.
    points_of_series="""LATERAL (
    SELECT * FROM {} WHERE series_id = series.id AND labels_id = labels.id LIMIT nullif(series.id, series.id)
) AS points ON true""",
    # The planner would charge it to each run, and compile for seconds. It takes the first part, which is
    # empty, to have all the rows that are needed.
    seldom="""
SELECT NULL::bigint FROM generate_series(1, 10000) WHERE runs.id IS NULL UNION ALL ({}) LIMIT 1""",
    shown_value="value",
    shown_labels=f"{_WITHOUT_NUL.format('labels.json')}::jsonb",
    hparams="""
pairs.value #>> '{}' AS value, replace(json_typeof(pairs.value), 'string', 'text') AS type,
CASE WHEN json_typeof(pairs.value) = 'number' THEN pairs.value::text::float8 END AS number""",
    pairs=f"LATERAL json_each({_WITHOUT_NUL.format('stored.json')}::json) AS pairs",
    now="extract(epoch FROM statement_timestamp())::float8",
)

_OWNER = "SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = %s::regclass"
_GRANTS = """
SELECT privilege_type, rolname, is_grantable
FROM pg_class, aclexplode(relacl) LEFT JOIN pg_roles ON pg_roles.oid = grantee
WHERE pg_class.oid = to_regclass(%s)
"""


@contextmanager
def own_schema(db: psycopg.Connection[Row]) -> Iterator[None]:
    """What is made belongs beside the tables, which need not be in the first schema of the search path."""
    schema = "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = 'tbwatch_meta'::regclass"
    ((search_path,),) = db.execute("SHOW search_path").fetchall()
    db.execute(f"SELECT set_config('search_path', ({schema}), true)")
    yield
    db.execute("SELECT set_config('search_path', %s, true)", [search_path])


def extend(db: psycopg.Connection[Row], script: Sequence[str], renamed: dict[str, str]) -> None:
    """What it makes gets the tables' owner. Tables get their grants too, and views those of `scalars`."""
    db.execute("LOCK TABLE tbwatch_meta")  # Waits for the writes under way: each has begun by reading it.
    models = {"TABLE": next(iter(renamed), "tbwatch_runs"), "VIEW": "scalars"}
    ((owner,),) = db.execute(_OWNER, [models["TABLE"]]).fetchall()
    grants = {kind: db.execute(_GRANTS, [model]).fetchall() for kind, model in models.items()}
    made = re.findall(r"CREATE (TABLE|VIEW) (\w+)", "\n".join(script))
    # `pg_restore --clean` of a dump from before an upgrade leaves the tables that the dump does not know.
    for left_over in {*(name for kind, name in made if kind == "TABLE"), *renamed.values()} - renamed.keys():
        db.execute(SQL("DROP TABLE IF EXISTS {}").format(Identifier(left_over)))
    for old, new in renamed.items():
        db.execute(SQL("ALTER TABLE {} RENAME TO {}").format(Identifier(old), Identifier(new)))
    for statement in script:
        db.execute(statement.encode())
    for kind, name in made:
        db.execute(SQL("ALTER TABLE {} OWNER TO {}").format(table := Identifier(name), Identifier(owner)))
        for privilege, role, is_grantable in grants[kind]:
            grant = "GRANT {} ON {} TO {} WITH GRANT OPTION" if is_grantable else "GRANT {} ON {} TO {}"
            db.execute(SQL(grant).format(SQL(privilege), table, Identifier(role) if role else SQL("PUBLIC")))
