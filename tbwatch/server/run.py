"""Starts the server, and stops it on a signal."""

import asyncio
import asyncio.sslproto
import gc
import ipaddress
import logging
import signal
import socket
import ssl
import sys
from contextlib import closing
from functools import partial

import structlog
import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

from tbwatch.common.background import in_background
from tbwatch.common.text import counted
from tbwatch.config.serving import ServeSettings
from tbwatch.config.settings import Address
from tbwatch.config.token_file import Side
from tbwatch.config.tokens import read_token
from tbwatch.database import catalog
from tbwatch.database.connection import Database
from tbwatch.errors import ConfigError, cannot_listen, explain
from tbwatch.notify.recipients import recipients_of
from tbwatch.server import limits
from tbwatch.server.announcer import Announcer
from tbwatch.server.app import make_app
from tbwatch.server.clients import KEEP_ALIVE, Clients
from tbwatch.server.guards import SiteGuard, TokenGuard
from tbwatch.server.keyring import Keyring
from tbwatch.server.pool import Pool
from tbwatch.server.replies import ServerMetrics
from tbwatch.server.size import SizeMetrics
from tbwatch.telemetry import systemd
from tbwatch.telemetry.sockets import BACKLOG
from tbwatch.version import __version__

log = structlog.get_logger()

_DRAIN = 20
_NEW_OBJECTS = 10_000  # Between two collections.
_OTHER_DESCRIPTORS = 150  # The database's, and those of connections that are closing.
_TLS_RECORD = 16 << 10


def serve(settings: ServeSettings, database: Database) -> None:
    recipients = recipients_of(settings.notify)
    family, address = _resolve(settings.listen)
    keyring = keyring_of(settings)
    reading, writing = token_guards(settings, keyring, address[0])
    clients = Clients(_most_connections())
    asyncio.sslproto.SSLProtocol.max_size = _TLS_RECORD  # Else each connection takes 256 KiB, used or not.
    # The event loop waits this long for each busy thread, at each read or write.
    sys.setswitchinterval(0.001)
    with (
        _listen(settings.listen, family, address) as listener,
        closing(Pool(database, clients.overload)) as pool,
    ):
        metrics = ServerMetrics()
        metrics.registry.register(keyring)
        site = SiteGuard(settings.listen.host, settings.allow_host)
        app = make_app(pool, clients, site, reading, writing, metrics)
        server = _Server(_configure(settings, app, pool, clients, keyring), listener, clients)
        with closing(pool.connect()) as db, db.reading():
            runs = len(catalog.runs(db))
        metrics.registry.register(SizeMetrics(pool, database, db.version))
        # uvicorn raises the signal again once it has stopped. These handlers make that an ordinary end.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        listen = Address(settings.listen.host, listener.getsockname()[1])
        sender = f"{socket.gethostname()} {listen}"
        announcer = (
            Announcer(pool, recipients, keyring, settings.notify_on, sender)
            if recipients or keyring.path
            else None
        )
        if announcer:
            metrics.registry.register(announcer)
            announcer.start()
        url = f"{'https' if settings.tls_cert else 'http'}://{listen}/"
        message = f"Serving {counted(runs, 'run')} of {database.target} at {url}"
        if not runs:
            made = "There was no database, so this one is new. " if pool.created else ""
            message += f" ({made}If your runs are in another, name that with --db.)"
        log.info(
            "ready",
            message=message,
            version=__version__,
            listen=str(listen),
            read=reading.access,
            write=writing.access,
            connections=clients.most,
            notify=[recipient.name for recipient in recipients],
        )
        for guard in (reading, writing):
            if guard.access == "closed":
                log.warning("side_closed", message=guard.why_closed)
        gc.freeze()  # At the defaults, collecting takes a twelfth of a busy server's time.
        gc.set_threshold(_NEW_OBJECTS)
        server.run([])
        if announcer:
            announcer.finish()
        for tally in (clients.overload, reading, writing):
            tally.flush()


def keyring_of(settings: ServeSettings) -> Keyring:
    files: dict[Side, str | None] = {"read": settings.read_token_file, "write": settings.write_token_file}
    tokens = {side: read_token(path, f"TBWATCH_{side.upper()}_TOKEN") for side, path in files.items()}
    return Keyring({side: token for side, token in tokens.items() if token}, settings.tokens)


def token_guards(settings: ServeSettings, keyring: Keyring, ip: str) -> tuple[TokenGuard, TokenGuard]:
    has_tokens = keyring.sides_of_options or keyring.path
    if settings.auth and not (ipaddress.ip_address(ip).is_loopback or has_tokens):
        raise ConfigError(
            f"Other machines can reach {settings.listen}, so it needs a token. Set TBWATCH_READ_TOKEN and "
            "TBWATCH_WRITE_TOKEN, give --tokens, or give --no-auth to let anyone read and write."
        )
    is_open = not settings.auth or not has_tokens
    return TokenGuard("read", keyring, is_open=is_open), TokenGuard("write", keyring, is_open=is_open)


def _most_connections() -> int:
    if sys.platform == "win32":
        return limits.CONNECTIONS
    import resource

    wanted = limits.CONNECTIONS + _OTHER_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft := min(wanted, hard), hard))
    return min(limits.CONNECTIONS, max(soft - _OTHER_DESCRIPTORS, soft // 4))


def _resolve(listen: Address) -> tuple[socket.AddressFamily, tuple[str, int]]:
    family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
    try:
        address = socket.getaddrinfo(*listen, family, socket.SOCK_STREAM)[0][4]
    except (OSError, UnicodeError) as error:
        raise cannot_listen(listen, error) from None
    return family, (str(address[0]), listen.port)


def _listen(listen: Address, family: socket.AddressFamily, address: tuple[str, int]) -> socket.socket:
    try:
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        raise cannot_listen(listen, error) from None


def _configure(
    settings: ServeSettings, app: FastAPI, pool: Pool, clients: Clients, keyring: Keyring
) -> uvicorn.Config:
    async def each_second() -> None:
        asyncio.get_running_loop().run_in_executor(None, pool.look_after)
        if keyring.path:
            in_background(keyring.refresh)
        clients.drop_silent()
        if systemd.ping_interval():  # From the event loop, so that a hang there shows.
            systemd.notify(watchdog=1)

    logging.getLogger("uvicorn").addHandler(_ToOurLogs(logging.ERROR))
    config = uvicorn.Config(
        app,
        lifespan="off",
        http="h11",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=_DRAIN,
        callback_notify=each_second,
        timeout_notify=0,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        ssl_keyfile_password=" ",  # Else OpenSSL would prompt for one.
    )
    try:
        config.load()
    except OSError as error:
        raise ConfigError(_why_no_tls(settings, error)) from None
    return config


def _why_no_tls(settings: ServeSettings, error: OSError) -> str:
    start = f"Cannot serve TLS with {' and '.join(filter(None, (settings.tls_cert, settings.tls_key)))}:"
    if not isinstance(error, ssl.SSLError):
        return f"{start} {explain(error)} Check the paths."
    if not settings.tls_key:
        return f"{start} it is not a PEM certificate together with its key. Give the key with --tls-key."
    if error.reason == "KEY_VALUES_MISMATCH":
        return f"{start} the key is another certificate's. Give its own."
    return f"{start} they are not a PEM certificate and its key, in that order and with no passphrase."


class _Server(uvicorn.Server):
    """uvicorn gets no listener, since it would take connections without limit."""

    def __init__(self, config: uvicorn.Config, listener: socket.socket, clients: Clients) -> None:
        super().__init__(config)
        self._listener, self._clients = listener, clients

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        make_http = partial(H11Protocol, self.config, self.server_state)
        self._accepting = asyncio.create_task(
            self._clients.accept(self._listener, self.config.ssl, make_http)
        )
        self._accepting.add_done_callback(lambda _: self._listener.close())
        systemd.notify(ready=1, status="Serving")

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        systemd.notify(stopping=1, status="Finishing the requests under way")
        self._accepting.cancel()
        seeing_off = asyncio.create_task(self._clients.see_off())
        await super().shutdown(sockets)
        seeing_off.cancel()


class _ToOurLogs(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.error("request_failed", message=record.getMessage().strip(), exc_info=record.exc_info)
