"""A watcher judges its runs whatever the sinks, and tells each thing once."""

import json
import math
import os
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support.events import write
from tests.support.hook import SECRET
from tests.support.jobs import DAY, HOST, HOUR, Log
from tests.support.process import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def watch(daemon, logs, hook):
    return lambda *more, **keywords: daemon(
        logs, "--notify", hook.url, "--sink=csv:rows.csv", *more, **keywords
    )


def until_state(tbwatch, run, state):
    tbwatch.until(lambda: tbwatch.samples("tensorboard_run_state", run=run, state=state))


def test_an_end_is_told_once_for_a_job(watch, logs, hook, trainer):
    tbwatch, processes = watch("--label=team=vision", "--include-tag=nothing"), [trainer() for _ in range(3)]
    Log(logs / "keras/train", processes[0].pid, HOST).log(1, 2, 3)
    Log(logs / "keras/validation", processes[0].pid, HOST, number=1).log(3)
    Log(logs / "crash", processes[1].pid, HOST).args().log(1, 2, 3, tag="train/loss")
    good = Log(logs / "good", processes[2].pid, HOST).mark(0).log(1, 2, 3)
    tbwatch.until(lambda: len(tbwatch.samples("tensorboard_run_state", state="running", team="vision")) == 4)
    good.mark(1)
    for process in processes:
        process.kill()
    until_state(tbwatch, "keras/validation", "ended")
    until_state(tbwatch, "crash", "failed")
    news = tbwatch.samples("tensorboard_run_news_timestamp_seconds")
    expected = [("ended", "keras/train"), ("failed", "crash"), ("finished", "good")]
    assert sorted((each.labels["event"], each.labels["run"]) for each in news) == expected
    watch_again = tbwatch.stop() and watch()
    until_state(watch_again, "crash", "failed")
    assert watch_again.stop().logs("run_state") == []
    assert sorted(set(hook.told())) == expected
    assert sorted((line["state"], line["run"]) for line in tbwatch.logs("run_state")) == expected
    failure = next(message for message in hook.messages if message["event"] == "failed")
    assert (failure["step"], failure["labels"], failure["source"]) == (3, {"team": "vision"}, str(logs))
    assert HOST in failure["text"]


def test_a_job_lives_while_any_rank_does(watch, logs, hook, trainer):
    tbwatch, ranks, witness = watch(), [trainer(), trainer()], trainer()
    files = [Log(logs / "run", rank.pid, HOST) for rank in ranks]
    for step in (1, 2, 3):
        for file in files:
            file.log(step)
    Log(logs / "witness", witness.pid, HOST).log(1)
    until_state(tbwatch, "witness", "running")
    ranks[1].kill()
    witness.kill()
    until_state(tbwatch, "witness", "ended")
    assert tbwatch.samples("tensorboard_run_state", run="run", state="running")
    ranks[0].kill()
    until_state(tbwatch, "run", "ended")


def test_a_run_that_seemed_over_and_goes_on_has_its_end_told(watch, logs, hook, trainer):
    watch()
    process = trainer()
    first = Log(logs / "client0", process.pid, HOST).log(*range(9), every=0)
    Log(logs / "client1", process.pid, HOST, number=1).log(0, 1, every=0)
    hook.until(1)
    first.log(9)
    process.kill()
    assert [message["step"] for message in hook.until(2)] == [8, 9]


def test_a_writer_with_no_id_in_its_name_is_known_by_its_open_file(watch, logs, hook, trainer, tmp_path):
    tbwatch, held = watch(), tmp_path / "held"
    with open(held, "ab") as writing, open(held, "rb") as reading:
        trainer(pass_fds=[reading.fileno()])  # As TensorBoard does.
        writer = trainer(pass_fds=[writing.fileno()])
    log = Log(tmp_path / "run", None, HOST)
    held.write_bytes(log.mark(0).log(1, 2, 3).path.read_bytes())
    held.replace(log.path)
    Log(tmp_path / "run/hparams", None, HOST).log(0)
    (tmp_path / "run").rename(logs / "run")
    until_state(tbwatch, "run/hparams", "running")
    writer.kill()
    until_state(tbwatch, "run/hparams", "failed")
    tbwatch.stop()
    assert hook.told() == [("failed", "run")]


def test_each_hang_is_told(watch, logs, hook, trainer):
    watch("--stall-after=500ms")
    log = Log(logs / "run", trainer().pid, HOST).log(1, 2, 3)
    hook.until(1)
    log.log(4)
    first, second = hook.until(2)
    assert hook.told() == [("stalled", "run")] * 2
    assert first["id"] != second["id"]


def test_a_hang_before_the_first_scalar_is_a_plain_notice(watch, logs, hook, trainer):
    watch("--stall-after=500ms")
    Log(logs / "run", trainer().pid, HOST)
    hook.until(1)
    assert hook.told() == [("silent", "run")]


def test_a_nan_is_told_once_for_a_job_and_not_after_a_restart(watch, logs, hook):
    tbwatch = watch()
    train, validation = Log(logs / "train").log(1, 2, 3), Log(logs / "validation", number=1).log(3)
    train.log(4, value=math.nan)
    hook.until(1)
    tbwatch.stop(signal.SIGKILL)
    train.log(5, value=math.nan)
    validation.log(5, value=math.nan)
    tbwatch = watch()
    tbwatch.until(lambda: sum(s.value for s in tbwatch.samples("tensorboard_run_incidents_total")) == 2)
    tbwatch.stop()
    assert set(hook.told()) == {("nonfinite", "train")}
    assert len({message["id"] for message in hook.messages}) == 1


def test_old_logs_and_copies_are_judged_and_tell_no_one(watch, logs, hook, tmp_path):
    def plant(run, pid):
        Log(run, pid, ago=DAY).mark(0, ago=DAY).log(1, 2, 3, ago=DAY).log(4, value=math.nan, ago=DAY)

    plant(logs / "old", 1)
    plant(tmp_path / "elsewhere", 2)
    tbwatch = watch()
    shutil.copytree(tmp_path / "elsewhere", logs / "copy", copy_function=shutil.copy)
    for run in ("old", "copy"):
        until_state(tbwatch, run, "stalled")
        assert tbwatch.metric("tensorboard_run_incidents_total", run=run, kind="nonfinite") == 1
    assert not tbwatch.samples("tensorboard_run_news_timestamp_seconds")
    assert (tbwatch.stop().problems(), hook.requests) == ([], [])


def test_a_copy_that_comes_in_pieces_tells_no_one(watch, logs, hook):
    tbwatch, log = watch(), Log(logs / "run", ago=DAY).mark(0, ago=DAY)
    for piece, seconds in enumerate((100, 200, 300, 300.1), 1):
        log.log(piece, value=math.nan if piece == 4 else None, ago=DAY - seconds)
        os.utime(log.path)
        tbwatch.until(lambda piece=piece: tbwatch.metric("tbwatch_points_delivered_total") > piece)
    tbwatch.until(lambda: tbwatch.samples("tensorboard_run_incidents_total", kind="nonfinite"))
    assert (tbwatch.stop().problems(), hook.requests) == ([], [])


def test_a_run_that_is_deleted_and_begun_again_starts_afresh(watch, logs, hook):
    tbwatch = watch()
    for pid in (1, 2, 3, 4):
        shutil.rmtree(logs / "run", ignore_errors=True)
        tbwatch.until(lambda: tbwatch.metric("tbwatch_files") == 0)
        Log(logs / "run", pid).log(1, 2, 3, every=0).log(4, value=math.nan if pid < 3 else None)
        tbwatch.until(lambda pid=pid: tbwatch.metric("tbwatch_points_delivered_total") == 4 * pid)
        hook.until(min(pid, 2))
    tbwatch.until(lambda: tbwatch.metric("tensorboard_run_incidents_total") == 0)
    tbwatch.stop()
    assert hook.told() == [("nonfinite", "run")] * 2
    assert hook.messages[0]["id"] != hook.messages[1]["id"]


def test_a_job_in_two_sources_does_not_stall_while_it_writes(daemon, logs, hook, trainer):
    process = trainer()
    train = Log(logs / "train", process.pid, HOST)
    Log(logs / "validation", process.pid, HOST, number=1).log(1, 2, 3)
    daemon(logs / "train", logs / "validation", logs / "witness", "--stall-after=3s", "--notify", hook.url)
    Log(logs / "witness", 1).log(1)
    steps = iter(range(10**6))
    wait_until(lambda: train.log(next(steps)) and hook.messages)
    assert [message["source"] for message in hook.messages] == [str(logs / "witness")]


def test_the_death_of_a_run_that_was_quiet_from_the_start_is_told(watch, logs, hook, trainer):
    process = trainer()
    Log(logs / "run", process.pid, HOST).mark(0).log(1, 2, 3)
    until_state(watch("--stall-after=1ms"), "run", "stalled")
    process.kill()
    assert hook.until(1)[0]["event"] == "failed"


def test_the_process_of_a_forgotten_run_may_end(watch, logs, trainer):
    tbwatch, process = watch("--forget-after=0"), trainer()
    Log(logs / "run", process.pid, HOST).log(1)
    until_state(tbwatch, "run", "running")
    tbwatch.stop()
    shutil.rmtree(logs / "run")
    tbwatch, witness = watch("--forget-after=0"), trainer()
    Log(logs / "witness", witness.pid, HOST).log(1)
    until_state(tbwatch, "witness", "running")
    process.kill()
    witness.kill()
    until_state(tbwatch, "witness", "ended")


def test_a_sidecar_that_came_late_and_is_stopped_at_once_tells_of_the_crash(watch, logs, hook):
    Log(logs / "run", 2, HOST, ago=HOUR).mark(0, ago=HOUR).log(1, 2, 3, ago=400)
    watch("--final-drain", "--interval=1s").stop()
    assert hook.told() == [("failed", "run")]


def test_a_trainer_whose_clock_is_wrong_is_still_watched(watch, logs, hook):
    tbwatch, log = watch(), Log(logs / "run", ago=DAY).log(0, ago=DAY)
    steps = iter(range(1, 10**6))
    tbwatch.until(
        lambda: log.log(next(steps), ago=DAY) and tbwatch.samples("tensorboard_run_state", state="running")
    )
    log.log(next(steps), value=math.nan, ago=DAY)
    assert hook.until(1)[0]["event"] == "nonfinite"


def test_what_happened_while_it_was_away_is_told(watch, logs, hook, trainer):
    tbwatch, process = watch(), trainer()
    Log(logs / "dies", process.pid, HOST).mark(0).log(1, 2, 3)
    until_state(tbwatch, "dies", "running")
    tbwatch.stop()
    process.kill()
    process.wait()
    Log(logs / "came and went").log(1, 2, 3).mark(1)
    watch()
    hook.until(2)
    assert sorted(hook.told()) == [("failed", "dies"), ("finished", "came and went")]


def test_a_message_outlasts_an_outage_and_a_kill(watch, logs, hook, tmp_path):
    hook.fail()
    tbwatch = watch()
    Log(logs / "run").log(1, 2, 3).mark(1)
    tbwatch.until(lambda: hook.requests and tbwatch.metric("tbwatch_notify_up") == 0)
    assert tbwatch.metric("tbwatch_points_delivered_total") == 4
    tbwatch.stop(signal.SIGKILL)
    hook.heal()
    watch()
    assert hook.until(1)[0]["id"] == json.loads(hook.requests[0].body)["id"]
    kept = b"".join(file.read_bytes() for file in (tmp_path / ".tbwatch").iterdir())
    assert SECRET.encode() not in kept + tbwatch.stderr.encode()


def test_a_restart_reads_nothing_again(watch, logs):
    Log(logs / "run", ago=HOUR).log(1, 2, 3, ago=HOUR).log(4, value=math.inf, ago=HOUR)
    until_state(tbwatch := watch(), "run", "silent")
    tbwatch = tbwatch.stop() and watch()
    tbwatch.until_scanned()
    assert tbwatch.metric("tensorboard_run_incidents_total", kind="nonfinite") == 1
    assert tbwatch.metric("tbwatch_store_requests_total", op="read") == 0


def test_no_run_stalls_while_its_logs_cannot_be_seen(watch, logs, hook, tmp_path):
    tbwatch = watch("--stall-after=1s", tmp_path / "witness")
    Log(logs / "run").mark(0).log(1, 2, 3)
    until_state(tbwatch, "run", "running")
    logs.rename(tmp_path / "away")
    Log(tmp_path / "witness" / "later").log(1)
    hook.until(1)
    assert hook.told() == [("silent", "later")]
    (tmp_path / "away").rename(logs)
    assert hook.until(2)[1]["event"] == "stalled"


def test_a_sidecar_tells_how_its_own_pod_ended(watch, logs, hook):
    tbwatch = watch("--final-drain", variables={"KUBERNETES_SERVICE_HOST": "127.0.0.1"})
    Log(logs / "crashed", 2, HOST).mark(0).log(1, 2, 3)
    Log(logs / "another team's", 2, "other-pod").mark(0).log(1, 2, 3).log(4, value=math.nan)
    until_state(tbwatch, "another team's", "running")
    assert tbwatch.stop().status == 0
    assert hook.told() == [("failed", "crashed")]
    assert "Its pod has stopped" in hook.messages[0]["text"]


def test_a_sidecar_knows_that_its_pod_lives_and_goes_on(watch, logs, hook):
    watch("--exit-when=done", "--stall-after=1s")
    Log(logs / "first", 2, HOST).log(1, 2, 3, ago=0.1)
    Log(logs / "second", 3, HOST).log(1, 2, 3)
    hook.until(2)
    assert sorted(hook.told()) == [("ended", "first"), ("stalled", "second")]


def test_a_daemon_that_stops_ends_no_run(watch, logs, hook):
    tbwatch = watch()
    Log(logs / "run", 2, HOST).mark(0).log(1, 2, 3)
    until_state(tbwatch, "run", "running")
    tbwatch.stop()
    assert hook.requests == []


def test_passes_from_a_timer_tell_what_happened_between_them(run, logs, hook):
    arguments = "--once", logs, "--notify", hook.url, "--notify-on=finished,overfit"
    log = Log(logs / "run").log(1, 2, 3)
    assert (run(*arguments).status, hook.told()) == (0, [])
    log.log(4, value=math.nan).mark(1)
    assert [run(*arguments).status for _ in range(2)] == [0, 0]
    assert hook.told() == [("finished", "run")]


def test_the_store_and_status_have_the_same_verdict(run, logs, tmp_path):
    def stored():
        with closing(sqlite3.connect(tmp_path / "tbwatch.db")) as db:
            return db.execute(
                "SELECT run, state, kind FROM runs LEFT JOIN incidents USING (source, run)"
            ).fetchall()

    Log(logs / "run", ago=DAY).log(1, 2, tag="energy", ago=DAY).log(3, tag="energy", value=math.nan, ago=DAY)
    run("--once", logs)
    assert stored() == [("run", "silent", None)]
    run("--once", logs, "--loss-tag=energy")
    assert stored() == [("run", "silent", "nonfinite")]
    (shown,) = json.loads(run("status", "--json").stdout)["runs"]
    assert (shown["state"], [each["kind"] for each in shown["incidents"]]) == ("silent", ["nonfinite"])
    for file in tmp_path.glob("tbwatch.db*"):
        file.unlink()
    run("--once", logs, "--loss-tag=energy")
    assert stored() == [("run", "silent", "nonfinite")]


def test_a_damaged_memory_is_made_anew(run, logs, tmp_path):
    Log(logs / "run").log(1, 2, 3).mark(1)
    run("--once", logs)
    write(tmp_path / ".tbwatch" / "health.db", b"not a database" * 100)
    assert run("--once", logs).problems() == ["health_rebuilt"]
    assert json.loads(run("status", "--json").stdout)["runs"][0]["state"] == "finished"


@pytest.mark.parametrize(
    "urls", [[f"127.0.0.1/{SECRET}"], ["http://127.0.0.1/", f"http://127.0.0.1/{SECRET}"]]
)
def test_a_wrong_url_is_refused_at_the_start(run, logs, tmp_path, urls):
    tbwatch = run(logs, "--notify", *urls)
    assert (tbwatch.status, SECRET in tbwatch.stderr, (tmp_path / ".tbwatch").exists()) == (2, False, False)
