"""Imports the modules in its arguments once, and then forks a `python -m MODULE` for each request.

It runs as a script, with a socket as its standard input. `forks.py` is the other end.
"""

import gc
import importlib
import json
import os
import runpy
import socket
import sys


def serve(channel):
    """Returns only in a child: its request, and its standard output and error."""
    while True:
        message, streams, _, _ = socket.recv_fds(channel, 1 << 20, 2)
        if not message:
            sys.exit()
        request = json.loads(message)
        if "poll" in request:
            has_ended, status = os.waitpid(request["poll"], os.WNOHANG)
            reply = os.waitstatus_to_exitcode(status) if has_ended else None
        elif not (reply := os.fork()):
            return request, streams
        elif request["own_group"]:
            os.setpgid(reply, reply)
        for stream in streams:
            os.close(stream)
        channel.send(json.dumps(reply).encode())


def become(request, streams):
    for number, stream in enumerate([os.open(os.devnull, os.O_RDONLY), *streams]):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.path[:0] = [request["cwd"], *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    sys.argv[1:] = request["arguments"]


if __name__ == "__main__":
    for module in sys.argv[1:]:
        importlib.import_module(module)
    gc.freeze()  # Else each child's collector would copy every page.
    with socket.socket(fileno=os.dup(0)) as channel:
        request, streams = serve(channel)
    become(request, streams)
    runpy.run_module(request["module"], run_name="__main__", alter_sys=True)
