"""The main job on files from real writers, against what TensorBoard's own reader finds in them."""

import csv
from collections import Counter

import pytest

from tests.support.outputs import (
    DATA,
    SHARED,
    csv_rows,
    expected_rows,
    jsonl_rows,
    needs_shared,
    points,
    sink_of,
    sql_rows,
    sqlite_rows,
)

SINKS = ("--sink=sqlite:out.db", "--sink=jsonl:out.jsonl", "--sink=csv:out.csv")

real_logdirs = pytest.mark.parametrize(
    ("logdir", "count", "status"),
    [
        pytest.param(DATA / "writers", 984, 3, id="writers"),
        pytest.param(
            SHARED / "writers", 987, 3, id="shared-writers", marks=[needs_shared, pytest.mark.thorough]
        ),
        pytest.param(SHARED / "public", 20_640, 0, id="public", marks=needs_shared),
    ],
)


def expected_of(logdir, count):
    expected = points(expected_rows(logdir.with_name(f"{logdir.name}.expected.jsonl.gz")))
    assert expected.total() == count
    return expected


@real_logdirs
def test_every_sink_gets_exactly_the_expected_scalars_and_a_second_pass_nothing(
    run, tmp_path, decoder, logdir, count, status
):
    expected = expected_of(logdir, count)
    first, second = run("--once", *SINKS, logdir), run("--once", *SINKS, logdir)
    assert (first.status, second.status, second.problems()) == (status, 0, [])
    assert second.logs("summary")[0]["delivered"] == {"sqlite": 0, "jsonl": 0, "csv": 0}
    outputs = [
        sqlite_rows(tmp_path / "out.db"),
        jsonl_rows(tmp_path / "out.jsonl"),
        csv_rows(tmp_path / "out.csv"),
    ]
    assert [points(rows) for rows in outputs] == [expected] * 3
    keys = [
        {(r["source"], r["run"], r["file"], r["byte_offset"], r["crc"], r["ordinal"]) for r in rows}
        for rows in outputs
    ]
    assert keys[0] == keys[1] == keys[2]
    assert len(keys[0]) == count


@real_logdirs
def test_the_postgresql_sink_gets_exactly_the_expected_scalars(run, postgresql, logdir, count, status):
    url = postgresql.make_database()
    assert run("--once", sink_of(url), logdir).status == status
    assert points(sql_rows(url)) == expected_of(logdir, count)


@pytest.mark.slow
@real_logdirs
def test_the_query_api_gives_back_every_value(run, serve, database, logdir, count, status):
    api = serve("--db", database)
    for state in ("first", "lost"):
        assert run("--once", "--state", state, f"--sink=stats:{api.url}", logdir).status == status
    assert points(api.everything(limit=700)) == points(sql_rows(database)) == expected_of(logdir, count)
    assert points(api.everything(view="curves", limit=700)) == points(sql_rows(database, "curves"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["minio", "gcs-emulator", "gcs-fake", "oss-fake", "azurite"])
@pytest.mark.parametrize(
    "logdir",
    [
        pytest.param(DATA / "writers", id="writers"),
        pytest.param(SHARED, id="shared", marks=[needs_shared, pytest.mark.thorough]),
    ],
)
def test_a_bucket_gives_the_same_rows_as_the_disk(run, make_bucket, tmp_path, kind, logdir):
    bucket = make_bucket(kind)
    files = (path for path in logdir.rglob("*") if path.is_file())
    bucket.put_all({f"logs/{path.relative_to(logdir)}": path.read_bytes() for path in files})
    outcomes = []
    for name, source in (("disk", logdir), ("bucket", bucket.logs)):
        ended = run("--once", "--name=same", f"--state={name}", f"--sink=sqlite:{name}.db", source)
        rows = sorted(map(repr, sqlite_rows(tmp_path / f"{name}.db")))
        outcomes.append((ended.status, ended.problems(), rows))
    assert outcomes[0] == outcomes[1]
    assert len(outcomes[0][2]) == (20_640 + 987 if logdir == SHARED else 984)


@needs_shared
def test_curves_shows_what_tensorboard_shows(run, database):
    run("--once", sink_of(database), SHARED / "public")
    with open(SHARED / "public.curves.tsv") as file:
        shown = {row["run"]: int(row["shown_by_tensorboard"]) for row in csv.DictReader(file, delimiter="\t")}
    assert Counter(row["run"] for row in sql_rows(database, "curves")) == shown
