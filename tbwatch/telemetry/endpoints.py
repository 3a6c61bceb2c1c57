"""/metrics, /healthz and /readyz, from one thread and in bounded memory, however many clients there are."""

import asyncio
import http.client
import io
import re
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import structlog
from prometheus_client import CollectorRegistry, make_wsgi_app

from tbwatch.common.background import in_background
from tbwatch.config.settings import Address
from tbwatch.errors import cannot_listen
from tbwatch.telemetry.sockets import BACKLOG, PIECE, STALLED_AFTER, accepted, discard_unsent
from tbwatch.telemetry.status import Status
from tbwatch.telemetry.tally import Tally

log = structlog.get_logger()

_CONNECTIONS = 128  # The other descriptors are for delivery.
_HEAD_BYTES = 32 << 10
_REPLY_BYTES = 16 << 20  # No scrape is rendered while more than this is on its way.
_PATIENCE = 30


class _Scrape(NamedTuple):
    query: str
    accept: str
    accept_encoding: str


class _Client:
    task: asyncio.Task[None]

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.moved_at = time.monotonic()
        self.reply = b""
        self.scrape: _Scrape | None = None  # While it waits for that.
        self.is_answered = asyncio.Event()

    @property
    def is_stalled(self) -> bool:
        return bool(self.reply) and time.monotonic() > self.moved_at + STALLED_AFTER

    def answer(self, reply: bytes) -> None:
        self.reply, self.scrape, self.moved_at = reply, None, time.monotonic()
        self.is_answered.set()


class Endpoints:
    """Takes its port at once, so that a clash shows before any work, and answers from `start` on."""

    def __init__(self, address: Address, registry: CollectorRegistry, status: Callable[[], Status]) -> None:
        self._status = status
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            self._listener = socket.create_server(
                address, family=family, backlog=BACKLOG, dualstack_ipv6=family == socket.AF_INET6
            )
        except (OSError, TypeError, ValueError) as error:  # Also a name that cannot be encoded, and no IPv6.
            raise cannot_listen(address, error, "another --listen, or --listen off") from None
        self.address = Address(address.host, self._listener.getsockname()[1])
        self._exposition = make_wsgi_app(registry)
        self._clients: set[_Client] = set()
        self._is_scraped = asyncio.Event()
        self._overload = Tally("overloaded")

    def start(self) -> None:
        """Serve until the process ends, so that the last scrape can come during the drain."""
        threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True).start()

    async def _serve(self) -> None:
        self._rendering = asyncio.create_task(self._render_scrapes())
        async for connection in accepted(self._listener, self._overload):
            if len(self._clients) >= _CONNECTIONS:
                self._drop(
                    min(self._clients, key=_claim_to_stay),
                    f"{self.address} has {_CONNECTIONS} connections, so the idlest are closed for new ones.",
                )
            self._admit(_Client(connection))

    def _admit(self, client: _Client) -> None:
        def close(_: object) -> None:
            self._clients.discard(client)
            client.socket.close()
            client.reply = b""

        self._clients.add(client)
        client.task = asyncio.create_task(self._attend(client))
        client.task.add_done_callback(close)

    def _drop(self, client: _Client, why: str) -> None:
        self._overload.note(why)
        self._clients.remove(client)
        discard_unsent(client.socket)
        client.task.cancel()

    async def _attend(self, client: _Client) -> None:
        loop, head = asyncio.get_running_loop(), b""
        with suppress(OSError):  # It hung up, or took too long.
            async with asyncio.timeout(_PATIENCE):
                while len(head) < _HEAD_BYTES and not re.search(rb"\n\r?\n", head):
                    if not (more := await loop.sock_recv(client.socket, _HEAD_BYTES - len(head))):
                        return
                    head += more
            if isinstance(found := self._route(head), _Scrape):
                client.scrape = found
                self._is_scraped.set()
                await client.is_answered.wait()
            else:
                client.answer(found)
            for start in range(0, len(client.reply), PIECE):
                async with asyncio.timeout(_PATIENCE):
                    await loop.sock_sendall(client.socket, client.reply[start : start + PIECE])
                client.moved_at = time.monotonic()

    def _route(self, head: bytes) -> bytes | _Scrape:
        lines = io.BytesIO(head)
        try:
            method, target, _ = lines.readline().decode("latin-1").split()
            headers = http.client.parse_headers(lines)
        except (ValueError, http.client.HTTPException):
            return _plain("400 Bad Request", "this is not an HTTP request, or it has too many headers")
        path, _, query = re.sub("^/+", "/", target).partition("?")  # A base URL may end in a slash.
        if len(head) >= _HEAD_BYTES:
            return _plain("400 Bad Request", f"the URL and headers must be under {_HEAD_BYTES >> 10} KiB")
        if method != "GET":
            return _plain("501 Not Implemented", "use GET")
        if path == "/metrics":
            return _Scrape(query, headers.get("Accept", ""), headers.get("Accept-Encoding", ""))
        if path == "/readyz" and self._status().is_draining:
            return _plain("503 Service Unavailable", "draining")
        if path == "/healthz" and self._status().hung:
            return _plain("503 Service Unavailable", "hung: see the log")
        if path in ("/healthz", "/readyz"):
            return _plain("200 OK", "ok")
        return _plain("404 Not Found", "tbwatch serves /metrics, /healthz and /readyz")

    async def _render_scrapes(self) -> None:
        while True:
            await self._is_scraped.wait()
            if not any(client.scrape for client in self._clients):
                self._is_scraped.clear()
            elif sum({id(each.reply): len(each.reply) for each in self._clients}.values()) <= _REPLY_BYTES:
                await self._render_next()
            else:
                for client in [client for client in self._clients if client.is_stalled]:
                    self._drop(client, f"Clients of {self.address} stopped reading, and are cut off.")
                await asyncio.sleep(0.1)

    async def _render_next(self) -> None:
        """All who wait for the same share one reply. None gets one that was begun before it asked."""
        scrape = min((each for each in self._clients if each.scrape), key=lambda each: each.moved_at).scrape
        assert scrape
        sharers = [client for client in self._clients if client.scrape == scrape]
        reply = await asyncio.wrap_future(in_background(self._render, scrape))  # Probes go on meanwhile.
        for client in self._clients.intersection(sharers):
            client.answer(reply)

    def _render(self, scrape: _Scrape) -> bytes:
        request = {
            "REQUEST_METHOD": "GET",
            "PATH_INFO": "/metrics",
            "QUERY_STRING": scrape.query,
            "HTTP_ACCEPT": scrape.accept,
            "HTTP_ACCEPT_ENCODING": scrape.accept_encoding,
        }
        starts = []
        try:
            body = b"".join(self._exposition(request, lambda *start: starts.append(start)))
            status, headers = starts[0]
            return _reply(status, headers, body)
        except Exception:
            log.exception("scrape_failed")
            return _plain("500 Internal Server Error", "see tbwatch's log")


def _claim_to_stay(client: _Client) -> tuple[bool, float]:
    return bool(client.scrape or client.reply) and not client.is_stalled, client.moved_at


def _plain(status: str, text: str) -> bytes:
    return _reply(status, [("Content-Type", "text/plain; charset=utf-8")], text.encode() + b"\n")


def _reply(status: str, headers: Iterable[tuple[str, str]], body: bytes) -> bytes:
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers)
    return f"HTTP/1.0 {status}\r\n{fields}Content-Length: {len(body)}\r\n\r\n".encode("latin-1") + body
