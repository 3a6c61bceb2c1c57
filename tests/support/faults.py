"""A sink that fails on demand. Tests install it through an entry point, as anyone's sink would be."""

import os
import signal
import threading
from pathlib import Path

from tbwatch.sinks.jsonl import JsonlSink
from tbwatch.sinks.sql import SqliteSink


def install(directory):
    """Returns the variables under which tbwatch finds the sinks `faulty` and `killing`."""
    info = Path(directory) / "plugins" / "faults-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: faults\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[tbwatch.sinks]\nfaulty = faults:FaultySink\n"
        "killing = faults:KillingSink\nunloadable = absent:Sink\n"
    )
    (info.parent / "faults.py").write_bytes(Path(__file__).read_bytes())
    return {"PYTHONPATH": str(info.parent)}


class FaultySink(JsonlSink):
    """JSON Lines that fail or hang while a file `down` or `hang` exists, and refuse the tag `bad`."""

    def write(self, batches):
        if os.path.exists("hang"):
            Path("hanging").touch()
            threading.Event().wait()
        if os.path.exists("down"):
            raise ConnectionError("503 Service Unavailable")
        super().write([batch for batch in batches if "bad" not in batch.tags])
        return {"bad_tag": sum(len(batch) for batch in batches if "bad" in batch.tags)}


class KillingSink(SqliteSink):
    """SQLite that kills the process between its write and the commit, if a file `kill` exists."""

    def write(self, batches):
        super().write(batches)
        if os.path.exists("kill"):
            os.remove("kill")
            os.kill(os.getpid(), signal.SIGKILL)
