"""`make run`: starts the example trainer, tbwatch and its server in ./demo, and shows what tbwatch says."""

import fcntl
import json
import math
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent
DEMO = EXAMPLES.parent / "demo"
LATEST = "SELECT run, max(step), value FROM curves WHERE tag = 'loss' GROUP BY run"


class Hook(BaseHTTPRequestHandler):
    """Stands in for Slack."""

    def do_POST(self) -> None:
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
        print(f"\nnotification      {text}\n", flush=True)
        self.send_response_only(204)
        self.end_headers()


def listen_address(usual_port: int) -> str:
    """The usual address, or a free port if that is taken."""
    try:
        probe = socket.create_server(("127.0.0.1", usual_port))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def show_latest() -> None:
    uri = f"{(DEMO / 'tbwatch.db').as_uri()}?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as db:  # Not there yet.
        rows = [(run, step, math.nan if loss is None else loss) for run, step, loss in db.execute(LATEST)]
        if runs := [f"{run}: step {step:<5} loss {loss:<9.4g}" for run, step, loss in rows]:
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
        with HTTPServer(("127.0.0.1", 0), Hook) as hook:
            threading.Thread(target=hook.serve_forever, daemon=True).start()
            return run(listen_address(9606), listen_address(9607), f"http://127.0.0.1:{hook.server_port}/")


def run(address: str, page_address: str, hook: str) -> int:
    options = f"--listen {address} --sink sqlite:tbwatch.db --sink prometheus --sink csv:scalars.csv"
    options += f" --notify {hook}"
    print(
        f"A trainer writes to demo/logs, and tbwatch tails it:\n\n  tbwatch {options} logs\n"
        f"  tbwatch serve --listen {page_address}\n\n"
        "One of its two runs will go wrong in a few seconds, and tbwatch will say so here.\n"
        f"Open http://{page_address}/, or look from another terminal. Ctrl-C stops it all.\n\n"
        f"  curl -s http://{address}/metrics | grep ^tensorboard\n"
        f"  tail -f {os.path.relpath(DEMO / 'scalars.csv')}\n"
        f'  sqlite3 {os.path.relpath(DEMO / "tbwatch.db")} "{LATEST}"\n',
        flush=True,
    )
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    # Outside the terminal's process group, so that the trainer stops first and tbwatch drains after it.
    commands = (
        [str(EXAMPLES / "trainer.py"), "logs"],
        ["-m", "tbwatch", *options.split(), "logs"],
        ["-m", "tbwatch", "serve", "--listen", page_address],
    )
    processes = [subprocess.Popen([sys.executable, *each], cwd=DEMO, process_group=0) for each in commands]
    try:
        while not signals and all(process.poll() is None for process in processes):
            show_latest()
            time.sleep(1)
    finally:
        for process in processes:
            process.terminate()
            process.wait()
    _, watcher, server = processes
    return watcher.returncode or max(server.returncode, 0)  # The signal may find it still starting.


if __name__ == "__main__":
    sys.exit(main())
