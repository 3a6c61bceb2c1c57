"""What tbwatch says of its own work: what it found, that it has caught up, and how it ended."""

import signal
import socket
from contextlib import closing

import pytest

from tests.support.events import A, B, flipped, log, scalar, write
from tests.support.outputs import jsonl_rows, sqlite_rows

SERVERS = [
    "stats:http://{}",
    "mlflow:http://{}",
    "remote-write:http://{}/api/v1/write",
    "otlp:http://{}",
    "mlops:http://{}/stats/1",
    "postgresql://user@{}/db",
    "parquet:s3://bucket/scalars",
]


@pytest.fixture
def mute():
    """The address of a server that accepts, and never answers."""
    with closing(socket.create_server(("127.0.0.1", 0))) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.slow
def test_a_pass_gives_up_on_each_server_that_never_answers_and_fills_the_other_sinks(
    run, logs, mute, tmp_path
):
    write(logs / A, log(1, 2))
    sinks = [f"--sink={sink.format(mute)}" for sink in (*SERVERS, "jsonl:rows.jsonl")]
    variables = {"AWS_ENDPOINT_URL": f"http://{mute}"}
    tbwatch = run("--once", "--drain-timeout=2", *sinks, logs, variables=variables)
    silent = {line["sink"] for line in tbwatch.logs("sink_failing") if "has not answered" in line["message"]}
    assert silent == {sink.partition(":")[0] for sink in SERVERS}
    assert {line["sink"] for line in tbwatch.logs("undelivered")} == silent
    assert (tbwatch.status, len(jsonl_rows(tmp_path / "rows.jsonl"))) == (1, 2)


@pytest.mark.slow
def test_a_daemon_counts_a_silent_server_as_down_until_it_answers(daemon, run, serve, logs, tmp_path):
    server = serve("--db", "server.db")
    tbwatch = daemon(f"--sink=stats:{server.url}", logs)
    server.tbwatch.process.send_signal(signal.SIGSTOP)
    write(logs / A, log(1, 2))
    assert "has not answered for 20s" in tbwatch.until_logged("sink_failing")["message"]
    assert tbwatch.metric("tbwatch_sink_up") == 0
    tbwatch.until(lambda: "hung" in run("status").stdout)
    server.tbwatch.process.send_signal(signal.SIGCONT)
    tbwatch.until_logged("sink_recovered")
    assert (tbwatch.metric("tbwatch_sink_up"), len(sqlite_rows(tmp_path / "server.db"))) == (1, 2)


def test_a_pass_in_which_a_sink_refuses_points_exits_3_and_the_next_0(run, logs):
    write(logs / A, log(1, 2))
    write(logs / "other" / A, scalar(1, tag="bad"))
    first, second = (run("--once", "--sink=faulty:rows.jsonl", logs) for _ in range(2))
    assert (first.status, second.status) == (3, 0)
    assert first.logs("summary")[0]["message"].endswith("rows.jsonl. Refused: 1 point, by faulty (bad_tag).")


def test_a_daemon_says_what_it_found_and_when_each_sink_has_caught_up(daemon, logs):
    files = {f"a/{A}": log(1, 2), f"a/{B}": log(3, 3), f"b/{A}": log(1, 2)}
    for path, content in files.items():
        write(logs / path, content)
    for points in (5, 0):
        tbwatch = daemon("--sink=jsonl:rows.jsonl", logs)
        assert tbwatch.until_logged("caught_up")["points"] == points
        size = sum(map(len, files.values()))
        assert [line["message"] for line in tbwatch.stop().logs("found")] == [
            f"Found 2 runs in {logs}: 3 event files, {size} bytes."
        ]
        assert len(tbwatch.logs("caught_up")) == 1
        assert tbwatch.logs()[-1]["message"] == "All that was found is delivered."


def test_the_last_line_of_a_daemon_names_what_is_missing_and_why(daemon, logs, tmp_path, unprivileged):
    write(logs / A, log(1, 2))
    (logs / "private").mkdir(mode=0)
    (tmp_path / "down").touch()
    sinks = ("--sink=faulty:rows.jsonl", "--sink=csv:rows.csv")
    tbwatch = daemon(*sinks, "--drain-timeout=1", logs, prefix=unprivileged)
    tbwatch.until_logged("sink_failing")
    last = tbwatch.stop().logs()[-1]
    assert (last["event"], last["status"], tbwatch.logs("caught_up")) == ("stopped", 1, [])
    for part in (
        f"faulty lacks {len(log(1, 2))} bytes",
        "503 Service",
        f"Cannot list {logs}/private: Permission",
    ):
        assert part in last["message"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (log(1, 2), ""),
        (scalar(1, tag="bad"), "Refused: 1 point, by faulty (bad_tag)."),
        (flipped(log(1, 2)), "Some bytes were damaged."),
        (None, "does not exist"),
    ],
    ids=["nothing", "refused", "damaged", "no directory"],
)
def test_the_termination_log_tells_also_what_does_not_fail_a_daemon(daemon, logs, tmp_path, content, said):
    (tmp_path / "last words").touch()
    if content:
        write(logs / "job" / A, content)
    options = ("--sink=faulty:rows.jsonl", "--final-drain", "--settle=0", "--termination-log=last words")
    assert daemon(*options, logs / "job").stop().status == 0
    written = (tmp_path / "last words").read_text()
    assert (said in written, bool(written)) == (True, bool(said))


def test_a_daemon_that_is_killed_in_its_drain_leaves_word_of_it(daemon, logs, tmp_path):
    for name in ("last words", "down"):
        (tmp_path / name).touch()
    write(logs / A, log(1, 2))
    tbwatch = daemon("--sink=faulty:rows.jsonl", "--drain-timeout=1h", "--termination-log=last words", logs)
    tbwatch.until_logged("sink_failing")
    tbwatch.process.terminate()
    written = tbwatch.until((tmp_path / "last words").read_text)
    assert written.startswith("Killed before")
    assert "503 Service Unavailable" in written
