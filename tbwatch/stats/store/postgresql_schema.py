"""The store's tables in PostgreSQL."""

from tbwatch.stats.store.views import create_views

VERSION = 1

# jsonb cannot hold NUL either. Backslashes are respelt first, so that only true escapes are left to match.
_LABELS = r"""
    replace(replace(replace(replace(labels.json, '\\', '\u005c'),
        '\u241b', '\u241b\u241b'), '\u2400', '\u241b\u2400'), '\u0000', '\u2400')::jsonb
"""

# Names have hash indexes, since a B-tree refuses text of over 2,700 bytes. Series and files need no
# constraint: only the holder of their run's lock makes them. The points' columns stand widest first,
# which saves padding, and have no foreign keys, which would double the cost of a write.
SCRIPT = f"""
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
CREATE TABLE tbwatch_series (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, run_id integer NOT NULL REFERENCES tbwatch_runs,
    tag text COLLATE "C" NOT NULL, revision bigint NOT NULL DEFAULT 0,
    latest_file_id bigint, latest_step bigint, latest_wall_time float8, latest_value float8
);
CREATE INDEX ON tbwatch_series (run_id);
CREATE INDEX ON tbwatch_series USING hash (tag);
CREATE TABLE tbwatch_files (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, run_id integer NOT NULL REFERENCES tbwatch_runs,
    name text COLLATE "C" NOT NULL, generation integer NOT NULL DEFAULT 0,
    last_byte_offset bigint NOT NULL DEFAULT -1, last_crc bigint
);
CREATE INDEX ON tbwatch_files (run_id);
CREATE TABLE tbwatch_points (
    series_id bigint, file_id bigint, byte_offset bigint, ordinal bigint, crc bigint,
    step bigint NOT NULL, wall_time float8 NOT NULL, value float8 NOT NULL,
    generation integer NOT NULL, labels_id integer NOT NULL,
    PRIMARY KEY (series_id, file_id, byte_offset, ordinal, crc)
);
{create_views(join="JOIN", value="value", labels=_LABELS)}"""
