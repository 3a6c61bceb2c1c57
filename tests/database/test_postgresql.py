"""Where PostgreSQL is particular: its crashes, its passwords and its encodings."""

import pytest

from tbwatch.database import locate
from tbwatch.errors import ConfigError
from tests.support.events import A, append, log, scalars, write
from tests.support.outputs import sink_of, sql_rows
from tests.support.postgresql import PASSWORD, query


def test_the_postgresql_sink_outlives_a_crash_of_a_server_that_is_tuned_for_speed(daemon, logs, postgresql):
    url = postgresql.make_database()
    query(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
    write(logs / A, log(1, 5))
    tbwatch = daemon(sink_of(url), logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 5)
    postgresql.crash()
    append(logs / A, scalars(6, 9))
    try:
        tbwatch.until_logged("sink_failing")
    finally:
        postgresql.start()
    tbwatch.until_logged("sink_recovered")
    assert tbwatch.stop().status == 0
    assert sorted(row["step"] for row in sql_rows(url)) == list(range(1, 10))


def test_a_postgresql_database_that_was_emptied_is_filled_again(daemon, logs, postgresql):
    url = postgresql.make_database()
    write(logs / A, log(1, 5))
    tbwatch = daemon(sink_of(url), logs)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 5)
    query(url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 5 + 5)
    assert sorted(row["step"] for row in sql_rows(url)) == list(range(1, 6))


def test_a_new_password_keeps_the_cursors_and_no_password_is_kept_or_shown(run, logs, postgresql, tmp_path):
    url = postgresql.make_database()
    write(logs / A, log(1, 5))
    first = run("--once", "--log-level=debug", sink_of(url), logs)
    second = run(
        "--once", f"--sink={url.replace(f':{PASSWORD}', '')}", logs, variables={"PGPASSWORD": PASSWORD}
    )
    assert [each.logs("summary")[0]["delivered"] for each in (first, second)] == [
        {"postgresql": 5},
        {"postgresql": 0},
    ]
    assert PASSWORD not in first.stderr
    assert not any(PASSWORD.encode() in path.read_bytes() for path in (tmp_path / ".tbwatch").iterdir())


@pytest.mark.parametrize(
    ("password", "name", "status", "words"),
    [
        ("sEcReT", "postgres", 1, "Check the user and the password"),
        (PASSWORD, "absent", 1, "createdb"),
        ("sEc@ReT", "postgres", 2, "write @ as %40"),
        ("sEc/ReT", "postgres", 2, "write @ as %40"),
        ("12/ReT", "postgres", 2, "write @ as %40"),
        ("sEc%ReT", "postgres", 2, "write @ as %40"),
        (PASSWORD, "postgres?pasword=sEcReT", 2, "libpq's parameters"),
    ],
)
def test_a_wrong_postgresql_url_is_explained_without_its_password(
    run, logs, postgresql, password, name, status, words
):
    url = postgresql.url(name, password)
    write(logs / A, log(1, 5))
    for ended in (
        run("--once", "--drain-timeout=0.2", sink_of(url), logs),
        run("prune", "--db", url, "--run=x"),
    ):
        assert (ended.status, words in ended.stderr) == (status, True), ended.stderr
        assert not any(part in ended.stderr for part in ("sEc", "ReT", PASSWORD))


def test_a_postgresql_database_that_cannot_hold_every_tag_is_refused(postgresql):
    with pytest.raises(ConfigError, match=r"LATIN1.*createdb -E UTF8"):
        locate(postgresql.make_database("ENCODING LATIN1 TEMPLATE template0")).connect()
