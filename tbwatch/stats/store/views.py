"""The views `scalars` and `curves`, which users query."""


def create_views(*, join: str, value: str, labels: str) -> str:
    """The arguments are each database's own spelling of a join and of two columns."""
    columns = f"""
        runs.source AS source, runs.name AS run, series.tag AS tag, step, wall_time, {value} AS value,
        files.name AS file, byte_offset, ordinal, crc, {labels} AS labels
    """
    tables = f"""
        tbwatch_runs AS runs
        {join} tbwatch_series AS series ON series.run_id = runs.id
        {join} tbwatch_points AS points ON points.series_id = series.id
        {join} tbwatch_files AS files ON files.id = points.file_id
        {join} tbwatch_labels AS labels ON labels.id = points.labels_id
    """
    return f"""
CREATE VIEW scalars AS SELECT {columns} FROM {tables};
CREATE VIEW curves AS
SELECT source, run, tag, step, wall_time, value, file, byte_offset, ordinal, crc, labels
FROM (
    SELECT {columns}, min(step) OVER (
        PARTITION BY runs.source, runs.name, series.tag
        ORDER BY files.name DESC, points.generation DESC, byte_offset DESC, ordinal DESC
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS lowest_later_step
    FROM {tables}
) AS ranked
WHERE lowest_later_step IS NULL OR step < lowest_later_step
"""
