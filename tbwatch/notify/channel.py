"""The way to a recipient, and what its refusals mean."""

from http import HTTPStatus
from typing import Protocol

from tbwatch.errors import RemoteError
from tbwatch.notify.messages import Message

UNEXPLAINED = "unexplained"  # As a cause.

_FOR_CONTENT = (400, 413, 415, 422)


class Channel(Protocol):
    name: str  # What may be shown of the URL.

    def send(self, message: Message) -> None:
        """A RemoteError holds no part of the URL. Any other error may."""


class Unwanted(RemoteError):
    """It may be this message that is refused, and not every one."""


def may_be_for_content(error: RemoteError) -> bool:
    """A firewall may bar one message, or a server choke on it, and answer as it would for all."""
    return error.cause in ("403", "500", UNEXPLAINED) and not error.retry_after


def refusal(status: int, said: str = "", retry_after: float = 0) -> RemoteError:
    """The server's own reason phrase is left out, since it may repeat the URL."""
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    answer = f"it answered {status}{phrase}{said and ': '}{said}."
    if status in _FOR_CONTENT:
        return Unwanted(f"{answer} Check the URL, and that the service takes such messages.", str(status))
    may_pass = status in (408, 425, 429) or (status >= 500 and status != 501)
    if may_pass:
        remedy = f"It asks for a pause of {retry_after:.0f}s." if retry_after else "That may pass by itself."
    elif status < 400:
        remedy = "That redirect is not followed. Check the URL, and whether it should be one with TLS."
    elif status in (401, 403):
        remedy = "Check the URL's token or login, and that it may still post there."
    else:
        remedy = "Check that the URL is whole, and that the hook and its channel still exist."
    return RemoteError(f"{answer} {remedy}", str(status), may_pass, retry_after)
