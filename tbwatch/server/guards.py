"""Who may ask: tokens, and the Host and Origin that keep other sites' pages out."""

import hmac
import ipaddress
import socket
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tbwatch.telemetry.tally import Tally

_Sent = Annotated[
    HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False, scheme_name="token"))
]


class TokenGuard:
    """One side, read or write. Without a token of its own, it is open to all or to none."""

    def __init__(self, side: str, token: str | None, other_token: str | None, *, is_open: bool) -> None:
        self._side, self._token, self._other_token, self._is_open = side, token, other_token, is_open
        self.refusals = Tally("token_refused")

    @property
    def access(self) -> str:
        return "token" if self._token else "open" if self._is_open else "closed"

    @property
    def why_closed(self) -> str:
        return (
            f"This server has no {self._side} token, so nobody may {self._side}. Start it with "
            f"TBWATCH_{self._side.upper()}_TOKEN, or with --no-auth to let anyone {self._side}."
        )

    async def __call__(self, request: Request, sent: _Sent) -> None:
        if self.access == "closed":
            self._note(request, self.why_closed)
            raise HTTPException(403, self.why_closed)
        if self._token and not sent:
            cause = f"This needs the server's {self._side} token, as `Authorization: Bearer TOKEN`."
        elif self._token and sent and not _is_same(sent.credentials, self._token):
            is_swapped = self._other_token and _is_same(sent.credentials, self._other_token)
            cause = (
                f"This is not the server's {self._side} token{', but its other one' if is_swapped else ''}."
            )
        else:
            return
        self._note(request, cause)
        raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})

    def _note(self, request: Request, cause: str) -> None:
        peer = request.client.host if request.client else "unknown"
        self.refusals.note(cause, peer=peer, route=request.scope["route"].path)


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


def _is_same(sent: str, token: str) -> bool:
    return hmac.compare_digest(sent.encode(), token.encode())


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
