"""The rules for states, jobs and restart loops, on logs whose times say how old they are."""

import os
import time

import pytest

from tbwatch.analysis.facts import origin_of
from tbwatch.config.load import load_settings
from tbwatch.health.check import check
from tests.support.events import append, scalar, write
from tests.support.jobs import DAY, HOST, HOUR, MINUTE, Log
from tests.support.process import wait_until


def verdicts(logs, **flags):
    settings = load_settings({"logdir": [str(logs)], **flags}, {})
    return {each.run: each for each in check(settings.sources[0], settings, pytest.fail)}


def states(logs, **flags):
    return {run: verdict.state for run, verdict in verdicts(logs, **flags).items()}


def state(logs, **flags):
    (only,) = states(logs, **flags).values()
    return only


@pytest.mark.parametrize(
    ("name", "origin"),
    [
        ("1700000000.node.77.0", (1700000000, "node", 77)),
        ("1700000000.ip-10-0-0-1.ec2.internal.77.12.v2", (1700000000, "ip-10-0-0-1.ec2.internal", 77)),
        ("1700000000.10.0.0.1.77.0", (1700000000, "10.0.0.1", 77)),
        ("1700000000.node.77.0_suffix", (1700000000, "node", 77)),
        ("1700000000.10.0.0.1", (1700000000, "10.0.0.1", None)),
        ("1700000000.node", (1700000000, "node", None)),
        ("12.node", (None, "node", None)),
        ("odd", (None, "", None)),
    ],
)
def test_a_name_gives_the_time_the_host_and_the_process(name, origin):
    assert origin_of(f"events.out.tfevents.{name}") == origin


@pytest.mark.parametrize(("ago", "expected"), [(29 * MINUTE, "running"), (31 * MINUTE, "silent")])
def test_a_run_may_be_quiet_for_half_an_hour(logs, ago, expected):
    Log(logs / "with points", pid=1, ago=HOUR).log(1, 2, 3, ago=ago)
    Log(logs / "header only", pid=2, ago=ago)
    assert states(logs) == {"with points": expected, "header only": expected}


@pytest.mark.parametrize(("ago", "expected"), [(89 * MINUTE, "running"), (91 * MINUTE, "stalled")])
def test_the_limit_is_five_times_the_longest_pause(logs, ago, expected):
    log = Log(logs, ago=DAY).mark(0, ago=ago + 20 * MINUTE).log(*range(1, 500), ago=ago + 19 * MINUTE)
    log.log(*range(500, 561), ago=ago, every=1)  # After 18 minutes.
    assert state(logs) == expected
    assert state(logs, stall_after="10m") == "stalled"


def test_the_time_before_a_resume_is_no_pause(logs):
    Log(logs, pid=1, ago=9 * DAY).log(1, 2, 3, ago=9 * DAY)
    Log(logs, pid=2, ago=HOUR).log(4, 5, 6, ago=40 * MINUTE)
    assert state(logs) == "silent"


@pytest.mark.parametrize(("steps", "expected"), [((), "silent"), ((1,), "silent"), ((1, 2, 3), "stalled")])
def test_an_open_run_stalls_only_once_it_has_got_going(logs, steps, expected):
    Log(logs, ago=HOUR).mark(0, ago=HOUR).log(*steps, ago=HOUR)
    assert state(logs) == expected


@pytest.mark.usefixtures("decoder")
def test_transformers_is_open_from_its_args_until_its_runtime(logs):
    for pid, run in enumerate(("crashed", "finished", "own loop"), 1):
        log = Log(logs / run, pid=pid, ago=HOUR)
        if run != "own loop":
            log.args(ago=HOUR)
        log.log(1, 2, 3, tag="train/loss", ago=HOUR)
        if run == "finished":
            log.log(3, tag="train/train_runtime", ago=HOUR)
    assert states(logs) == {"crashed": "stalled", "finished": "finished", "own loop": "silent"}


@pytest.mark.parametrize("steps", [(), (4, 5, 6)])
def test_an_earlier_end_says_nothing_of_a_resumed_job(logs, steps):
    Log(logs, pid=1, ago=HOUR).log(1, 2, 3, ago=HOUR).mark(1, ago=HOUR)
    assert state(logs) == "finished"
    Log(logs, pid=2).log(*steps)
    assert state(logs) == "running"


def test_a_later_evaluation_leaves_a_run_finished(logs):
    Log(logs, pid=1, ago=HOUR).log(1, 2, 3, ago=HOUR).mark(1, ago=HOUR)
    Log(logs, pid=2).log(0, tag="eval/loss").log(0, tag="train/epoch")
    assert (state(logs), verdicts(logs)["."].step) == ("finished", 3)


@pytest.mark.parametrize("ahead", [0, HOUR, 900 * DAY], ids=["copied", "an hour", "years"])
def test_a_new_or_future_file_time_keeps_no_run_alive(logs, ahead):
    log = Log(logs, ago=DAY).log(1, 2, 3, ago=DAY)
    os.utime(log.path, (time.time() + ahead,) * 2)
    assert state(logs) == "silent"
    assert verdicts(logs)["."].last_write == pytest.approx(time.time() - DAY, abs=100)


def test_a_file_time_that_is_minutes_ahead_keeps_no_run_alive(logs):
    os.utime(Log(logs, ago=9).log(1, 2, 3, ago=9).path, (time.time() + 200,) * 2)
    assert state(logs, stall_after="5s") == "silent"


def test_a_stale_file_time_stalls_no_run(logs):
    log = Log(logs, ago=DAY).mark(0).log(1, 2, 3)
    os.utime(log.path, (time.time() - DAY,) * 2)
    assert state(logs) == "running"


def test_wall_times_that_are_no_dates_leave_it_to_the_file_time(logs):
    append(Log(logs, ago=DAY).path, b"".join(scalar(step, wall_time=step * 1e4) for step in range(9)))
    assert state(logs) == "running"


def test_a_living_process_makes_a_quiet_run_stalled(logs, trainer):
    Log(logs / "hangs", trainer().pid, HOST).log(1, 2, 3)
    Log(logs / "at its start", trainer().pid, HOST)
    Log(logs / "notebook", trainer("-m", "ipykernel_launcher").pid, HOST).log(1, 2, 3)
    Log(logs / "elsewhere", trainer().pid, "other").log(1, 2, 3)
    Log(logs / "older than its process", trainer().pid, HOST, ago=MINUTE).log(1, 2, 3)
    Log(logs / "a kernel thread", 2, HOST).log(1, 2, 3)
    found = wait_until(lambda: "running" not in (now := states(logs, stall_after="1ms")).values() and now)
    assert found.pop("hangs") == "stalled"
    assert set(found.values()) == {"silent"}


def test_a_write_to_any_run_of_a_job_keeps_all_alive(logs):
    train = Log(logs / "keras/train", pid=1, ago=2 * HOUR).log(1, 2, 3, ago=HOUR + 1)
    Log(logs / "keras/validation", pid=1, ago=HOUR, number=1).log(0, 1, 2, ago=HOUR)
    train.log(*range(4, 3604), every=1)
    Log(logs / "keras/another process", pid=2, ago=HOUR).log(1, 2, 3, ago=HOUR)
    assert states(logs) == {
        "keras/train": "running", "keras/validation": "running", "keras/another process": "silent"
    }  # fmt: skip


def test_an_evaluation_that_has_just_begun_is_no_next_trial(logs):
    Log(logs / "train", ago=HOUR).log(10, 20, 30, ago=MINUTE)
    Log(logs / "validation", ago=50, number=1).log(1, 2, 3)
    assert set(states(logs).values()) == {"running"}


def test_with_no_process_id_only_child_folders_join(logs):
    Log(logs / "a", pid=None, ago=HOUR)
    Log(logs / "a/loss_train", pid=None, ago=HOUR).log(*range(3600), every=1)
    Log(logs / "b", pid=None, ago=HOUR).log(1, 2, 3, ago=HOUR)
    Log(logs, pid=None, ago=90 * DAY).log(1, 2, 3, ago=90 * DAY)
    assert states(logs) == {".": "silent", "a": "running", "a/loss_train": "running", "b": "silent"}


@pytest.mark.parametrize("names", [("version_0", "version_1"), ("adam", "sgd")])
def test_a_trial_has_ended_once_its_process_goes_on(logs, names):
    Log(logs / names[0] / "train", ago=90).mark(0, ago=90).log(1, 2, 3, ago=80)
    Log(logs / names[0] / "validation", ago=80, number=1).log(3, ago=79)
    Log(logs / names[1] / "train", ago=9, number=2).log(1, 2)
    assert list(states(logs).values()) == ["ended", "ended", "running"]


@pytest.mark.parametrize("names", [("trial0", "trial1"), ("adam", "sgd")])
def test_keras_may_write_a_trials_validation_first(logs, names):
    for number, name in enumerate(names):
        train, validation = (
            Log(logs / name / part, ago=90 - 50 * number, number=2 * number + n)
            for n, part in enumerate(("train", "validation"))
        )
        for step in range(3):
            validation.log(step, ago=80 - 50 * number - 2 * step)
            train.log(step, ago=79 - 50 * number - 2 * step)
    assert list(states(logs).values()) == ["ended", "ended", "running", "running"]


@pytest.mark.parametrize("steps", [(), (20, 21, 22)])
def test_a_closed_run_says_nothing_of_the_next_in_its_process(logs, steps):
    Log(logs / "pretrain", ago=90).log(*range(20), ago=80).mark(1, ago=80)
    Log(logs / "tune", ago=9, number=1).mark(0).log(*steps)
    assert states(logs) == {"pretrain": "finished", "tune": "running"}


def test_a_container_that_has_its_id_again_is_another_process(logs):
    for run in ("a/version_0", "resumed"):
        Log(logs / run, 13, run[0], ago=7 * DAY).log(1, 2, 3, ago=7 * DAY).mark(1, ago=7 * DAY)
    Log(logs / "a/version_1", 13, "a").log(4)
    Log(logs / "resumed", 13, "r")
    assert states(logs) == {"a/version_0": "finished", "a/version_1": "running", "resumed": "running"}


def test_the_folders_of_one_writer_are_no_trials(logs):
    Log(logs / "mlp", ago=90)
    Log(logs / "mlp/loss_total", ago=90, number=1).log(*range(20), ago=60)
    for number in (2, 3):
        Log(logs / f"mlp/accuracy_top{number}", ago=50, number=number).log(*range(10), ago=50 - number)
    assert set(states(logs).values()) == {"running"}


def test_a_file_that_is_no_event_file_makes_no_run(logs):
    write(logs / "events.out.tfevents.1.host.zip", b"PK\3\4" + bytes(range(200)))
    assert states(logs) == {}


def loops(logs, *starts):
    """Each start is the steps that it logged. They are ten minutes apart, and long over."""
    for number, steps in enumerate(starts):
        ago = DAY - number * 10 * MINUTE
        Log(logs, pid=100 + number, ago=ago).log(*steps, ago=ago - MINUTE)
    return [(each.kind, each.step) for each in verdicts(logs)["."].incidents]


@pytest.mark.parametrize(
    ("starts", "step"),
    [
        ([(10, 50), (40, 50), (40, 45), (40, 50)], 50),
        ([(10, 50), (), (), (), (), ()], 50),
        ([(), (), ()], 0),
        ([(10, 50), (40, 50), (40, 50)], None),
        ([(10, 50), (40, 50), (40, 50), (40, 51)], None),
        ([(10, 50), (50, 60), (60, 70), (70, 80), (80, 90)], None),
        ([(500, 900), (1, 10), (1, 50), (1, 80)], None),
    ],
)
def test_three_starts_that_get_no_further_are_a_loop(logs, starts, step):
    assert loops(logs, *starts) == ([] if step is None else [("restart_loop", step)])


@pytest.mark.parametrize(("steps", "looping"), [([10, 20, 30, 40], []), ([10, 10, 10, 10], ["loss_train"])])
def test_a_run_whose_points_are_all_in_runs_below_it_has_no_loop_of_its_own(logs, steps, looping):
    for number, step in enumerate(steps):
        ago = DAY - number * 10 * MINUTE
        Log(logs, pid=100 + number, ago=ago)
        Log(logs / "loss_train", pid=100 + number, ago=ago, number=1).log(step - 5, step, ago=ago - MINUTE)
    assert [run for run, verdict in verdicts(logs).items() if verdict.incidents] == looping


def test_ranks_and_reopened_writers_are_no_starts(logs):
    for rank in range(5):
        Log(logs / "ranks", pid=rank + 1, host=f"node{rank}", ago=DAY - 15 * rank)
        Log(logs / "reopened", number=rank, ago=DAY - HOUR * rank).log(1, 2, ago=DAY - HOUR * rank)
    assert [verdict.incidents for verdict in verdicts(logs).values()] == [(), ()]


def test_a_start_that_is_still_catching_up_is_no_loop(logs):
    for number, last in enumerate((50, 50, 50, 45)):
        Log(logs, pid=number + 1, ago=300 - 90 * number).log(40, last, ago=290 - 90 * number)
    assert verdicts(logs)["."].incidents == ()
