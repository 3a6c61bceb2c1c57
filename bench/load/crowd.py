"""Clients that misbehave, and some that do not."""

import http.client
import select
import socket
import threading
import time
from contextlib import closing, suppress

PATIENCE = 40.0


class Crowd:
    """Connections to a port on loopback, which send what they are given and read nothing."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._sockets: list[socket.socket] = []

    def add(self, count: int, message: bytes = b"") -> None:
        """Returns when the server has taken all that it will."""
        unsent = {}
        for _ in range(count):
            self._sockets.append(client := socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(3)
            try:
                client.connect(("127.0.0.1", self._port))
            except TimeoutError:
                break
            client.setblocking(False)
            unsent[client.fileno()] = client, memoryview(message)
        poll = select.poll()
        for number in unsent:
            poll.register(number, select.POLLOUT)
        while unsent and (ready := poll.poll(3000)):
            for number, _ in ready:
                client, rest = unsent.pop(number)
                with suppress(ConnectionError):
                    if rest := rest[client.send(rest) :]:
                        unsent[number] = client, rest
                if number not in unsent:
                    poll.unregister(number)

    def close(self) -> None:
        for client in self._sockets:
            client.close()


def is_taken(port: int, path: str, start: threading.Barrier, packed: bytes) -> bool:
    """One try, together with all who share `start`."""
    start.wait()
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    with closing(connection), suppress(OSError, http.client.HTTPException):
        connection.request(
            "POST", path, packed, {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        )
        return connection.getresponse().status == 200
    return False


def seconds_to_answer(port: int, path: str, body: bytes | None = None) -> float:
    """Until a whole reply with status 200, trying again after each refusal. Infinity if none comes."""
    started = time.monotonic()
    while (left := started + PATIENCE - time.monotonic()) > 0:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=left)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            reply.read()
            if reply.status == 200:
                return time.monotonic() - started
        time.sleep(1)
    return float("inf")
