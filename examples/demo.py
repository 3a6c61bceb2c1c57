"""`make run`: starts the example trainer and tbwatch in ./demo, and shows what arrives."""

import fcntl
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent
DEMO = EXAMPLES.parent / "demo"
LATEST = "SELECT run, max(step), value FROM curves WHERE tag = 'loss' GROUP BY run"


def listen_address() -> str:
    """tbwatch's usual address, or a free port if that is taken."""
    try:
        probe = socket.create_server(("127.0.0.1", 9606))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def show_latest() -> None:
    uri = f"{(DEMO / 'tbwatch.db').as_uri()}?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as db:  # Not there yet.
        if runs := [f"{run}: step {step:<5} loss {loss:7.4f}" for run, step, loss in db.execute(LATEST)]:
            print("from tbwatch.db   " + "   ".join(runs), flush=True)


def main() -> int:
    with open(__file__) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("The demo is already running. Stop that one first.", file=sys.stderr)
            return 1
        shutil.rmtree(DEMO, ignore_errors=True)
        (DEMO / "logs").mkdir(parents=True)
        return run(listen_address())


def run(address: str) -> int:
    options = f"--listen {address} --sink sqlite:tbwatch.db --sink prometheus --sink csv:scalars.csv"
    print(
        f"A trainer writes to demo/logs, and tbwatch tails it:\n\n  tbwatch {options} logs\n\n"
        f"Look at these from another terminal. Ctrl-C stops it all.\n\n"
        f"  curl -s http://{address}/metrics | grep ^tensorboard\n"
        f"  tail -f {os.path.relpath(DEMO / 'scalars.csv')}\n"
        f'  sqlite3 {os.path.relpath(DEMO / "tbwatch.db")} "{LATEST}"\n',
        flush=True,
    )
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    # Outside the terminal's process group, so that the trainer stops first and tbwatch drains after it.
    trainer, watcher = (
        subprocess.Popen([sys.executable, *arguments, "logs"], cwd=DEMO, process_group=0)
        for arguments in ([str(EXAMPLES / "trainer.py")], ["-m", "tbwatch", *options.split()])
    )
    try:
        while not signals and trainer.poll() is None and watcher.poll() is None:
            show_latest()
            time.sleep(1)
    finally:
        for process in (trainer, watcher):
            process.terminate()
            process.wait()
    return watcher.returncode


if __name__ == "__main__":
    sys.exit(main())
