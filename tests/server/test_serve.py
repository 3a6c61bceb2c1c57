"""`tbwatch serve`: its start, its end, its settings and its messages."""

import signal
import socket

import pytest

from tbwatch.config.serving import SERVE_OPTIONS
from tests.support.api import batch
from tests.support.events import write
from tests.support.outputs import DOCS


@pytest.mark.slow
def test_a_server_says_when_it_had_to_make_its_database(serve, tmp_path):
    path = str(tmp_path / "tbwatch.db")
    first = serve()
    assert (first.get("store"), path in first.tbwatch.logs("ready")[0]["message"]) == (
        {"created": path},
        True,
    )
    first.tbwatch.stop()
    second = serve()
    assert second.get("store") == {"created": None}
    assert "new" not in second.tbwatch.logs("ready")[0]["message"].replace(path, "")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly(serve, tmp_path, number):
    api = serve()
    api.ingest(batch([1]))
    assert (api.tbwatch.stop(number).status, api.tbwatch.problems()) == (0, [])
    assert not (tmp_path / "tbwatch.db-wal").exists()


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("runs/", "takes options only"),
        ("--listen=off", "not HOST:PORT"),
        ("--db=text", "no SQLite database"),
        ("--db=.", "is a directory"),
        ("--db=sqlite:x.db", "path alone"),
        ("--db=mysql://u:hunter2@h/db", "postgresql://"),
        ("--db=postgresql:/u:hunter2@h/db", "postgresql://"),
        ("--listen=postgresql://h/db?password=hunter2", "not HOST:PORT"),
        ("--logdir=runs", "watch logs in another process"),
        ("--read-token-file=absent", "Cannot read the token file"),
        ("--read-token-file=/dev/null", "is empty"),
        ("--write-token-file=text", "does not hold a token"),
        ("--allow-host=https://stats.example.com", "Leave out scheme and port"),
        ("--tls-cert=text", "not a PEM certificate"),
        ("--tls-key=text", "needs --tls-cert"),
        ("--config=/dev/null", "no table [serve]"),
    ],
)
@pytest.mark.slow
def test_a_wrong_setting_gets_one_message_and_makes_no_database(run, tmp_path, argument, words):
    write(tmp_path / "text", b"hunter2 and more\n" * 100)
    ended = run("serve", "--listen=127.0.0.1:0", argument)
    assert (ended.status, ended.stderr.count("\n"), words in ended.stderr) == (2, 1, True), ended.stderr
    assert ("hunter2" in ended.stderr, (tmp_path / "tbwatch.db").exists()) == (False, False)


def test_a_port_in_use(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ended = run("serve", f"--listen=127.0.0.1:{taken.getsockname()[1]}")
    assert (ended.status, "the port is in use" in ended.stderr) == (2, True)


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("fastapi", ["serve"], "'server'"),
        ("psycopg", ["--sink=postgresql://127.0.0.1/db", "logs"], "'postgresql'"),
    ],
)
def test_a_missing_extra_is_named(run, tmp_path, module, arguments, extra):
    write(tmp_path / f"{module}.py", b"raise ModuleNotFoundError('not installed')")
    ended = run(*arguments)
    assert (ended.status, extra in ended.stderr) == (2, True)


def test_every_option_is_in_the_docs():
    page = (DOCS / "guides/server.md").read_text()
    assert [option.flag for option in SERVE_OPTIONS.values() if f"`{option.flag}" not in page] == []
