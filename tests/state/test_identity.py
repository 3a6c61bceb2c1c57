"""One run is one run: on two machines, through a link, after a move, and under a second watcher."""

import json
import shutil
import socket
import subprocess
from collections import Counter

import pytest

from tbwatch.status.text import status_lines
from tests.support.events import A, B, append, log, scalars, write
from tests.support.outputs import DATA, csv_rows, jsonl_rows, parquet_rows, sink_of, sql_rows, sqlite_rows
from tests.support.tiers import need

HOST = socket.gethostname()


def by_source(rows):
    return Counter(row["source"] for row in rows)


def sent(tbwatch):
    assert tbwatch.status == 0, tbwatch.stderr
    return tbwatch.logs("summary")[0]["delivered"]


@pytest.fixture
def on_host():
    """Gives a prefix under which the machine has that name."""
    unshare = ("unshare", "--map-root-user", "--uts")
    need(shutil.which("unshare") and not subprocess.run([*unshare, "true"]).returncode, "a UTS namespace")
    return lambda name: (*unshare, "sh", "-c", f'hostname {name} && exec "$@"', "sh")


@pytest.fixture(params=["stats", "postgresql"])
def shared_sink(request, serve, tmp_path):
    """Its argument, and a way to its rows."""
    if request.param == "stats":
        api = serve("--db", tmp_path / "server.db")
        return f"--sink=stats:{api.url}", lambda: sqlite_rows(tmp_path / "server.db")
    url = request.getfixturevalue("postgresql").make_database()
    return sink_of(url), lambda: sql_rows(url)


@pytest.mark.slow
def test_two_machines_with_one_path_are_two_sources_in_a_shared_sink(
    run, on_host, shared_sink, logs, tmp_path
):
    sink, rows = shared_sink
    for writer, (host, last) in enumerate([("gpu-1", 10), ("gpu-2", 2)]):
        write(logs / "version_0" / A, log(1, last, writer=writer))
        sent(run("--once", f"--state={host}", sink, f"--sink=jsonl:{host}.jsonl", logs, prefix=on_host(host)))
        assert by_source(jsonl_rows(tmp_path / f"{host}.jsonl")) == {str(logs): last}
    assert by_source(rows()) == {f"gpu-1:{logs}": 10, f"gpu-2:{logs}": 2}


@pytest.mark.slow
def test_the_name_outlasts_a_new_host_name_and_a_reset(run, on_host, shared_sink, logs):
    sink, rows = shared_sink
    write(logs / A, log(1, 2))
    run("--once", sink, logs, prefix=on_host("first"))
    append(logs / A, scalars(3, 4))
    assert list(sent(run("--once", sink, logs, prefix=on_host("second"))).values()) == [2]
    assert run("reset", "--sink", sink.partition("=")[2].partition(":")[0]).status == 0
    assert list(sent(run("--once", sink, logs, prefix=on_host("third"))).values()) == [4]
    assert by_source(rows()) == {f"first:{logs}": 4}


def test_a_path_on_a_network_file_system_is_one_source_for_all(run, shared_sink, shared):
    sink, rows = shared_sink
    write(shared / A, log(1, 2))
    sent(run("--once", sink, shared))
    assert by_source(rows()) == {str(shared): 2}


def test_parquet_is_shared_in_a_bucket_and_on_a_network_file_system(run, make_bucket, shared, logs, tmp_path):
    write(logs / A, log(1, 2))
    bucket = make_bucket("minio")
    sent(run("--once", *(f"--sink=parquet:{place}" for place in (bucket.logs, shared / "p", "p")), logs))
    assert by_source(parquet_rows(tmp_path / "p")) == {str(logs): 2}
    assert by_source(parquet_rows(shared / "p")) == {f"{HOST}:{logs}": 2}
    assert by_source(parquet_rows(bucket.logs)) == {f"{HOST}:{logs}": 2}


@pytest.mark.slow
def test_a_source_that_is_named_as_its_path_is_whole_under_that_name(run, shared_sink, logs):
    sink, rows = shared_sink
    write(logs / A, log(1, 2))
    run("--once", sink, logs)
    append(logs / A, scalars(3, 4))
    run("--once", sink, "--name", logs, logs)
    assert by_source(rows()) == {f"{HOST}:{logs}": 2, str(logs): 4}


@pytest.mark.slow
@pytest.mark.parametrize("state", [".tbwatch", "another"])
@pytest.mark.parametrize("order", [("logs", "link"), ("link", "logs")])
def test_a_directory_that_is_reached_by_a_link_is_the_same_source(run, logs, tmp_path, order, state):
    write(logs / A, log(1, 2))
    (tmp_path / "link").symlink_to(logs)
    run("--once", order[0])
    assert sent(run("--once", "--state", state, order[1])) == {"sqlite": 2 if state == "another" else 0}
    assert by_source(sqlite_rows(tmp_path / "tbwatch.db")) == {str(logs): 2}


@pytest.mark.slow
def test_a_link_that_moves_on_to_another_run_leads_to_another_source(run, logs, tmp_path):
    for writer, name in enumerate(["r1", "r2"]):
        write(logs / name / A, log(1, 3 - writer, writer=writer))
        (tmp_path / "latest").unlink(missing_ok=True)
        (tmp_path / "latest").symlink_to(logs / name)
        run("--once", "latest")
    assert by_source(sqlite_rows(tmp_path / "tbwatch.db")) == {f"{logs}/r1": 3, f"{logs}/r2": 2}


@pytest.mark.slow
def test_a_link_that_is_turned_to_a_copy_leads_to_the_same_source(run, logs, tmp_path):
    write(logs / A, log(1, 2))
    shutil.copytree(logs, tmp_path / "larger disk")
    for target in (logs, tmp_path / "larger disk"):
        (tmp_path / "runs").unlink(missing_ok=True)
        (tmp_path / "runs").symlink_to(target)
        run("--once", "runs")
    assert by_source(sqlite_rows(tmp_path / "tbwatch.db")) == {str(logs): 2}


def test_a_glob_that_also_names_a_link_reads_each_run_once(run, logs, tmp_path):
    write(logs / "r1" / A, log(1, 2))
    write(logs / "r2" / A, log(1, 3, writer=1))
    (logs / "latest").symlink_to("r2")
    sent(run("--once", *sorted(logs.iterdir())))
    assert by_source(sqlite_rows(tmp_path / "tbwatch.db")) == {f"{logs}/r1": 2, f"{logs}/r2": 3}


def test_status_tells_apart_the_runs_of_a_glob_on_a_narrow_terminal(run, logs):
    names = [f"Dec29_17-0{minute}-23_gpu-node-17" for minute in (1, 2)]
    for name in names:
        write(logs / name / A, log(1, 2))
    run("--once", *logs.iterdir())
    lines = status_lines(json.loads(run("status", "--json").stdout), 80, has_tags=False)
    assert sorted(line.split()[0] for line in lines if "loss" in line) == names


def project(top, *more):
    sinks = ["sqlite:{}/tbwatch.db", "jsonl:{}/out/rows.jsonl", "csv:{}/rows.csv", "parquet:{}/parquet"]
    return ("--once", f"--state={top}/.tbwatch", *(f"--sink={sink.format(top)}" for sink in sinks), *more)


def stored_in(top):
    stored = [
        sqlite_rows(top / "tbwatch.db"),
        jsonl_rows(top / "out/rows.jsonl"),
        csv_rows(top / "rows.csv"),
        parquet_rows(top / "parquet"),
    ]
    return list(map(by_source, stored))


@pytest.mark.slow
@pytest.mark.parametrize("naming", [(), ("--name=vision",)])
def test_a_project_that_moves_sends_nothing_again(run, tmp_path, naming):
    old, new = tmp_path / "old", tmp_path / "deeper" / "new"
    write(old / "runs/a" / A, log(1, 2))
    run(*project(old, *naming, old / "runs"))
    new.parent.mkdir()
    shutil.copytree(old, new)  # As between two disks: no inode stays.
    shutil.rmtree(old)
    append(new / "runs/a" / A, scalars(3, 3))
    assert set(sent(run(*project(new, *naming, new / "runs"))).values()) == {1}
    assert set(sent(run(*project(new, *naming, new / "runs"))).values()) == {0}
    assert stored_in(new) == [{"vision" if naming else f"{old}/runs": 3}] * 4
    assert not old.exists()


@pytest.mark.slow
def test_a_project_that_moves_keeps_its_name_in_a_shared_sink(run, shared_sink, tmp_path):
    sink, rows = shared_sink
    write(tmp_path / "old/runs" / A, log(1, 2))
    run("--once", "--state=old/.tbwatch", sink, "old/runs")
    (tmp_path / "old").rename(tmp_path / "new")
    append(tmp_path / "new/runs" / A, scalars(3, 3))
    assert list(sent(run("--once", "--state=new/.tbwatch", sink, "new/runs")).values()) == [1]
    assert by_source(rows()) == {f"{HOST}:{tmp_path}/old/runs": 3}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "host"),
    [
        ("v1-shared", ""),
        ("v1-local", f"{HOST}:"),
        *((f"v{n}-{kind}", "vm:") for n in (3, 4, 5, 6) for kind in ("shared", "local")),
    ],
)
def test_a_stored_state_goes_on_under_the_names_that_it_has_used(
    run, shared_sink, logs, tmp_path, sample, host
):
    """Each sample has sent steps 1 to 3 of /tmp/sample/logs to rows.jsonl, and some also to PostgreSQL."""
    sink, rows = shared_sink
    write(tmp_path / sample[3:] / "state.db", (DATA / "states" / f"{sample}.db").read_bytes())
    write(logs / "run" / A, log(1, 4))
    write(tmp_path / "rows.jsonl", b"{}\n")
    delivered = sent(run("--once", f"--state={sample[3:]}", "--sink=jsonl:rows.jsonl", sink, logs))
    assert list(delivered.values()) == [1, 4]
    assert by_source(rows()) == {f"{host}/tmp/sample/logs": 4}


def test_a_project_that_has_moved_can_be_reset(run, tmp_path):
    write(tmp_path / "old/runs" / A, log(1, 2))
    run("--once", "--state=old/state", "--sink=sqlite:old/out.db", "old/runs")
    (tmp_path / "old").rename(tmp_path / "new")
    run("reset", "--state=new/state", "--sink=sqlite")
    run("--once", "--state=new/state", "--sink=sqlite:new/out.db", "new/runs")
    assert by_source(sqlite_rows(tmp_path / "new/out.db")) == {f"{tmp_path}/old/runs": 2}


@pytest.mark.slow
def test_a_copied_project_doubles_none_of_its_files_and_is_another_source_in_a_shared_sink(
    run, shared_sink, tmp_path
):
    (sink, rows), old, new = shared_sink, tmp_path / "old", tmp_path / "new"
    write(old / "runs/a" / A, log(1, 2))
    run(*project(old, sink, old / "runs"))
    shutil.copytree(old, new)
    append(new / "runs/a" / A, scalars(3, 3))
    for _ in range(2):
        sent(run(*project(new, sink, new / "runs")))
    assert stored_in(new) == [{f"{old}/runs": 3}] * 4
    assert by_source(rows()) == {f"{HOST}:{old}/runs": 2, f"{HOST}:{new}/runs": 3}


def test_a_file_that_stays_gives_its_cursors_to_no_other(run, tmp_path):
    write(tmp_path / "p/runs" / A, log(1, 2))
    write(tmp_path / "q/rows.jsonl", b'{"of": "another project"}\n')
    run("--once", "--sink=jsonl:p/rows.jsonl", "p/runs")
    (tmp_path / "p/runs").rename(tmp_path / "q/runs")
    assert sent(run("--once", "--sink=jsonl:q/rows.jsonl", "q/runs")) == {"jsonl": 2}


def test_runs_that_are_moved_aside_for_a_rerun_keep_their_names(run, logs, tmp_path):
    for writer in range(3):
        for old, new in [("exp.1", "exp.2"), ("exp", "exp.1")]:
            if (logs / old).exists():
                (logs / old).rename(logs / new)
        write(logs / "exp" / A, log(1, writer + 1, writer=writer))
        assert sent(run("--once", *logs.iterdir())) == {"sqlite": writer + 1}
    expected = {f"{logs}/exp": 1, f"{logs}/exp (2)": 2, f"{logs}/exp (3)": 3}
    assert by_source(sqlite_rows(tmp_path / "tbwatch.db")) == expected


def test_a_source_that_was_stored_as_a_link_takes_no_later_run(run, logs, tmp_path):
    write(logs / "latest" / A, log(1, 2))
    run("--once", logs / "latest")
    shutil.rmtree(logs / "latest")
    write(logs / "r2" / A, log(1, 3, writer=1))
    (logs / "latest").symlink_to("r2")
    run("--once", *logs.iterdir())
    assert by_source(sqlite_rows(tmp_path / "tbwatch.db")) == {f"{logs}/latest": 2, f"{logs}/r2": 3}


@pytest.mark.slow
@pytest.mark.no_fork
def test_a_daemon_whose_link_moves_on_finishes_one_run_and_takes_the_next_as_another_source(
    daemon, logs, tmp_path
):
    write(logs / "r1" / A, log(1, 1))
    write(logs / "r2" / A, log(1, 3, writer=1))
    (logs / "latest").symlink_to("r1")
    tbwatch = daemon("--sink=jsonl:rows.jsonl", logs / "latest")
    tbwatch.until_logged("caught_up")
    append(logs / "r1" / A, scalars(2, 2))
    (logs / "next").symlink_to("r2")
    (logs / "next").rename(logs / "latest")
    tbwatch.until(lambda: len(tbwatch.logs("caught_up")) == 2)
    assert (tbwatch.stop().status, tbwatch.problems()) == (0, [])
    assert by_source(jsonl_rows(tmp_path / "rows.jsonl")) == {f"{logs}/r1": 2, f"{logs}/r2": 3}


@pytest.mark.slow
def test_a_copy_is_another_source_and_so_are_other_logs_under_the_same_file_names(run, logs, tmp_path):
    write(logs / A, log(1, 2))
    run("--once", logs)
    shutil.copytree(logs, tmp_path / "copy")
    run("--once", "./copy")
    shutil.rmtree(logs)
    write(tmp_path / "other" / A, log(1, 3, writer=1))
    run("--once", "other")
    expected = {str(logs): 2, f"{tmp_path}/copy": 2, f"{tmp_path}/other": 3}
    assert by_source(sqlite_rows(tmp_path / "tbwatch.db")) == expected


@pytest.mark.slow
def test_a_new_directory_where_one_has_moved_away_gets_another_name(run, logs, tmp_path):
    write(logs / A, log(1, 2))
    run("--once", logs)
    logs.rename(tmp_path / "archive")
    assert run("--once", "archive").logs("source_moved")
    write(logs / B, log(1, 3, writer=1))
    assert sent(run("--once", logs, "archive")) == {"sqlite": 3}
    assert by_source(sqlite_rows(tmp_path / "tbwatch.db")) == {str(logs): 2, f"{logs} (2)": 3}


@pytest.mark.slow
def test_a_file_that_is_named_through_a_link_is_the_same_sink_and_a_new_file_is_not(run, logs, tmp_path):
    write(logs / A, log(1, 2))
    run("--once", "--sink=jsonl:out/rows.jsonl", logs)
    (tmp_path / "link").symlink_to("out")
    assert sent(run("--once", "--sink=jsonl:link/rows.jsonl", logs)) == {"jsonl": 0}
    shutil.rmtree(tmp_path / "out")
    write(tmp_path / "new/rows.jsonl", b'{"of": "another program"}\n')
    assert sent(run("--once", "--sink=jsonl:new/rows.jsonl", logs)) == {"jsonl": 2}


@pytest.mark.slow
def test_a_second_watcher_gives_its_labels_only_to_new_points_until_it_is_reset(run, shared_sink, logs):
    sink, rows = shared_sink

    def watch(team):
        run("--once", f"--state={team}", f"--label=team={team}", "--name=volume", sink, logs)
        return {(row["run"], row["step"]): row["labels"]["team"] for row in rows()}

    write(logs / "old" / A, log(1, 1))
    write(logs / "resumed" / A, log(1, 1))
    watch("a")
    append(logs / "resumed" / A, scalars(2, 2))
    assert watch("b") == {("old", 1): "a", ("resumed", 1): "a", ("resumed", 2): "b"}
    run("reset", "--state=b", "--sink", sink.partition("=")[2].partition(":")[0])
    assert set(watch("b").values()) == {"b"}
    write(logs / "later" / A, log(1, 1))
    watch("a")
    assert watch("b")["later", 1] == "a"
