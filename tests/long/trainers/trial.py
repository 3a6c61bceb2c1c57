"""Runs real trainers under tbwatch, and prints what was told and how soon. It needs Linux.

python -m tests.long.trainers.trial PYTHON watch|sidecar|exec CASE... [--keep]

PYTHON has the framework. A CASE is a key of CASES, or a pattern such as 'keras-*'.
"""

import argparse
import math
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fnmatch import fnmatch
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.util.tensor_util import make_ndarray

from tests.support.hook import Hook
from tests.support.process import Tbwatch

HERE = Path(__file__).parent
KEPT = HERE.parents[1] / "data" / "jobs"
STALL_AFTER, AFTERWARDS = 10, 12
COMMON = "finished", "exception", "killed", "hangs", "hangs_at_start", "nan", "mixed_precision", "sweep"
OWN = {
    "pytorch": (
        "add_scalars", "add_scalars_in_turns", "add_hparams", "validation_folder", "two_ranks",
        "one_rank_dies", "every_18_minutes",
    ),
    "transformers": ("loss_scaling",),
}  # fmt: skip


def _cases():
    """Each has a script, and its functions that are run, one process after the other."""
    for script in ("pytorch", "lightning", "transformers", "keras"):
        for case in COMMON + OWN.get(script, ()):
            yield f"{script}-{case}", (script, [case])
        yield f"{script}-resumed", (script, ["killed", "resumed"])
    yield "pytorch-restart_loop", ("pytorch", ["killed", *["resumed_in_vain"] * 3])
    for case in ("add_scalars", "add_hparams", "nan", "killed"):
        yield f"tensorboardx-{case}", ("pytorch", [f"x_{case}"])


CASES = {name.replace("_", "-"): case for name, case in _cases()}


class Trial:
    def __init__(self, python, mode):
        self.python, self.mode = python, mode
        self._importers, self._forking, self._turns = {}, threading.Lock(), threading.Semaphore(2)

    def run(self, name, directory):
        """The lines of its report."""
        (directory / "runs").mkdir(parents=True)
        script, cases = CASES[name]
        moments, arrivals = [], []
        with closing(Hook()) as hook:
            hook.answer = lambda request: arrivals.append(time.time())
            options = ["runs/", "--notify", hook.url, *[f"--stall-after={STALL_AFTER}"] * ("hangs" in name)]
            watcher = None
            with self._turns:
                if self.mode != "exec":
                    sidecar = ["--final-drain"] * (self.mode == "sidecar")
                    watcher = Tbwatch([*options, "--listen=127.0.0.1:0", *sidecar], directory)
                    watcher.until_logged("ready")
                for number, case in enumerate(cases):
                    time.sleep(3 if number else 0)  # A scheduler's delay.
                    self._train(script, case, directory, options, moments)
            if watcher:
                time.sleep(AFTERWARDS * (self.mode == "watch"))
                assert watcher.stop().status == 0, watcher.stderr
        lines = [f"{name} ({self.mode})"]
        for at, message in zip(arrivals, hook.messages, strict=True):
            since = [f"{at - then:.1f} s after {what}" for then, what in moments if then <= at]
            lines.append(f"    {message['event']}, {', '.join(since[-2:])}: {message['text']}")
        return "\n".join(lines)

    def _train(self, script, case, directory, options, moments):
        command = [self.python, *(_torchrun() if "rank" in case else ()), HERE / f"with_{script}.py", case]
        if self.mode == "exec":
            # The shell only says which process is the trainer.
            named = ["sh", "-c", 'echo $$; exec "$@" >>trainer.log 2>&1', "sh", *command]
            parent = Tbwatch(["exec", *options, "--", *named], directory).process
            pid = int(parent.stdout.readline())
        elif "rank" in case:
            with open(directory / "trainer.log", "a") as log:
                pid = (parent := subprocess.Popen(command, cwd=directory, stdout=log, stderr=log)).pid
        else:
            parent, pid = None, self._fork(script, case, directory)
        handle, has_nan = os.pidfd_open(pid), False
        while not select.select([handle], [], [], 0.2)[0]:
            files = list(directory.rglob("*tfevents*"))
            if "nan" in case and not has_nan and (has_nan := any(map(_has_nan, files))):
                moments.append((time.time(), "the NaN"))
            written = max((file.stat().st_mtime for file in files), default=math.inf)
            if "hangs" in case and time.time() > written + 2 * STALL_AFTER:
                moments.append((written + STALL_AFTER, "the limit"))
                signal.pidfd_send_signal(handle, signal.SIGKILL)
                select.select([handle], [], [])
        moments.append((time.time(), "the end"))
        os.close(handle)
        if parent:
            parent.communicate()

    def _fork(self, script, case, directory):
        with self._forking:
            if script not in self._importers:
                command, pipe = [self.python, HERE / f"with_{script}.py"], subprocess.PIPE
                self._importers[script] = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            print(case, directory, file=self._importers[script].stdin, flush=True)
            return int(self._importers[script].stdout.readline())


def _torchrun():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"
    return "-m", "torch.distributed.run", "--nproc-per-node=2", *address


def _has_nan(file):
    values = (value for event in EventFileLoader(str(file)).Load() for value in event.summary.value)
    arrays = (make_ndarray(value.tensor) for value in values)
    return any(array.dtype.kind == "f" and math.isnan(array.sum()) for array in arrays)


def keep(runs, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(runs, target)
    for file in list(target.rglob("*tfevents*")):
        file.rename(file.with_name(file.name.replace(f".{socket.gethostname()}", ".host", 1)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=os.path.abspath)
    parser.add_argument("mode", choices=["watch", "sidecar", "exec"])
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--keep", action="store_true", help="replace the recordings in tests/data/jobs")
    arguments = parser.parse_args()
    os.environ.update(DO_NOT_TRACK="1", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", TF_CPP_MIN_LOG_LEVEL="2")
    names = [name for name in CASES if any(fnmatch(name, pattern) for pattern in arguments.cases)]
    trial, root = Trial(arguments.python, arguments.mode), Path(tempfile.mkdtemp(prefix="trial-"))
    print("The logs are in", root, file=sys.stderr)
    with ThreadPoolExecutor(8) as pool:
        for report in pool.map(lambda name: trial.run(name, root / name), names):
            print(report, flush=True)
    for name in names if arguments.keep else ():
        keep(root / name / "runs", KEPT / name)


if __name__ == "__main__":
    main()
