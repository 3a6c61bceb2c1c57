"""The SQL store of an earlier release still opens, whole, and is carried on."""

import math
import re
import shutil
import signal
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from tbwatch.database import locate, table
from tbwatch.database.write import write as store_write
from tbwatch.errors import ConfigError
from tbwatch.model import Hparams
from tests.support import outputs, plain_rule
from tests.support.curve_checks import check_lists, check_store, check_views
from tests.support.events import EPOCH, A, B, append, log, scalar, write
from tests.support.histories import Replaced, points
from tests.support.outputs import DATA, sink_of, sql_rows
from tests.support.postgresql import PASSWORD, query
from tests.support.reports import typed, verdict
from tests.support.samples import HISTORY, HPARAMS, write_history
from tests.support.stores import ask, change, contents, is_postgresql


def sample(path):
    marks = [pytest.mark.slow] if path.suffix == ".sql" else []
    return pytest.param(path, id=f"{path.parent.name}-{path.stem}", marks=marks)


RICH = [*map(sample, sorted(DATA.glob("formats/*/rich.db")) + sorted(DATA.glob("postgresql/*-rich.sql")))]
FIRST_RELEASED = [sample(DATA / "formats" / "v2" / "rich.db"), sample(DATA / "postgresql" / "v1-rich.sql")]
BEFORE_VERDICTS = [sample(DATA / "formats" / "v3" / "rich.db"), sample(DATA / "postgresql" / "v2-rich.sql")]
WITH_VERDICTS = [sample(DATA / "formats" / "v4" / "rich.db"), sample(DATA / "postgresql" / "v3-rich.sql")]
WITH_HPARAMS = [sample(DATA / "formats" / "v5" / "rich.db"), sample(DATA / "postgresql" / "v4-rich.sql")]


def every_row(database):
    return sorted(map(repr, sql_rows(database)))


def columns(database, view):
    """Names and types. A view in SQLite has no types of its own, so there they are those of its values."""
    if is_postgresql(database):
        types = "attname, format_type(atttypid, atttypmod), attcollation"
        return query(database, f"SELECT {types} FROM pg_attribute WHERE attrelid = '{view}'::regclass")
    rows = outputs.query(database, f"SELECT * FROM {view}")
    return [(name, {type(row[name]) for row in rows} - {type(None)}) for name in rows[0]]


@pytest.fixture(params=RICH)
def rich(request, tmp_path):
    """A rich sample, as --db takes it."""
    if request.param.suffix == ".db":
        (tmp_path / "alone").mkdir()
        return str(shutil.copy(request.param, tmp_path / "alone"))
    url = request.getfixturevalue("postgresql").make_database()
    query(url, request.param.read_text(encoding="utf-8"))
    return url


first_released = pytest.mark.parametrize("rich", FIRST_RELEASED, indirect=True)


@pytest.fixture
def history(tmp_path):
    """Where no tbwatch looks unless it is told to."""
    return write_history(tmp_path / "history")


def test_the_plain_postgresql_sample_is_carried_on(run, serve, postgresql, tmp_path):
    url = postgresql.make_database()
    query(url, (DATA / "postgresql" / "v1.sql").read_text())
    shutil.copytree(DATA / "formats" / "v2" / "logs", tmp_path / "logs")
    api = serve("--db", url)
    assert [(latest["step"], latest["value"]) for latest in api.listed("latest")] == [(3, 1.5)]
    append(tmp_path / "logs" / "run" / A, scalar(4))
    assert run("--once", "--name=sample", f"--sink={url}", "logs").status == 0
    assert [point["step"] for point in api.series("sample", view="curves")] == [1, 2, 3, 4]


def test_a_dump_from_before_the_upgrade_is_upgraded_among_the_tables_that_it_does_not_know(run, postgresql):
    url, old = postgresql.make_database(), (DATA / "postgresql" / "v1.sql").read_text()
    for _ in range(2):  # As `pg_restore --clean` does it.
        tables = ", ".join(re.findall(r"CREATE TABLE (\S+)", old))
        query(url, f"DROP TABLE IF EXISTS {tables} CASCADE; {old}")
        assert run("prune", "--db", url, "--run=none").logs("database_upgraded")
    assert [row["step"] for row in sql_rows(url, "curves")] == [1, 2, 3]


@pytest.mark.slow
def test_a_rich_sample_is_served_whole_with_no_logs(serve, rich, history):
    before = every_row(rich), columns(rich, "scalars"), columns(rich, "curves")
    api = serve("--db", rich)
    assert (every_row(rich), columns(rich, "scalars"), columns(rich, "curves")) == before
    check_store(rich, api, history.runs, source="sample")
    last_part = {run: part for part, runs in enumerate(HISTORY) for run in runs}
    assert {each["run"]: (each["labels"], each["last_write"]) for each in api.listed("runs")} == {
        run: ({"part": str(part)}, EPOCH + 1000 * (part + 1)) for run, part in last_part.items()
    }
    in_parts = [point["labels"]["part"] for point in api.series("sample", "resumed", view="curves")]
    assert in_parts == ["0"] * 8 + ["1"] * 3
    assert (api.get("store"), api.tbwatch.problems()) == ({"created": None}, [])


@pytest.mark.slow
def test_a_rich_sample_takes_its_logs_again_and_what_follows_them(run, serve, rich, history):
    history.write("resumed", points(A, 15, 16))  # Undoes the cut.
    history.write("two ranks", points(f"{B}.2", 3, 4))
    history.write("rolled back", points(A, 4, 5, take=3))
    history.write("replaced", points(A, 4, take=3))
    history.write("appends replace", [Replaced(A), *points(A, 4)])
    assert run("--once", "--name=sample", sink_of(rich), history.directory).status == 0
    check_views(rich, history.runs)
    check_lists(serve("--db", rich), history.runs)


@pytest.mark.slow
@first_released
def test_upgraded_runs_stay_pruned_for_a_new_watcher(run, rich, history):
    assert run("prune", "--db", rich, "--run=*").status == 0
    history.write("resumed", points(B, 11))
    assert run("--once", "--name=sample", sink_of(rich), history.directory).status == 0
    assert [(row["run"], row["step"]) for row in sql_rows(rich)] == [("resumed", 11)]


def test_a_dry_run_leaves_a_rich_sample_as_it_is(run, rich):
    before = contents(rich)
    dry = run("prune", "--db", rich, "--run=resumed", "--dry-run")
    assert contents(rich) == before
    assert (dry.status, "with 22 points" in dry.stdout) == (0, True), dry.stderr


# As the first release sent `appends replace` when it had grown by step 4.
RELEASED_REQUEST = {
    "version": 1,
    "batches": [
        {
            "source": "sample",
            "run": "appends replace",
            "file": "events.out.tfevents.2000.host",
            "modified": 1700004000.0,
            "labels": {},
            "tags": ["loss"],
            "tag_index": "AAAAAAAAAAA=",
            "step": "AwAAAAAAAAAEAAAAAAAAAA==",
            "wall_time": "AACAWfxU2UEAAMBZ/FTZQQ==",
            "value": "AAAAAICJw0AAAAAAAIrDQA==",
            "byte_offset": "KAAAAAAAAABSAAAAAAAAAA==",
            "ordinal": "AAAAAAAAAAA=",
            "crc": "lYbK8e2cCpE=",
        }
    ],
}


def test_a_request_of_the_first_release_is_taken(serve, rich):
    store_id = ask(rich, "SELECT value FROM tbwatch_meta WHERE key = 'id'")[0]["value"]
    api = serve("--db", rich)
    # With another id, that watcher would send everything again.
    assert (
        api.post({"version": 1, "batches": []}).json().items() >= {"points": 0, "store_id": store_id}.items()
    )
    assert api.post(RELEASED_REQUEST).json().items() >= {"points": 2, "store_id": store_id}.items()
    curve = api.series("sample", "appends replace", view="curves")
    assert [(point["step"], point["value"]) for point in curve] == [(n, 10_000 + n) for n in (1, 2, 3, 4)]
    assert len(api.series("sample", "appends replace")) == 4


@pytest.mark.slow
@first_released
def test_a_users_own_views_and_tables_survive(serve, rich, history):
    change(
        rich,
        """
        CREATE VIEW mine AS SELECT run, max(step) AS last FROM curves WHERE tag = 'loss' GROUP BY run;
        CREATE VIEW on_mine AS SELECT last FROM mine WHERE run = 'validated later';
        CREATE VIEW everything AS SELECT * FROM scalars;
        CREATE TABLE notes (note TEXT);
        INSERT INTO notes VALUES ('kept');
        """,
    )
    if is_postgresql(rich):
        query(rich, "CREATE MATERIALIZED VIEW frozen AS SELECT * FROM curves")
    assert ask(rich, "SELECT * FROM on_mine") == [{"last": 0}]
    serve("--db", rich)
    assert ask(rich, "SELECT * FROM on_mine, notes") == [{"last": 23, "note": "kept"}]
    assert len(ask(rich, "SELECT * FROM everything")) == sum(map(len, history.runs.values()))
    if is_postgresql(rich):
        query(rich, "REFRESH MATERIALIZED VIEW frozen")
        assert len(query(rich, "SELECT * FROM frozen WHERE run = 'validated later'")) == 4


@pytest.mark.parametrize("rich", FIRST_RELEASED + BEFORE_VERDICTS, indirect=True)
def test_a_users_own_runs_and_incidents_stay_and_tbwatch_takes_other_names(run, rich):
    mine = """
        CREATE VIEW runs AS SELECT DISTINCT run AS mine FROM scalars;
        CREATE TABLE incidents (note TEXT);
        INSERT INTO incidents VALUES ('kept');
    """
    change(rich, mine)
    assert run("prune", "--db", rich, "--run=none").problems() == ["view_renamed"] * 2
    assert ask(rich, "SELECT * FROM runs, incidents WHERE mine = 'resumed'") == [
        {"mine": "resumed", "note": "kept"}
    ]
    assert ask(rich, "SELECT state, step FROM tbwatch_runs_view WHERE run = 'resumed'") == [
        {"state": None, "step": 10}
    ]
    assert ask(rich, "SELECT * FROM tbwatch_incidents_view") == []


@pytest.mark.parametrize("rich", WITH_VERDICTS, indirect=True)
def test_a_samples_verdicts_are_shown_and_weighed_against_new_ones(rich):
    with closing(locate(rich).connect()) as db:
        earlier = [verdict("failed", run, source="sample", start="") for run in ("resumed", "two ranks")]
        store_write(db, [], report=typed(*earlier))
    assert ask(rich, "SELECT DISTINCT state FROM runs") == [{"state": "silent"}]
    assert [tuple(row.values()) for row in ask(rich, "SELECT run, kind, tag, step FROM incidents")] == [
        ("two ranks", "nonfinite", "loss", 9)
    ]


def test_a_rich_sample_gets_its_figures_and_steps(rich, history):
    with closing(locate(rich).connect()) as db, db.reading():
        found = {row.run: row for row in table.rows(db)}
    for run, written in history.runs.items():
        curves = plain_rule.curves(written)
        for tag in {point.tag for point in written}:
            values = [point.value for point in curves if point.tag == tag]
            known = [value for value in values if not math.isnan(value)]
            assert repr(found[run].figures[tag][:]) == repr((values[-1], min(known), max(known)))
    assert [found[run].step for run in ("resumed", "two ranks", "validated later")] == [10, 9, 23]


@pytest.mark.parametrize("rich", WITH_VERDICTS, indirect=True)
def test_a_view_on_runs_survives_and_a_users_own_hparams_stay(rich):
    change(rich, "CREATE VIEW mine AS SELECT run FROM runs; CREATE TABLE hparams (note TEXT)")
    with pytest.raises(ConfigError, match="earlier tbwatch"):
        table.connect(locate(rich))
    with closing(locate(rich).connect()) as db:
        store_write(db, [], hparams=[Hparams("sample", ".", {}, 0, {"lr": 1}, ["resumed"])])
    assert {row["run"] for row in ask(rich, "SELECT * FROM mine")} & {".", "resumed"} == {"."}
    assert (ask(rich, "SELECT note FROM hparams"), ask(rich, "SELECT key FROM tbwatch_hparams_view")) == (
        [],
        [{"key": "lr"}],
    )


@pytest.mark.parametrize("rich", WITH_HPARAMS, indirect=True)
def test_a_samples_hyperparameters_are_shown(rich):
    with closing(table.connect(locate(rich))) as db, db.reading():
        assert {row.run: row.hparams for row in table.rows(db) if row.hparams} == {"resumed": HPARAMS}
    assert ask(rich, "SELECT key FROM hparams WHERE number < 0.01") == [{"key": "lr"}]


@pytest.mark.parametrize("name", ["sqlite-3.db", pytest.param("postgresql-2.sql", marks=pytest.mark.slow)])
def test_a_copy_that_the_format_before_left_half_done_is_finished(run, request, name, history, tmp_path):
    if name.endswith(".db"):
        database = str(shutil.copy(DATA / "interrupted" / name, tmp_path))
    else:
        database = request.getfixturevalue("postgresql").make_database()
        query(database, (DATA / "interrupted" / name).read_text(encoding="utf-8"))
    assert 0 < ask(database, "SELECT count(*) AS copied FROM tbwatch_curve")[0]["copied"] < 50
    assert run("prune", "--db", database, "--run=none").logs("database_upgraded")
    check_views(database, history.runs)


@pytest.mark.parametrize("rich", [FIRST_RELEASED[1], BEFORE_VERDICTS[1]], indirect=True)
def test_other_roles_keep_their_rights_and_gain_none(serve, run, rich, history):
    reader, writer, owner = (f"{name}_{uuid.uuid4().hex}" for name in ("reader", "writer", "owner"))
    owned = (
        "SELECT relname, relowner::regrole::text FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    )
    names = [row["relname"] for row in query(rich, f"{owned} AND relkind IN ('r', 'v')")]
    query(
        rich,
        f"""
        CREATE ROLE {reader} LOGIN PASSWORD '{PASSWORD}';
        CREATE ROLE {owner};
        CREATE ROLE {writer} LOGIN PASSWORD '{PASSWORD}';
        {"".join(f"ALTER TABLE {name} OWNER TO {owner};" for name in names)}
        GRANT SELECT ON scalars, curves TO {reader};
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {writer};
        """,
    )
    as_reader, as_writer = (rich.replace("//test:", f"//{role}:") for role in (reader, writer))
    serve("--db", rich)
    check_views(as_reader, history.runs)
    rights = "SELECT table_name, privilege_type FROM information_schema.table_privileges WHERE grantee = %s"
    assert {tuple(row.values()) for row in query(rich, rights, reader)} == {
        (view, "SELECT") for view in ("scalars", "curves", "runs", "incidents", "hparams")
    }
    assert {row["relowner"] for row in query(rich, owned)} == {owner}

    history.write("resumed", points(f"{B}.2", 2, 3))
    history.write("new", points(A, (1, 3000)))
    ended = run("--once", "--name=sample", "--drain-timeout=5", sink_of(as_writer), history.directory)
    assert ended.status == 0, ended.stderr
    assert ask(as_reader, "SELECT run FROM runs WHERE state IS NULL") == []
    assert run("prune", "--db", as_writer, "--run=replaced").status == 0
    del history.runs["replaced"]
    check_views(as_reader, history.runs)


# Runs of these lengths, each resumed from the middle for a quarter of its length.
LENGTHS = [96_000, *[16_000] * 4]


def blow_up(database):
    """In the tables of the first release."""
    own_id = "OVERRIDING SYSTEM VALUE" if is_postgresql(database) else ""
    for run, length in enumerate(LENGTHS, 100):
        written = length + length // 4
        change(
            database,
            f"""
            INSERT INTO tbwatch_runs {own_id} VALUES ({run}, 'large', 'large {run}', 1, {EPOCH});
            INSERT INTO tbwatch_files {own_id} VALUES
                ({run}, {run}, '{A}', 0, {50 * (length - 1)}, {length - 1}),
                ({run + 100}, {run}, '{B}', 0, {50 * (written - 1)}, {written - 1});
            INSERT INTO tbwatch_series {own_id} VALUES
                ({run}, {run}, 'loss', 1, {run + 100},
                 {length * 3 // 4 - 1}, {EPOCH + written - 1}, {written - 1});
            INSERT INTO tbwatch_points
                (series_id, file_id, byte_offset, ordinal, crc, generation, labels_id, step, wall_time, value)
            WITH RECURSIVE rows (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM rows WHERE n + 1 < {written})
            SELECT {run}, {run} + n / {length} * 100, 50 * n, 0, n, 0, 1, n - n / {length} * {length // 2},
                {EPOCH}.0 + n, 1.0 * n
            FROM rows;
            """,
        )


def totals(database):
    sums = "count(*) AS points, sum(step) AS a, sum(value) AS b, sum(crc) AS c, sum(byte_offset) AS d"
    return ask(database, f"SELECT run, {sums} FROM scalars WHERE source = 'large' GROUP BY run ORDER BY run")


def check_large_curves(database, api):
    sums = "count(*) AS points, sum(value) AS total"
    found = ask(database, f"SELECT {sums} FROM curves WHERE source = 'large' GROUP BY run ORDER BY run")
    for (run, length), row in zip(enumerate(LENGTHS, 100), found, strict=True):
        values = [*range(length // 2), *range(length, length + length // 4)]
        assert row == {"points": len(values), "total": sum(values)}
        series = {"source": "large", "run": f"large {run}", "tag": "loss"}
        sampled = api.get("series/sampled", view="curves", points=20, **series)
        assert (sampled["total"], sampled["hidden"]) == (len(values), length // 2)
        assert sum(map(math.prod, zip(sampled["count"], sampled["mean"], strict=True))) == pytest.approx(
            sum(values)
        )
        assert (sampled["step"][-1], sampled["value"][-1]) == (len(values) - 1, values[-1])


def wait_for_commits(tbwatch, database, number):
    """Or for the end of the upgrade."""
    marks = set()

    def has_enough(mark):
        marks.add(mark)
        return len(marks) > number or tbwatch.logs("database_upgraded")

    if is_postgresql(database):
        sql = "SELECT pg_snapshot_xmax(pg_current_snapshot()) AS mark"
        tbwatch.until(lambda: has_enough(query(database, sql)[0]["mark"]))
    else:
        with closing(sqlite3.connect(f"{Path(database).as_uri()}?mode=ro", uri=True, timeout=60)) as db:
            tbwatch.until(lambda: has_enough(db.execute("PRAGMA data_version").fetchone()))


@pytest.mark.slow
@first_released
def test_an_upgrade_that_is_killed_again_and_again_loses_nothing(launch, serve, rich):
    blow_up(rich)
    before, kills = totals(rich), 0
    for commits in (0, 1, 2):
        tbwatch = launch("serve", "--listen=127.0.0.1:0", "--db", rich)
        assert tbwatch.until_logged("database_upgrading")["level"] == "info"
        wait_for_commits(tbwatch, rich, commits)
        if tbwatch.stop(signal.SIGKILL).logs("database_upgraded"):
            break
        kills += 1
    assert kills
    api = serve("--db", rich)
    assert (totals(rich), api.tbwatch.problems()) == (before, [])
    check_large_curves(rich, api)


@pytest.mark.slow
@first_released
def test_a_watcher_and_a_server_upgrade_at_once(launch, serve, rich, logs):
    blow_up(rich)
    before = totals(rich)
    write(logs / "new" / A, log(1, 3))
    watcher = launch("--once", sink_of(rich), logs)
    api = serve("--db", rich)
    assert (watcher.wait().status, watcher.problems(), api.tbwatch.problems()) == (0, [], [])
    assert watcher.logs("database_upgraded") + api.tbwatch.logs("database_upgraded")
    assert (totals(rich), api.listed("latest", run="new")[0]["step"]) == (before, 3)
    check_large_curves(rich, api)
    assert serve("--db", rich).tbwatch.logs("database_upgrading") == []
