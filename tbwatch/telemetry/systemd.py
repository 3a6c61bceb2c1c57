"""Tells systemd that tbwatch is ready, alive or stopping. Outside a service, nothing is sent."""

import os
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import structlog

from tbwatch.common.pulse import Pulse

log = structlog.get_logger()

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


def start_watchdog(pulses: Sequence[Pulse]) -> None:
    if interval := ping_interval():
        threading.Thread(target=_ping_while_alive, args=(pulses, interval), daemon=True).start()


def _ping_while_alive(pulses: Sequence[Pulse], interval: float) -> None:
    """systemd restarts a service whose pings stay away for WatchdogSec."""
    reported: set[Pulse] = set()
    while True:
        # Not sooner: sinks that time out in turns would add up to a silence.
        hung = {pulse for pulse in pulses if pulse.stuck_for() > 2 * interval}
        if not hung:
            notify(watchdog=1)
        for pulse in hung - reported:
            message = (
                f"{pulse.name} has been in one step for over {2 * interval:g}s. If that lasts, systemd "
                "restarts tbwatch. Check for a hung mount or server, or raise WatchdogSec."
            )
            log.error("hung", message=message)
        reported = hung
        time.sleep(interval)
