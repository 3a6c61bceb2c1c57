"""A webhook on loopback."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.process import wait_until

SECRET = "T0K3N-s3cr3t"  # In the path of `url`. No log, metric or row may have it.


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Hook:
    """`messages` has the JSON of each POST that it took, and `requests` every one that came.

    `fail(503)` and `hang()` last until `heal()`. For more, set `answer` to a function of a Request that gives
    None to take it, or else the status, the headers and the body.
    """

    def __init__(self, port=0, tls=None):
        self.messages, self.requests = [], []
        self.answer = lambda request: None
        self._awake = threading.Event()
        self._awake.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                request, answer = Request(self.path, dict(self.headers), body), hook.answer
                hook.requests.append(request)
                hook._awake.wait()
                if not (reply := answer(request)):
                    hook.messages.append(json.loads(body))
                status, headers, body = reply or (200, {}, b"ok")
                with suppress(OSError):  # The client may have gone.
                    self.send_response(*status if isinstance(status, tuple) else [status])
                    for header in {"Content-Length": len(body), **headers}.items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.port = self._server.server_port
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/hooks/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def fail(self, status=503, body=b"", headers=None):
        self.answer = lambda request: (status, headers or {}, body)

    def hang(self):
        self._awake.clear()

    def heal(self):
        self.answer = lambda request: None
        self._awake.set()

    def until(self, count=1):
        """The messages, once there are that many."""
        wait_until(lambda: len(self.messages) >= count, lambda: f"It has {self.messages}")
        return self.messages

    def told(self):
        """The event and the run of each notice, also of those in digests."""
        notices = (each for message in self.messages for each in message.get("notices", [message]))
        return [(notice["event"], notice["run"]) for notice in notices]

    def close(self):
        self._awake.set()
        self._server.shutdown()
        self._server.server_close()
