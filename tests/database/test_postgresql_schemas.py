"""Each schema of a PostgreSQL database is a store of its own."""

import sqlite3
from contextlib import closing
from urllib.parse import quote

import pytest

from tbwatch.database import locate
from tests.support.events import A, append, log, scalar, write
from tests.support.outputs import sql_rows
from tests.support.postgresql import PASSWORD, query


@pytest.fixture
def url(postgresql):
    url = postgresql.make_database()
    query(url, 'CREATE SCHEMA a; CREATE SCHEMA b; CREATE SCHEMA "a b"')
    return url


def with_options(url, options):
    return f"{url}?options={quote(options)}"


def in_schema(url, schema):
    return with_options(url, f"-csearch_path={schema}")


def steps(url):
    return sorted(row["step"] for row in sql_rows(url))


def test_one_watcher_fills_several_schemas_and_sends_nothing_again(run, url, logs, tmp_path):
    urls = {"public": url, "a": in_schema(url, "a"), "b": in_schema(url, "b")}
    tables = (f'[[sink]]\nkind = "postgresql"\nname = "{n}"\ntarget = "{u}"\n' for n, u in urls.items())
    (tmp_path / "tbwatch.toml").write_text("".join(tables))
    write(logs / A, log(1, 2))
    assert run("--once", "--name=logs", "--config=tbwatch.toml", logs).status == 0
    append(logs / A, scalar(3))
    ended = run("--once", "--name=logs", "--config=tbwatch.toml", logs)
    assert (ended.status, ended.logs("store_changed"), ended.problems()) == (0, [], [])
    assert [steps(each) for each in urls.values()] == [[1, 2, 3]] * 3
    assert PASSWORD.encode() not in b"".join(path.read_bytes() for path in tmp_path.glob(".tbwatch/*"))


@pytest.mark.parametrize(
    "options",
    [
        "-c search_path=a",
        "--search_path=a",
        "--search-path=a",
        "-cSEARCH_PATH=a",
        "-c search_path=b -c work_mem=8MB -c search_path=a",
        r'-c search_path="a\ b",b',
        "-c my.key=secret -c search_path=a,b -c my.search_path=secret",
    ],
)
def test_the_target_has_the_search_path_that_the_server_takes_and_no_other_setting(url, options):
    ((path,),) = (row.values() for row in query(with_options(url, options), "SHOW search_path"))
    assert locate(with_options(url, options)).target == f"{locate(url).target}?search_path={path}"


def test_whatever_else_chooses_the_tables_makes_another_target():
    urls = [
        "postgresql://a@127.0.0.1",
        "postgresql://b@127.0.0.1",
        "postgresql:///db",
        "postgresql:///db?service=a",
        "postgresql:///db?hostaddr=127.0.0.1",
        with_options("postgresql:///db", "-c role=a"),
    ]
    assert len({locate(url).target for url in urls}) == len(urls)


def test_credentials_and_tuning_leave_the_target_alone():
    url = with_options("postgresql://me:secret@127.0.0.1/db", "-c work_mem=8MB") + "&sslpassword=secret"
    assert locate(url).target == "postgresql://127.0.0.1/db"


def test_a_state_whose_target_lacked_the_schema_doubles_nothing(run, url, logs, tmp_path):
    write(logs / A, log(1, 2))
    arguments = "--once", "--name=logs", f"--sink={in_schema(url, 'a')}", logs
    run(*arguments)
    with closing(sqlite3.connect(tmp_path / ".tbwatch" / "state.db")) as db, db:
        db.execute("UPDATE sinks SET target = ?", (locate(url).target.encode(),))
    append(logs / A, scalar(3))
    ended = run(*arguments)
    assert (ended.status, ended.problems(), steps(in_schema(url, "a"))) == (0, [], [1, 2, 3])


@pytest.mark.parametrize("has_tables", [False, True])
def test_a_schemas_lock_holds_up_that_schema_alone(url, has_tables):
    held = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = %s::regnamespace"
    with closing(locate(in_schema(url, "b,a" if has_tables else "a")).connect(read_only=True)) as db:
        if has_tables:
            locate(in_schema(url, "a")).connect().close()
        with db.transaction(writes=True):
            db.lock_schema()
            assert query(url, held, "a")
            locate(in_schema(url, "b")).connect().close()


def test_a_newer_format_in_one_schema_leaves_the_others_alone(run, url, logs):
    write(logs / A, log(1, 2))
    locate(in_schema(url, "a")).connect().close()
    query(url, "UPDATE a.tbwatch_meta SET value = '99' WHERE key = 'version'")
    refused = run("--once", "--name=logs", f"--sink={in_schema(url, 'a')}", logs)
    assert (refused.status, "?search_path=a is from a newer tbwatch" in refused.stderr) == (2, True)
    assert run("--once", "--name=logs", f"--sink={in_schema(url, 'b')}", logs).status == 0


def test_a_missing_schema_is_named_with_the_remedy(url):
    with pytest.raises(OSError, match=r"no schema has been selected.*Create the schema"):
        locate(in_schema(url, "missing")).connect()
