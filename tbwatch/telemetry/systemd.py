"""Tells systemd that tbwatch is ready, alive or stopping. Outside a service, nothing is sent."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_HUNG_AFTER = 60.0  # With no watchdog.
_PINGS_PER_TIMEOUT = 4


def notify(**fields: object) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET", "")).startswith(("/", "@")):
        return
    message = "\n".join(f"{name.upper()}={value}" for name, value in fields.items())
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.settimeout(1)
        channel.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


def ping_interval() -> float | None:
    """None unless systemd's watchdog is on, for this very process."""
    timeout, own = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if not timeout.isdecimal() or os.environ.get("WATCHDOG_PID", own) != own:
        return None
    return int(timeout) / 1e6 / _PINGS_PER_TIMEOUT or None


def hung_after() -> float:
    """How long a thread may be in one step. Not less than two pings: timeouts in turns would add up."""
    return 2 * (ping_interval() or _HUNG_AFTER / 2)


def start_watchdog(is_alive: Callable[[], bool]) -> None:
    """systemd restarts a service whose pings stay away for WatchdogSec."""

    def ping(interval: float) -> None:
        while True:
            if is_alive():
                notify(watchdog=1)
            time.sleep(interval)

    if interval := ping_interval():
        threading.Thread(target=ping, args=[interval], daemon=True).start()
