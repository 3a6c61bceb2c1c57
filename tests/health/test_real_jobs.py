"""What real trainers wrote, judged afterwards and replayed live. The scripts are in tests/long/trainers."""

import os
import re
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event

from tbwatch.config.load import load_settings
from tbwatch.health.check import check
from tests.support.events import frame_quickly
from tests.support.jobs import DAY, HOST, MINUTE
from tests.support.outputs import DATA, SHARED, needs_shared

JOBS = DATA / "jobs"
MOMENT = attrgetter("moment")
TIME = re.compile(r"\d{10}\.\d+$")  # The name of the folder that `add_hparams` makes.


def keras(step, folder="mlp", state="silent"):
    """Its steps are epochs from 0, but one of the two tags of `validation` counts batches, four an epoch."""
    return {f"{folder}/train": (state, step), f"{folder}/validation": (state, 4 * (step + 1))}


def silent(**steps):
    return {run: ("silent", step) for run, step in steps.items()}


def below_mlp(**steps):
    return {f"mlp/{run}": verdict for run, verdict in silent(**steps).items()}


# Each run's state and step a day later, when only the files are left.
AFTERWARDS = {
    "keras-exception": keras(6),
    "keras-finished": keras(11),
    "keras-hangs": keras(6),
    "keras-hangs-at-start": below_mlp(train=None),
    "keras-killed": keras(6),
    "keras-mixed-precision": below_mlp(train=11, validation=11),  # One batch an epoch, and two skipped.
    "keras-nan": keras(19),
    "keras-resumed": keras(11),
    "keras-sweep": {
        "trial0": ("ended", None), **keras(5, "trial0", "ended"), **silent(trial1=None), **keras(5, "trial1"),
    },
    "lightning-exception": silent(version_0=24),
    "lightning-finished": silent(version_0=40),  # Its test is logged after step 39.
    "lightning-hangs": silent(version_0=24),
    "lightning-hangs-at-start": silent(version_0=0),  # It has `hp_metric`.
    "lightning-killed": silent(version_0=24),
    "lightning-mixed-precision": silent(version_0=59),
    "lightning-nan": silent(version_0=59),
    "lightning-resumed": silent(version_0=24, version_1=39),
    "lightning-sweep": {"version_0": ("ended", 19), "version_1": ("ended", 19), **silent(version_2=19)},
    "pytorch-add-hparams": silent(mlp=40),
    "pytorch-add-scalars": silent(mlp=None) | below_mlp(loss_train=40, loss_val=40),
    "pytorch-add-scalars-in-turns": (
        silent(mlp=None) | below_mlp(loss_total=40, accuracy_top1=19, accuracy_top5=19)
    ),
    "pytorch-every-18-minutes": silent(mlp=3),
    "pytorch-exception": silent(mlp=25),
    "pytorch-finished": silent(mlp=40),
    "pytorch-hangs": silent(mlp=25),
    "pytorch-hangs-at-start": silent(mlp=None),
    "pytorch-killed": silent(mlp=25),
    "pytorch-mixed-precision": silent(mlp=80),
    "pytorch-nan": silent(mlp=60),
    "pytorch-one-rank-dies": below_mlp(rank0=25, rank1=25),
    "pytorch-restart-loop": silent(mlp=25),
    "pytorch-resumed": silent(mlp=40),
    "pytorch-sweep": {"small": ("ended", 20), "medium": ("ended", 20), **silent(large=20)},
    "pytorch-two-ranks": silent(mlp=40),
    "pytorch-validation-folder": below_mlp(train=40, val=4),
    "tensorboardx-add-hparams": silent(mlp=40),
    "tensorboardx-add-scalars": silent(mlp=None) | below_mlp(**{"loss/train": 40, "loss/val": 40}),
    "tensorboardx-killed": silent(mlp=None),  # It had not flushed.
    "tensorboardx-nan": silent(mlp=60),
    "transformers-exception": {"gpt": ("stalled", 24)},
    "transformers-finished": {"gpt": ("finished", 40)},
    "transformers-hangs": {"gpt": ("stalled", 24)},
    "transformers-hangs-at-start": silent(gpt=None),
    "transformers-killed": {"gpt": ("stalled", 24)},
    "transformers-loss-scaling": {"gpt": ("finished", 40)},
    "transformers-mixed-precision": {"gpt": ("finished", 40)},
    "transformers-nan": {"gpt": ("finished", 60)},
    "transformers-resumed": {"gpt": ("finished", 40)},
    "transformers-sweep": {"trial0": ("finished", 20), "trial1": ("finished", 20)},
}  # fmt: skip

INCIDENTS = {
    "keras-nan": [("nonfinite", "mlp/train", 7), ("nonfinite", "mlp/validation", 32)],
    "lightning-nan": [("nonfinite", "version_0", 25)],
    "pytorch-nan": [("nonfinite", "mlp", 25)],
    "pytorch-restart-loop": [("restart_loop", "mlp", 25)],
    "tensorboardx-nan": [("nonfinite", "mlp", 25)],
    "transformers-nan": [("nonfinite", "gpt", 26)],
}


def ended(run, *steps):
    return [("ended", run, step) for step in steps]


# All that the owner hears from a watcher on the same machine.
TOLD = {
    "keras-exception": ended("mlp/train", 6),
    "keras-finished": ended("mlp/train", 11),
    "keras-killed": ended("mlp/train", 6),
    "keras-mixed-precision": ended("mlp/train", 11),
    "keras-nan": [("nonfinite", "mlp/train", 7), *ended("mlp/train", 19)],
    "keras-resumed": ended("mlp/train", 6, 11),
    "keras-sweep": ended("trial0/train", 5) + ended("trial1/train", 5),
    "lightning-exception": ended("version_0", 24),
    "lightning-finished": ended("version_0", 40),
    "lightning-killed": ended("version_0", 24),
    "lightning-mixed-precision": ended("version_0", 59),
    "lightning-nan": [("nonfinite", "version_0", 25), *ended("version_0", 59)],
    "lightning-resumed": ended("version_0", 24) + ended("version_1", 39),
    "lightning-sweep": ended("version_0", 19) + ended("version_1", 19) + ended("version_2", 19),
    "pytorch-add-hparams": ended("mlp", 40),
    "pytorch-add-scalars": ended("mlp/loss_train", 40),
    "pytorch-add-scalars-in-turns": ended("mlp/loss_total", 40),
    "pytorch-exception": ended("mlp", 25),
    "pytorch-finished": ended("mlp", 40),
    "pytorch-killed": ended("mlp", 25),
    "pytorch-mixed-precision": ended("mlp", 80),
    "pytorch-nan": [("nonfinite", "mlp", 25), *ended("mlp", 60)],
    "pytorch-one-rank-dies": ended("mlp/rank0", 25) + ended("mlp/rank1", 25),
    "pytorch-restart-loop": [("restart_loop", "mlp", 25), *ended("mlp", 25, 25, 25, 25)],
    "pytorch-resumed": ended("mlp", 25, 40),
    "pytorch-sweep": ended("small", 20) + ended("medium", 20) + ended("large", 20),
    "pytorch-two-ranks": ended("mlp", 40),
    "pytorch-validation-folder": ended("mlp/train", 40),
    "tensorboardx-add-hparams": ended("mlp", 40),
    "tensorboardx-add-scalars": ended("mlp/loss/train", 40),
    "tensorboardx-nan": [("nonfinite", "mlp", 25), *ended("mlp", 60)],
    "transformers-exception": [("failed", "gpt", 24)],
    "transformers-finished": [("finished", "gpt", 40)],
    "transformers-killed": [("failed", "gpt", 24)],
    "transformers-loss-scaling": [("finished", "gpt", 40)],
    "transformers-mixed-precision": [("finished", "gpt", 40)],
    "transformers-nan": [("nonfinite", "gpt", 26), ("finished", "gpt", 60)],
    "transformers-resumed": [("failed", "gpt", 24), ("finished", "gpt", 40)],
    "transformers-sweep": [("finished", "trial0", 20), ("finished", "trial1", 20)],
}

TOLD_OF_HANGS = {
    "keras-hangs": [("stalled", "mlp/train", 6)],
    "keras-hangs-at-start": [("silent", "mlp/train", None)],
    "lightning-hangs": [("stalled", "version_0", 24)],
    "lightning-hangs-at-start": [("silent", "version_0", 0)],
    "pytorch-hangs": [("stalled", "mlp", 25)],
    "pytorch-hangs-at-start": [("silent", "mlp", None)],
    "transformers-hangs": [("stalled", "gpt", 24)],
    "transformers-hangs-at-start": [("silent", "gpt", None)],
}


@pytest.fixture
def judge(monkeypatch):
    """The verdicts, that long after the newest file was begun."""

    def judge(logs, after=DAY):
        now = max(int(file.name.split(".")[3]) for file in logs.rglob("*tfevents*")) + after
        settings = load_settings({"logdir": [str(logs)]}, {})
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now)
            return check(settings.sources[0], settings, pytest.fail)

    return judge


def incidents(verdicts):
    return [(each.kind, verdict.run, each.step) for verdict in verdicts for each in verdict.incidents]


@pytest.mark.parametrize("job", sorted({*AFTERWARDS, *(path.name for path in JOBS.glob("*-*"))}))
def test_a_job_is_judged_by_its_files(judge, job):
    verdicts = judge(JOBS / job)
    found = {each.run: (each.state, each.step) for each in verdicts}
    assert (found, incidents(verdicts)) == (AFTERWARDS[job], INCIDENTS.get(job, []))


@pytest.mark.parametrize(("quiet", "state"), [(89, "running"), (91, "silent")])
def test_a_job_that_logs_every_18_minutes_may_be_quiet_for_90(judge, quiet, state):
    (verdict,) = judge(JOBS / "pytorch-every-18-minutes", after=(2 * 18 + quiet) * MINUTE)
    assert verdict.state == state


@pytest.mark.slow
@needs_shared
def test_only_two_of_the_shared_trainers_have_an_incident(judge):
    verdicts = judge(SHARED.parent / "trainers")
    found = [(kind, run.partition("/")[0]) for kind, run, _ in incidents(verdicts)]
    assert found == [("nonfinite", "hf-nan"), ("nonfinite", "pytorch-nan-then-resume")]
    for verdict in verdicts:  # Of these writers, only Transformers says whether it has finished.
        job = verdict.run.partition("/")[0]
        states = ["stalled"] if job == "hf-crashed" else ["finished"] if "hf" in job else ["ended", "silent"]
        assert verdict.state in states, verdict.run


class Write(NamedTuple):
    moment: float
    file: Path
    event: Event

    @property
    def writer(self):
        """The process's id, and what follows it in the name. tensorboardX gives none."""
        return self.file.name.split(".")[5:]


def starts_of(job):
    """Its writes in their order, cut where one process ends before the next begins."""
    by_process = defaultdict(list)
    for file in sorted((JOBS / job).rglob("*tfevents*")):
        for event in LegacyEventFileLoader(str(file)).Load():
            each = Write(event.wall_time, file.relative_to(JOBS), event)
            by_process[tuple(each.writer[:1])].append(each)
    starts = []
    for own in sorted(by_process.values(), key=lambda own: min(map(MOMENT, own))):
        if not starts or min(map(MOMENT, own)) > starts[-1][-1].moment:
            starts.append([])
        starts[-1] = sorted(starts[-1] + own, key=MOMENT)
    return starts


@pytest.fixture
def replay(logs, trainer, tmp_path_factory):
    """Writes a start again now, with no pauses. Gives the processes that stand for its writers."""

    def replay(start):
        drafts, writers = tmp_path_factory.mktemp("drafts"), {each.file: each.writer for each in start}
        with ExitStack() as stack:
            files = {
                file: stack.enter_context(open(drafts / str(n), "wb", 0)) for n, file in enumerate(writers)
            }
            pids = {writer[0] for writer in writers.values() if writer}
            # tensorboardX is known by the files that it holds. It closes that of `add_hparams` at once.
            held = [files[file].fileno() for file in files if not TIME.search(file.parent.name)]
            processes = {pid: trainer() for pid in pids} or {None: trainer(pass_fds=held)}
            for _, file, event in start:
                event.wall_time = time.time()
                if not files[file].tell():
                    writer = writers[file] and [processes[writers[file][0]].pid, *writers[file][1:]]
                    name = ".".join(map(str, ["events.out.tfevents", int(event.wall_time), HOST, *writer]))
                    (logs / file.parent).mkdir(parents=True, exist_ok=True)
                    os.rename(files[file].name, logs / file.with_name(name))
                files[file].write(frame_quickly(event.SerializeToString()))
        return processes.values()

    return replay


def assert_told(hook, expected):
    told = defaultdict(list)
    for notice in (each for message in hook.messages for each in message.get("notices", [message])):
        job, _, run = notice["run"].partition("/")
        told[job].append((notice["event"], run, notice["step"]))
    assert {job: sorted(own) for job, own in told.items()} == {
        job: sorted(own) for job, own in expected.items()
    }


@pytest.mark.slow
def test_each_end_and_each_failure_is_told_once(daemon, logs, hook, replay):
    def have_ended(jobs, times):
        ends = Counter(line["run"].partition("/")[0] for line in tbwatch.logs("run_state"))
        is_running = tbwatch.samples("tensorboard_run_state", state="running")
        return not is_running and all(ends[job] >= times for job in jobs)

    tbwatch, starts = daemon(logs, "--notify", hook.url), {job: starts_of(job) for job in TOLD}
    for turn in range(max(map(len, starts.values()))):
        jobs = [job for job in starts if turn < len(starts[job])]
        processes = [process for job in jobs for process in replay(starts[job][turn])]
        tbwatch.until_scanned()
        for process in processes:
            process.kill()
        tbwatch.until(partial(have_ended, jobs, turn + 1))
    tbwatch.stop()
    assert_told(hook, TOLD)


@pytest.mark.slow
def test_each_hang_is_told_once(daemon, logs, hook, replay):
    tbwatch = daemon(logs, "--notify", hook.url, "--stall-after=1s")
    for job in TOLD_OF_HANGS:
        replay(*starts_of(job))
    tbwatch.until(lambda: len(hook.told()) >= len(TOLD_OF_HANGS))
    tbwatch.stop()
    assert_told(hook, TOLD_OF_HANGS)
