"""What the trainers share. Each is run as `python with_NAME.py CASE`, and writes below `runs/`."""

import os
import signal
import sys
import time

PACE = 0.1  # Seconds for a step.


def hang():
    time.sleep(3600)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fail():
    raise RuntimeError("Out of memory")


def main(cases):
    """With no argument, it forks for each line `CASE DIRECTORY` of its input, so as to import only once."""
    cases[sys.argv[1] if sys.argv[1:] else _case_of_a_fork()]()


def _case_of_a_fork():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if pid := os.fork():
            print(pid, flush=True)
            continue
        case, directory = line.rstrip("\n").split(" ", 1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.chdir(directory)
        with open("trainer.log", "a") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        return case
    sys.exit()
