"""A POST of JSON. A server may repeat the URL in any spelling, so none of its own words are passed on."""

import json
import re
from contextlib import closing

from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from tbwatch.errors import ConfigError, RemoteError
from tbwatch.notify.channel import Unwanted, refusal
from tbwatch.notify.messages import Message
from tbwatch.sinks.http.client import HttpClient
from tbwatch.sinks.http.login import Login, trusting, unescaped
from tbwatch.sinks.http.replies import Refused, Reply, is_page

_TIMEOUT = 30.0
_HOST = re.compile(r"(?!https?$)([\w-]{1,63}\.)*[\w-]{1,63}\.?|\[.+\]", re.ASCII)
_DISCORD = re.compile(r"(\w+\.)?discord(app)?\.com/api(/v\d+)?/webhooks/\d+/[\w-]+/?")
_SLACK_ERRORS = (
    "action_prohibited", "channel_is_archived", "channel_not_found", "invalid_payload", "invalid_token",
    "no_active_hooks", "no_service", "no_team", "posting_to_general_channel_denied", "team_disabled",
)  # fmt: skip


class Webhook:
    def __init__(self, text: str) -> None:
        url = _checked(text)
        self.name = url.host or ""
        name, _, password = (url.auth or "").partition(":")
        self._user = (unescaped(name), unescaped(password)) if url.auth else None
        if url.path and _DISCORD.fullmatch(self.name + url.path):  # Only this route of it takes `text`.
            url = url._replace(path=url.path.rstrip("/") + "/slack")
        self.url = url._replace(auth=None).url

    def send(self, message: Message) -> None:
        """Messages are rare, so no connection and no certificates are kept between them."""
        login = Login(trusting(None), ca_goes_in="SSL_CERT_FILE", if_denied="", user=self._user)
        with closing(HttpClient(self.url, lambda body: "", _TIMEOUT)) as client:
            client.open(login)
            try:
                reply = client.post("", json.dumps(message).encode(), {"Content-Type": "application/json"})
            except Refused as error:
                said = next((word for word in _SLACK_ERRORS if word.encode() == error.body.strip()), "")
                raise refusal(error.status, said, error.retry_after) from None
            except RemoteError as error:
                if error.cause != "redirect":
                    raise
                raise RemoteError(
                    "it redirects to another server, and the message must not follow. "
                    "Check that the URL is whole, and whether it should start with https://.",
                    error.cause,
                ) from None
        _require_success(reply)


def _checked(text: str) -> Url:
    if "\\" in text:
        raise ConfigError("it has a backslash. Leave out those that the shell added, or write %5C.")
    if "#" in text:
        raise ConfigError("what follows its # would not be sent. Leave that out, or write %23.")
    try:
        url = parse_url(text)
    except LocationParseError:
        url = Url()
    if not _HOST.fullmatch(url.host or "") or url.port == 0:
        raise ConfigError(
            "its host or port is not valid. Write it as in https://HOST/PATH, with %2F for a / in a password."
        )
    return url


def _require_success(reply: Reply) -> None:
    """An odd hook may mean well by such a reply, so without a redirect it is not tried for ever."""
    if reply.was_redirected and is_page(reply.body):
        raise RemoteError("it redirects to a page, as for a login. Check the URL, and any proxy.", "page")
    if re.match(rb"\s*<(!doctype )?html", reply.body, re.IGNORECASE):
        raise Unwanted("it answered with a web page. Check that the URL is that of a webhook.", "page")
    if reply.tells_of_fault():
        remedy = "Check the URL; the service may need its Apprise URL."
        raise Unwanted(f"it answered {reply.status}, but with an error in the body. {remedy}", "reply")
