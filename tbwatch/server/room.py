"""What requests under way may hold together: their number, their bodies and their replies."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, contextmanager
from itertools import chain

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tbwatch.server import limits
from tbwatch.server.clients import Clients, ServedClient
from tbwatch.telemetry.sockets import PIECE
from tbwatch.telemetry.tally import Tally

_SMALL_REPLY = 16 << 10  # Is never refused: it may be a probe's, or say that points are stored.
_AT_THE_DATABASE = 6 << 20  # Bytes of each lane in the database's queue, so that the lanes take turns there.
_LEAST_WRITE = 16 << 10  # A write without points takes about as long as this many bytes.


class Busy(HTTPException):
    def __init__(self, what: str, overload: Tally) -> None:
        overload.note(f"There are too many {what}, so more are refused with 503.")
        super().__init__(503, f"The server has too many {what} just now. Try again.", {"Retry-After": "1"})


class Room:
    """Nobody gets over half of what is free, so that large holders always leave room for smaller ones."""

    def __init__(self, what: str, size: int, overload: Tally) -> None:
        self._what, self._free, self._overload = what, size, overload
        self._holds: dict[object, tuple[ServedClient, int]] = {}
        self._line: OrderedDict[asyncio.Event, tuple[ServedClient, int]] = OrderedDict()
        self._next_look: asyncio.TimerHandle | None = None

    @contextmanager
    def held(self, client: ServedClient, size: int) -> Iterator[None]:
        """Raises Busy, unless there is room or stalled clients can make it."""
        if not self._make_room(size):
            raise Busy(self._what, self._overload)
        self._holds[key := object()] = client, size
        self._free -= size
        try:
            yield
        finally:
            self._release(key)

    @asynccontextmanager
    async def held_in_turn(self, client: ServedClient, size: int) -> AsyncIterator[None]:
        """Room is given in the order of asking."""
        self._line[turn := asyncio.Event()] = client, size
        try:
            if not self._next_look:
                self._look()
            self._admit()
            await turn.wait()
            yield
        finally:
            self._line.pop(turn, None)
            self._release(turn)
            self._admit()

    def _admit(self) -> None:
        """All that fit, at once. One for each round of a busy event loop would never shorten the line."""
        while self._line and self._fits(next(iter(self._line.values()))[1]):
            turn, (client, size) = self._line.popitem(last=False)
            self._holds[turn] = client, size
            self._free -= size
            turn.set()

    def _look(self) -> None:
        """Again and again while some wait, since a holder may have stalled by then."""
        self._admit()
        while self._line and self._make_room(next(iter(self._line.values()))[1]):
            self._admit()
        self._next_look = asyncio.get_running_loop().call_later(0.25, self._look) if self._line else None

    def _make_room(self, size: int) -> bool:
        if not self._fits(size):
            for key, (holder, _) in list(self._holds.items()):
                if holder.is_stalled:
                    self._overload.note(f"Stalled {self._what} are cut off, to make room for others.")
                    holder.drop()
                    self._release(key)
        return self._fits(size)

    def _fits(self, size: int) -> bool:
        return 2 * size <= self._free or not self._holds

    def _release(self, key: object) -> None:
        if key in self._holds:
            self._free += self._holds.pop(key)[1]


class UploadLane:
    """Uploads of about one size. Each waits unread for its turn, and only a lane that is full refuses."""

    def __init__(self, in_memory: int, in_all: int, overload: Tally) -> None:
        self._all, self._memory = Room("uploads", in_all, overload), Room("uploads", in_memory, overload)
        self._writes = Room("writes", _AT_THE_DATABASE, overload)

    @asynccontextmanager
    async def turn_to_read(self, client: ServedClient, size: int) -> AsyncIterator[None]:
        with self._all.held(client, size):
            async with self._memory.held_in_turn(client, size):
                yield

    def turn_to_write(self, client: ServedClient, size: int) -> AbstractAsyncContextManager[None]:
        return self._writes.held_in_turn(client, size + _LEAST_WRITE)


class Admission:
    """Finds room for each request and its reply, and sends the reply no faster than the client takes it."""

    def __init__(self, app: ASGIApp, clients: Clients) -> None:
        self._app = app
        # The other connections are left for probes, and for telling clients to try again.
        self._requests = Room("requests under way", clients.most * 3 // 4, clients.overload)
        self._replies = Room("replies", limits.REPLY_BYTES, clients.overload)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        client: ServedClient = scope["state"]["client"]
        reply: list[Message] = []

        async def keep(message: Message) -> None:
            reply.append(message)

        with client.served(), ExitStack() as holds:
            try:
                if scope["path"].startswith("/api/"):
                    holds.enter_context(self._requests.held(client, 1))
                await self._app(scope, receive, keep)
                if (size := _size(reply)) > _SMALL_REPLY:
                    holds.enter_context(self._replies.held(client, size))
            except Busy as busy:
                reply.clear()
                await JSONResponse({"detail": busy.detail}, 503, busy.headers)(scope, receive, keep)
            for piece in chain.from_iterable(map(_pieces, reply)):
                with client.awaited():
                    await send(piece)


def _size(reply: list[Message]) -> int:
    return sum(len(message.get("body", b"")) for message in reply)


def _pieces(message: Message) -> Iterator[Message]:
    """The last is empty, so that a reply keeps its room until the rest has left the buffer."""
    body = message.get("body", b"")
    for start in range(0, len(body), PIECE):
        yield {**message, "body": body[start : start + PIECE], "more_body": True}
    yield {**message, "body": b""}
