"""The server's connections: how many there are, when they are read, and which make way."""

import asyncio
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from tbwatch.server import limits
from tbwatch.telemetry.sockets import PIECE, STALLED_AFTER, accepted, discard_unsent
from tbwatch.telemetry.tally import Tally

KEEP_ALIVE = 75  # Longer than load balancers keep theirs, so that they close first.

_PATIENCE = KEEP_ALIVE + 5
_SMALL = 16 << 10  # Every connection may buffer this much, besides a request's head.
_HEAD_SECONDS = 1  # Like STALLED_AFTER, outside of a request. A head comes all at once.

MakeHttp = Callable[[dict[str, Any]], H11Protocol]


class ServedClient(asyncio.BufferedProtocol):
    """One connection, from before its TLS handshake on. A request finds it as `state.client`."""

    opening: asyncio.Task[Any]

    def __init__(self, clients: "Clients", connection: socket.socket, make_http: MakeHttp) -> None:
        self.moved_at = time.monotonic()
        self.requests = 0  # Under way. The next may begin just before the last has ended.
        self.is_gone = False
        self._clients, self._socket = clients, connection
        self._http = make_http({"client": self})
        self._http.conn = _Parser(h11.SERVER, limits.HEAD_BYTES)
        self._transport: asyncio.Transport | None = None
        self._waits = self._received = 0
        self._is_idle = self._is_uploading = False

    @property
    def is_stalled(self) -> bool:
        return self.has_kept_waiting(STALLED_AFTER if self.requests else _HEAD_SECONDS)

    def has_kept_waiting(self, seconds: float) -> bool:
        return (self._waits > 0 or not self.requests) and time.monotonic() > self.moved_at + seconds

    @contextmanager
    def served(self) -> Iterator[None]:
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1
            self._is_idle = not self.requests

    @contextmanager
    def awaited(self) -> Iterator[None]:
        """Within a request, only this time counts against the client."""
        self._waits, self.moved_at = self._waits + 1, time.monotonic()
        try:
            yield
        finally:
            self._waits, self.moved_at = self._waits - 1, time.monotonic()

    @contextmanager
    def uploading(self) -> Iterator[None]:
        """Only this reads on within a request. Before and after, the kernel holds what is sent."""
        self._is_uploading = True
        try:
            with self.awaited():
                yield
        finally:
            self._is_uploading = False
            self._pause_in_request()

    def drop(self) -> None:
        self._forget()
        discard_unsent(self._socket)
        if self._transport:
            self._transport.abort()
        else:
            self.opening.cancel()

    def end_opening(self, _: object) -> None:
        if self.opening.cancelled() or self.opening.exception():
            self._forget()
            self._socket.close()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        transport.set_write_buffer_limits(_SMALL)
        if transport.get_extra_info("sslcontext"):
            transport.set_read_buffer_limits(_SMALL)
        self._http.connection_made(transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._clients.scratch[: PIECE if self._is_uploading else _SMALL]

    def buffer_updated(self, nbytes: int) -> None:
        if (self._received + nbytes) // PIECE > self._received // PIECE or self._is_idle:
            self.moved_at = time.monotonic()
        self._received += nbytes
        self._is_idle = False
        if not self.is_gone:
            self._http.data_received(bytes(self._clients.scratch[:nbytes]))
        if not self._is_uploading:
            self._pause_in_request()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        self._http.connection_lost(None)  # After an error, uvicorn would keep it until its timer ends.

    def _pause_in_request(self) -> None:
        """uvicorn reads on when the body is asked for, or the reply is whole."""
        if self._http.cycle and not (self._http.cycle.response_complete or self._http.transport.is_closing()):
            self._http.flow.pause_reading()

    def _forget(self) -> None:
        self.is_gone = True
        self._clients.forget(self)
        # These point back here, and a cycle would keep the buffers until the next collection.
        self._http.app_state = {}


class Clients:
    def __init__(self, most: int) -> None:
        self.most = most
        self.overload = Tally("overloaded")
        self.scratch = memoryview(bytearray(PIECE))  # Each read is copied out before the next.
        self._all: set[ServedClient] = set()
        self._opened_at = 0.0

    async def accept(self, listener: socket.socket, tls: ssl.SSLContext | None, make_http: MakeHttp) -> None:
        async for connection in accepted(listener, self.overload):
            if await self._find_place():
                self._open(connection, tls, make_http)
            else:
                self.overload.note(f"All {self.most:,} connections are busy, so new ones are refused.")
                connection.close()

    def drop_silent(self) -> None:
        for client in [client for client in self._all if client.has_kept_waiting(_PATIENCE)]:
            if client.requests:
                self.overload.note(f"Clients stopped reading for {_PATIENCE}s, and are cut off.")
            client.drop()

    async def see_off(self) -> None:
        """During the stop. Closing TLS waits for the other side, which an idle client does not notice."""
        while True:
            for client in list(self._all):
                if client.is_stalled:
                    client.drop()
            await asyncio.sleep(0.1)

    def forget(self, client: ServedClient) -> None:
        self._all.discard(client)

    def _open(self, connection: socket.socket, tls: ssl.SSLContext | None, make_http: MakeHttp) -> None:
        self._opened_at = time.monotonic()
        self._all.add(client := ServedClient(self, connection, make_http))
        opening = asyncio.get_running_loop().connect_accepted_socket(lambda: client, connection, ssl=tls)
        client.opening = asyncio.create_task(opening)
        client.opening.add_done_callback(client.end_opening)

    async def _find_place(self) -> bool:
        """Waits only until the newest connections have shown whether they stall."""
        while len(self._all) >= self.most:
            if stalled := [client for client in self._all if client.is_stalled]:
                self.overload.note(
                    f"There are {self.most:,} connections, so the idlest are closed for new ones."
                )
                min(stalled, key=lambda client: client.moved_at).drop()
            elif time.monotonic() > self._opened_at + 2 * _HEAD_SECONDS:
                return False
            else:
                await asyncio.sleep(0.05)
        return True


class _Parser(h11.Connection):
    """h11 limits only a head that is unfinished, and a short header costs 50 times its size."""

    def next_event(self) -> Any:
        event = super().next_event()
        if isinstance(event, h11.Request) and (
            len(event.headers) > limits.HEADERS
            or len(event.target) + sum(len(name + value) for name, value in event.headers) > limits.HEAD_BYTES
        ):
            raise h11.RemoteProtocolError("The head is too long")
        return event
