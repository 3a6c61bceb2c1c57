"""The tables and views of points, for both databases. `additions` has those that came later.

Each point is in one of three tables. `tbwatch_curve` has those that `curves` shows, by step, and
`tbwatch_hidden` the others, by stretch. `tbwatch_inbox` has live points that are yet to join the curve.
"""

from typing import NamedTuple

KIND = "scalars"

# A point's row. As it comes from a batch, it ends before `file`.
POINT = "step, byte_offset, ordinal, crc, labels_id, wall_time, value, file, stretch, series_id"
STEP, BYTE_OFFSET, ORDINAL, CRC, LABELS_ID, WALL_TIME, VALUE, FILE, STRETCH, SERIES_ID = range(10)
CURVE_BETWEEN = (
    f"SELECT {POINT} FROM tbwatch_curve WHERE series_id = ? AND step BETWEEN ? AND ? ORDER BY step"
)
# Joins the rows of the inbox that are on the chain that ends at `waiting.newest`.
WAITING_POINTS = """tbwatch_inbox AS points ON points.id IN (
    WITH RECURSIVE chain (id) AS (
        SELECT waiting.newest UNION ALL SELECT previous FROM chain CROSS JOIN tbwatch_inbox USING (id)
    ) SELECT id FROM chain
)"""

LOWEST_STEP, HIGHEST_STEP = -(2**63), 2**63 - 1


class Dialect(NamedTuple):
    """One database's format version, and its own spelling of what differs."""

    version: int
    uses_inbox: bool
    first_tables: str  # tbwatch_meta, tbwatch_labels and tbwatch_runs, as the first release had them.
    name_indexes: str  # For finding series, files and pruned files by their names.
    id: str
    serial: str  # An id that is never given again.
    integer: str
    real: str
    value: str
    text: str
    blob: str
    clustered: str
    by_text: str  # The method of an index on text of any length.
    is_run: str  # A condition on `runs`, for a source and a name, which finds it at once.
    join: str
    points_of_series: str  # Joins a table of points, for `series` and `labels`, and after both.
    seldom: str  # A costly query for one value, which few of `runs` need.
    shown_value: str
    shown_labels: str
    hparams: str  # The columns `value`, `type` and `number` of `pairs`.
    pairs: str  # The keys and values in `stored.json`.
    now: str  # In Unix seconds.


def statements(script: str) -> list[str]:
    return script.strip().split(";\n")


def tables(sql: Dialect) -> list[str]:
    integer, number = f"{sql.integer} NOT NULL", "INTEGER NOT NULL"
    # The widest first, which saves PostgreSQL's padding. Foreign keys would double the cost of a write.
    point = f"""
        series_id {integer}, step {integer}, byte_offset {integer}, ordinal {integer},
        wall_time {sql.real}, value {sql.value},
        crc {number}, file {number}, stretch {number}, labels_id {number}
    """
    return statements(f"""
CREATE TABLE tbwatch_run_labels (
    run_id {number}, labels_id {number}, PRIMARY KEY (run_id, labels_id)
){sql.clustered};
CREATE TABLE tbwatch_files (
    run_id {number}, number {number}, name {sql.text} NOT NULL, generation {number},
    stretches_back {number}, head {sql.integer}, known_offset {integer}, known_crc {integer},
    PRIMARY KEY (run_id, number)
){sql.clustered};
CREATE TABLE tbwatch_series (
    id {sql.id}, run_id {number}, tag {sql.text} NOT NULL,
    revision {integer} DEFAULT 0, hidden {integer} DEFAULT 0, unrolled {integer} DEFAULT 0,
    top {sql.integer}, reached {sql.integer}, newest_file INTEGER, newest_stretch INTEGER,
    latest_file INTEGER, latest_step {sql.integer}, latest_wall_time {sql.real}, latest_value {sql.value}
);
CREATE TABLE tbwatch_stretches (
    series_id {integer}, file {number}, stretch {number},
    began_at {sql.real}, first_offset {integer}, first_ordinal {integer},
    ended_at {sql.real}, last_offset {integer}, last_ordinal {integer},
    first_step {integer}, last_step {integer}, second_step {sql.integer}, points {integer},
    rolls_back {number}, reached {sql.integer}, top {sql.integer}, PRIMARY KEY (series_id, file, stretch)
){sql.clustered};
CREATE INDEX tbwatch_stretches_by_top ON tbwatch_stretches (series_id, top);
CREATE TABLE tbwatch_curve ({point}, PRIMARY KEY (series_id, step)){sql.clustered};
CREATE TABLE tbwatch_hidden (
    {point}, PRIMARY KEY (series_id, file, stretch, step, byte_offset, ordinal, crc)
){sql.clustered};
CREATE TABLE tbwatch_inbox (id {sql.integer} PRIMARY KEY, previous {sql.integer}, nth {number}, {point});
CREATE TABLE tbwatch_waiting (series_id {sql.integer} PRIMARY KEY, newest {integer});
CREATE TABLE tbwatch_rollups (
    series_id {integer}, last_step {integer}, entries {sql.blob} NOT NULL, PRIMARY KEY (series_id, last_step)
){sql.clustered};
CREATE TABLE tbwatch_watchers (
    id {sql.text} PRIMARY KEY, writes {integer}, revives_until {integer}
){sql.clustered};
CREATE TABLE tbwatch_pruned (
    id {sql.serial}, source {sql.text} NOT NULL, run {sql.text} NOT NULL, file {sql.text} NOT NULL,
    head {sql.integer}, known_offset {integer}, known_crc {integer},
    last_offset {integer}, last_wall_time {sql.real}
);
{sql.name_indexes}""")


def views(sql: Dialect) -> dict[str, str]:
    """Labels are joined before points, so that a filter on them passes over whole runs."""

    def select(crc: str = f"CAST(crc & 4294967295 AS {sql.integer})") -> str:
        return f"""
SELECT runs.source AS source, runs.name AS run, series.tag AS tag, step, wall_time,
    {sql.shown_value} AS value,
    (SELECT name FROM tbwatch_files WHERE run_id = runs.id AND number = points.file) AS file,
    byte_offset, ordinal, {crc} AS crc, {sql.shown_labels} AS labels"""

    def joined(points: str) -> str:
        return f"""
FROM tbwatch_runs AS runs
{sql.join} tbwatch_run_labels AS used ON used.run_id = runs.id
{sql.join} tbwatch_labels AS labels ON labels.id = used.labels_id
{sql.join} tbwatch_series AS series ON series.run_id = runs.id
{sql.join} {points}"""

    in_inbox = joined(f"""tbwatch_waiting AS waiting ON waiting.series_id = series.id
{sql.join} {WAITING_POINTS} AND +points.labels_id = labels.id""")

    def union(*tables: str) -> str:
        parts = [select() + joined(sql.points_of_series.format(table)) for table in tables]
        if sql.uses_inbox:  # SQLite declares a view's types by its first part, and none for an expression.
            parts = [f"{select('crc')}{in_inbox} WHERE 0", *parts, select() + in_inbox]
        return "\nUNION ALL".join(parts)

    return {"scalars": union("tbwatch_hidden", "tbwatch_curve"), "curves": union("tbwatch_curve")}
