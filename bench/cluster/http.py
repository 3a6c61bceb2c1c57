"""One kept connection, with little work: the generator shares the cores with what it measures."""

import asyncio
import re
from contextlib import suppress
from typing import NamedTuple

_LENGTH = re.compile(rb"content-length: (\d+)")


class Reply(NamedTuple):
    status: int
    body: bytes


class Connection:
    def __init__(self, port: int, token: str) -> None:
        self._port = port
        self._headers = f"Host: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n"
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def get(self, target: str) -> Reply:
        return await self._ask(f"GET {target} HTTP/1.1\r\n{self._headers}\r\n".encode())

    async def post(self, path: str, body: bytes) -> Reply:
        head = (
            f"POST {path} HTTP/1.1\r\n{self._headers}Accept-Encoding: identity\r\nUser-Agent: tbwatch\r\n"
            f"Content-Type: application/json\r\nContent-Encoding: gzip\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        return await self._ask(head.encode(), body)

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
            self._streams = None

    async def _ask(self, *parts: bytes) -> Reply:
        """Like tbwatch and browsers, it tries once more after a hang-up. The status is 0 if no reply came."""
        for _ in range(2):
            with suppress(OSError, EOFError):
                return await self._exchange(parts)
            self.close()
        return Reply(0, b"")

    async def _exchange(self, parts: tuple[bytes, ...]) -> Reply:
        reader, writer = self._streams = self._streams or await asyncio.open_connection(
            "127.0.0.1", self._port
        )
        for part in parts:
            writer.write(part)
        head = await reader.readuntil(b"\r\n\r\n")
        return Reply(int(head[9:12]), await reader.readexactly(int(_LENGTH.findall(head)[0])))
