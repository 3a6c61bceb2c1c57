"""Who may ask: tokens, and the Host and Origin that keep other sites' pages out."""

import ipaddress
import math
import socket
import time
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, NoReturn
from urllib.parse import urlsplit

import anyio.to_thread
import structlog
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tbwatch.config.token_file import Side
from tbwatch.server.keyring import REREAD_PATIENCE, Holder, Keyring
from tbwatch.server.scope import EVERYTHING, OutOfScope
from tbwatch.telemetry.tally import Tally

log = structlog.get_logger()

BEARER = HTTPBearer(auto_error=False, scheme_name="token")
_Sent = Annotated[HTTPAuthorizationCredentials | None, Depends(BEARER)]
_TELL_USE_EVERY = 600.0


class TokenGuard:
    """One side, read or write. With no token for it, it is open to all or to none.

    It gives a request its `scope`, which each route applies.
    """

    def __init__(self, side: Side, keyring: Keyring, *, is_open: bool) -> None:
        self._side, self._keyring = side, keyring
        has_tokens = keyring.path or side in keyring.sides_of_options
        self.access = "token" if has_tokens else "open" if is_open else "closed"
        # One for each name, so that one team's flood does not hide who else was refused.
        self._refusals: dict[str | None, Tally] = defaultdict(lambda: Tally("token_refused"))
        self._rereading = anyio.CapacityLimiter(1)
        self._use_told_at: dict[str, float] = {}

    @property
    def why_closed(self) -> str:
        return (
            f"This server has no {self._side} token, so nobody may {self._side}. Start it with "
            f"TBWATCH_{self._side.upper()}_TOKEN, or with --no-auth to let anyone {self._side}."
        )

    async def __call__(self, request: Request, sent: _Sent) -> None:
        side, state = self._side, request.state
        state.name = None
        if self.access == "closed":
            self._refuse(request, 403, self.why_closed)
        if self.access == "open":
            state.scope = EVERYTHING
            return
        if not sent:
            self._refuse(
                request, 401, f"This needs the server's {side} token, as `Authorization: Bearer TOKEN`."
            )
        if not (holder := await self._holder_of(sent.credentials)):
            state.name = self._keyring.former_name_of(sent.credentials)
            cause = (
                "This token is no longer valid" if state.name else f"This is not the server's {side} token"
            )
            self._refuse(request, 401, f"{cause}.")
        state.name = holder.name
        if side not in holder.scopes and not holder.name:
            self._refuse(request, 401, f"This is not the server's {side} token, but its other one.")
        if side not in holder.scopes:
            self._refuse(request, 403, f"The token {holder.name!r} may not {side}. Use one that can.")
        state.scope = holder.scopes[side]
        if holder.name:
            self._tell_of_use(holder.name)

    def refusal_of(self, request: Request, error: OutOfScope) -> HTTPException:
        if error.source is None:
            cause = "This watcher's id is in use by another team."
            self._note(request, cause)
            return HTTPException(403, f"{cause} Give each watcher a --state of its own.")
        source, own = error.source[:200], ", ".join(sorted(request.state.scope.globs))[:500]
        cause = f"The token {request.state.name!r} may not {self._side} the source {source!r}."
        self._note(request, cause)
        return HTTPException(403, f"{cause} Use a token that may, or a --name that matches {own}.")

    def flush(self) -> None:
        for tally in self._refusals.values():
            tally.flush()

    async def _holder_of(self, token: str) -> Holder | None:
        """One that was added to the file just now is valid already."""
        if holder := self._keyring.holder_of(token):
            return holder
        if self._keyring.path:
            with anyio.move_on_after(REREAD_PATIENCE):
                await anyio.to_thread.run_sync(
                    self._keyring.refresh, abandon_on_cancel=True, limiter=self._rereading
                )
        return self._keyring.holder_of(token)

    def _tell_of_use(self, name: str) -> None:
        """So that an operator sees when an old token can go."""
        if (now := time.monotonic()) >= self._use_told_at.get(name, -math.inf) + _TELL_USE_EVERY:
            self._use_told_at[name] = now
            log.info("token_used", name=name, can=self._side)

    def _refuse(self, request: Request, status: int, cause: str) -> NoReturn:
        self._note(request, cause)
        raise HTTPException(status, cause, {"WWW-Authenticate": "Bearer"} if status == 401 else None)

    def _note(self, request: Request, cause: str) -> None:
        name, peer = request.state.name, request.client.host if request.client else "unknown"
        named = {"name": name} if name else {}
        self._refusals[name].note(cause, **named, peer=peer, route=request.scope["route"].path)


class SiteGuard:
    """Another site's page can reach this server through a visitor's browser, but only under its own name."""

    def __init__(self, listen_host: str, allowed: Sequence[str]) -> None:
        self._allowed = allowed
        self._own = {"localhost", listen_host.lower(), socket.gethostname().lower()}

    async def __call__(self, request: Request) -> None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        name = _name_in(f"//{host}")
        if not (
            name in self._own or _is_address(name) or any(fnmatchcase(name, each) for each in self._allowed)
        ):
            raise HTTPException(
                403,
                f"This server does not answer to the name '{name[:255]}'. Start it with --allow-host for it.",
            )
        # A proxy may have put its own Host in. A glob does not count here: it would let every site in.
        if (
            origin is not None
            and origin.lower().partition("://")[2] != host
            and _name_in(origin) not in self._allowed
        ):
            raise HTTPException(403, "Pages of other sites may not use this server. Open its own page.")


def _name_in(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
