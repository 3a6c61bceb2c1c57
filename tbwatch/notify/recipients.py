"""Whom to tell. A URL is a secret, so nothing here shows more of it than a webhook's host or a scheme."""

import hashlib
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from tbwatch.errors import ConfigError, RemoteError
from tbwatch.notify.channel import Channel
from tbwatch.notify.messages import Message

# As a chat, a mail, a word processor or an environment file leaves them.
_WRAPPING = " \t\r\n\ufeff\u200b\u00a0\"'`<>\u2018\u2019\u201c\u201d"
_MISTAKES = {
    r"^(?![a-zA-Z0-9]+://)": "it has no scheme. Write it as in https://HOST/PATH or ntfy://TOPIC.",
    r"\s|[,;]\w+://": "it has a space, a line break or a second URL. Give one at a time; a space is %20.",
    r"\$[{(]|/\$[A-Z_]+\b|\{\{|(\.\.\.|\u2026)$": "it has a variable or a placeholder. Put in the value.",
    r"&amp;": "it has &amp;, as on a web page. Write & in its place.",
    r'[<>|"]': 'it has a <, >, | or ". Give the bare URL, and percent-encode any that belongs to it.',
}


@dataclass(frozen=True)
class Recipient:
    key: str
    name: str
    _channel: Channel

    def send(self, message: Message) -> None:
        """Raises only RemoteError, with no part of the URL."""
        try:
            self._channel.send(message)
        except RemoteError:
            raise
        except ConfigError as error:
            raise RemoteError(str(error), "settings") from None
        except Exception as error:
            kind = type(error).__name__
            raise RemoteError(f"sending ended in {kind}. Check the URL.", kind, may_pass=True) from None


def recipients_of(urls: Sequence[str]) -> list[Recipient]:
    recipients: dict[str, Recipient] = {}
    for number, given in enumerate(urls, 1):
        try:
            url = _cleaned(given)
            channel = _channel(url)
        except ConfigError as error:
            which = "The URL to notify" if len(urls) == 1 else f"URL {number} of the {len(urls)} to notify"
            raise ConfigError(f"{which} cannot be used: {error}") from None
        taken = {recipient.name for recipient in recipients.values()}
        names = (channel.name if n == 1 else f"{channel.name}-{n}" for n in count(1))
        # A slow hash, since a topic or a password may be short enough to guess.
        key = hashlib.pbkdf2_hmac("sha256", url.encode(), b"tbwatch recipient", 20_000, 12).hex()
        recipients.setdefault(key, Recipient(key, next(name for name in names if name not in taken), channel))
    return list(recipients.values())


def _cleaned(given: str) -> str:
    if not (url := given.strip(_WRAPPING)):
        raise ConfigError("it is empty. If it comes from a variable, check that this is set.")
    for pattern, cause in _MISTAKES.items():
        if re.search(pattern, url):
            raise ConfigError(cause)
    if not url.isprintable():
        raise ConfigError("it has a character that does not show. Copy it again.")
    scheme, _, rest = url.partition(":")
    return f"{scheme.lower()}:{rest}"


def _channel(url: str) -> Channel:
    for library in ("apprise", "oauthlib", "requests_oauthlib", "urllib3"):  # Their logs quote URLs.
        logger = logging.getLogger(library)
        logger.handlers, logger.propagate = logger.handlers or [logging.NullHandler()], False
    if url.startswith(("http://", "https://")):
        from tbwatch.notify.webhook import Webhook

        return Webhook(url)
    from tbwatch.notify.service import Service

    return Service(url)
