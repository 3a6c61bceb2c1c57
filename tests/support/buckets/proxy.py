"""Stands before a bucket's server, to count its requests, slow them down and spoil them."""

import http.client
import threading
import time
from typing import NamedTuple

from tests.support.buckets.web import Server

_OWN_HEADERS = ("content-length", "transfer-encoding", "connection", "date", "server")


class Request(NamedTuple):
    kind: str  # "list" or "read", and else the method.
    route: str
    query: dict
    headers: dict
    client_port: int  # One for each connection.


class Proxy(Server):
    def __init__(self, upstream_port, latency=0.0):
        self.requests = []
        self.bytes_read = 0
        self.latency = latency
        self.faults = {}  # By kind of request: a function of the proxy and the exchange.
        self._upstream_port = upstream_port
        self._lock = threading.Lock()
        self._healed = threading.Event()
        super().__init__()

    def count(self, kind):
        return sum(request.kind == kind for request in self.requests)

    def heal(self):
        self.faults = {}
        self._healed.set()
        self._healed = threading.Event()

    def close(self):
        self.heal()
        super().close()

    def answer(self, exchange):
        is_listing = exchange.route.endswith("/o") or exchange.route.rstrip("/").count("/") == 1
        is_listing |= exchange.query.get("comp") == "list"
        kind = exchange.command if exchange.command != "GET" else "list" if is_listing else "read"
        headers = {name.lower(): value for name, value in exchange.headers.items()}
        self.requests.append(
            Request(kind, exchange.route, exchange.query, headers, exchange.client_address[1])
        )
        exchange.kind, exchange.healed = kind, self._healed
        time.sleep(self.latency)
        self.faults.get(kind, Proxy.forward)(self, exchange)

    def forward(self, exchange):
        exchange.reply(*self.fetch(exchange))

    def fetch(self, exchange):
        """The server's status, body, headers and length."""
        if not hasattr(exchange, "upstream"):
            exchange.upstream = http.client.HTTPConnection("127.0.0.1", self._upstream_port)
        exchange.upstream.request(exchange.command, exchange.path, exchange.body, dict(exchange.headers))
        reply = exchange.upstream.getresponse()
        body = reply.read()
        with self._lock:
            self.bytes_read += len(body) * (exchange.kind == "read")
        headers = {name: value for name, value in reply.getheaders() if name.lower() not in _OWN_HEADERS}
        return reply.status, body, headers, reply.getheader("Content-Length")


def refusing(status, code):
    def fault(proxy, exchange):
        if "/storage/v1/" in exchange.route:
            body = f'{{"error": {{"message": "Said the server", "errors": [{{"reason": "{code}"}}]}}}}'
        else:
            body = f"<Error><Code>{code}</Code><Message>Said the server</Message></Error>"
        exchange.reply(status, body)

    return fault


def only_where(condition, fault):
    return lambda proxy, exchange: (fault if condition(exchange) else Proxy.forward)(proxy, exchange)


def cutting_short(proxy, exchange):
    status, body, headers, _ = proxy.fetch(exchange)
    exchange.reply(status, body[: len(body) // 2], headers, len(body))
    exchange.close_connection = True


def halving(proxy, exchange):
    """Cut short too, but with a length that hides it."""
    status, body, headers, _ = proxy.fetch(exchange)
    exchange.reply(status, body[: len(body) // 2], headers)


def emptying(proxy, exchange):
    exchange.reply(200)


def showing_a_login_page(proxy, exchange):
    exchange.reply(200, "<html><body>Please log in to the hotel's network.</body></html>".ljust(100_000))


def hanging(proxy, exchange):
    exchange.healed.wait()
    exchange.close_connection = True


def hanging_up(proxy, exchange):
    exchange.close_connection = True
