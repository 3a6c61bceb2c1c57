"""How the metrics port and the stats server take connections, and get rid of them."""

import asyncio
import socket
import struct
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import cycle

from tbwatch.errors import explain
from tbwatch.telemetry.tally import Tally

BACKLOG = 2048
PIECE = 64 << 10  # Bytes. A client is getting on each time that it has sent or taken so many.
STALLED_AFTER = 5  # Seconds without that. The client may then have to make way for others.

_AT_ONCE = 16
_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


async def accepted(listener: socket.socket, overload: Tally) -> AsyncIterator[socket.socket]:
    """A few at a time. asyncio's servers take all that wait, and so run out of descriptors."""
    listener.setblocking(False)
    for number in cycle(range(_AT_ONCE)):
        if not number:
            await asyncio.sleep(0)
        try:
            client, _ = await asyncio.get_running_loop().sock_accept(listener)
        except ConnectionError:
            continue
        except OSError as error:
            overload.note(f"Cannot take a connection: {explain(error)} Check `ulimit -n`.")
            await asyncio.sleep(0.1)
            continue
        with suppress(OSError):  # It may have gone already.
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else a small reply waits 40 ms.
            if sys.platform != "win32":
                # Else the kernel holds megabytes for each reader, and hides whether it is reading.
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, PIECE)
        yield client


def discard_unsent(client: socket.socket) -> None:
    """Closing it will reset it, so that the kernel does not go on holding a reply."""
    with suppress(OSError):
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
