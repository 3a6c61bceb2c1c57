"""Logs as a job on this host writes them, with the present time in them."""

import os
import socket
import subprocess
import sys
import time

from tensorboard.compat.proto.summary_pb2 import Summary

from tests.support.events import append, record, scalar, write

HOST = socket.gethostname()
MINUTE, HOUR, DAY = 60, 3600, 86400


class Log:
    """One event file, begun `ago` seconds ago."""

    def __init__(self, run, pid=4242, host="node", ago=0, number=0):
        began = time.time() - ago
        writer = f".{pid}.{number}" if pid else ""
        self.path = run / f"events.out.tfevents.{int(began)}.{host}{writer}"
        write(self.path, record(wall_time=began, file_version="brain.Event:2"))
        self._date(began)

    def log(self, *steps, tag="loss", value=None, ago=0, every=0.001):
        """The last of the steps `ago` seconds ago."""
        end = time.time() - ago
        times = [end - every * back for back in reversed(range(len(steps)))]
        points = (
            scalar(step, tag, 1 / (step + 1) if value is None else value, wall_time=at)
            for step, at in zip(steps, times, strict=True)
        )
        append(self.path, b"".join(points))
        return self._date(end)

    def mark(self, finished, ago=0):
        return self.log(0, tag="finished", value=finished, ago=ago)

    def args(self, ago=0):
        """As Transformers writes them."""
        value = Summary.Value(tag="args/text_summary", tensor={"dtype": "DT_STRING", "string_val": [b"{}"]})
        value.metadata.plugin_data.plugin_name = "text"
        append(self.path, record(wall_time=time.time() - ago, summary=Summary(value=[value])))
        return self._date(time.time() - ago)

    def _date(self, moment):
        os.utime(self.path, (moment, moment))
        return self


def idle_process(*arguments, **keywords):
    """It stands for a trainer, whose file the test writes. It ends when its input is closed."""
    program = "import sys; print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-S", "-c", program, *arguments]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **keywords)
    process.stdout.readline()
    return process
