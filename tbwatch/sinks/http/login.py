"""How a sink gets in: a token, a user or headers, and TLS. No message here quotes a secret."""

import base64
import os
import re
import ssl
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from tbwatch.config import values
from tbwatch.config.layers import parse
from tbwatch.config.tokens import read_secret, read_token
from tbwatch.errors import ConfigError, explain
from tbwatch.sinks.options import refuse_unknown_options, variable
from tbwatch.sinks.protocol import SinkContext

_BEARER = ("Authorization", "Bearer ")
_OF_THE_BODY = ("content-encoding", "content-length", "content-type", "transfer-encoding")
_SHORTEST_SECRET = 4  # Taking a tenant "1" out of messages would garble them.


class Login:
    """It is made anew for each `open`, so a corrected secret or a renewed certificate needs no restart."""

    def __init__(
        self,
        tls: ssl.SSLContext,
        *,
        ca_goes_in: str,
        if_denied: str,  # The remedy, as a sentence.
        user: tuple[str, str] | None = None,  # The name and the password.
        token: str | None = None,
        token_header: tuple[str, str] = _BEARER,  # Its name, and what stands before the token.
        headers: Mapping[str, str] | None = None,  # Any of them may be a secret.
    ) -> None:
        self.tls, self.ca_goes_in, self.if_denied = tls, ca_goes_in, if_denied
        self.headers = dict(headers or {})
        self.secrets: list[str] = []
        if user:
            encoded = base64.b64encode(":".join(user).encode(errors="surrogateescape")).decode()
            self.headers["Authorization"], self.secrets = f"Basic {encoded}", [user[1] or user[0]]
        elif token:
            self.headers[token_header[0]], self.secrets = token_header[1] + token, [token]
        # Also without a scheme such as "Bearer".
        parts = (part for text in self.headers.values() for part in (text, text.rpartition(" ")[2]))
        self.secrets += (part for part in parts if len(part) >= _SHORTEST_SECRET)


class LoginSettings:
    """From the keys of a [[sink]] table, or else from `TBWATCH_<KIND>_*`. The sink has no other keys."""

    def __init__(self, context: SinkContext, kind: str, *, has_users: bool = False) -> None:
        prefix = self._prefix = f"TBWATCH_{kind.upper().replace('-', '_')}_"
        parsers: dict[str, Callable[[Any], object]] = {"token_file": values.path, "ca_file": values.path}
        self.secrets_go, self._if_anonymous = f"a token goes in {prefix}TOKEN", f"Set {prefix}TOKEN."
        if has_users:
            parsers |= {"username": self._username, "password_file": values.path, "headers": header_table}
            self.secrets_go = f"a login goes in {prefix}USERNAME and {prefix}PASSWORD"
            self._if_anonymous = (
                f"Set {prefix}TOKEN, or _USERNAME and _PASSWORD. A tenant goes in {prefix}HEADERS."
            )
        refuse_unknown_options(context, parsers)
        self._given = {
            key: parse(parser, context.options[key], key)
            if key in context.options
            else variable(prefix + key.upper(), parser)
            for key, parser in parsers.items()
        }

    def read(self, token_header: tuple[str, str] = _BEARER) -> Login:
        given, prefix = self._given, self._prefix
        token, user = read_token(given["token_file"], prefix + "TOKEN"), self._user()
        headers = given.get("headers") or {}
        if bool(token) + bool(user) + ("authorization" in map(str.lower, headers)) > 1:
            raise ConfigError("The sink takes a token, a username or an Authorization header. Give only one.")
        if_denied = self._if_anonymous
        if user:
            where = given["password_file"] or prefix + "PASSWORD"
            if_denied = f"Check the username, and the password in {where}."
        elif token:
            if_denied = f"Check the token in {given['token_file'] or prefix + 'TOKEN'}."
        return Login(
            trusting(given["ca_file"]),
            ca_goes_in=f"{prefix}CA_FILE or ca_file",
            if_denied=if_denied,
            user=user,
            token=token,
            token_header=token_header,
            headers=headers,
        )

    def _user(self) -> tuple[str, str] | None:
        if "username" not in self._given:
            return None
        name, path = self._given["username"], self._given["password_file"]
        password = read_secret(path, "password") if path else os.environ.get(self._prefix + "PASSWORD", "")
        if (password := password.rstrip("\r\n")) and not name:
            raise ConfigError(f"The sink has a password but no user. Set {self._prefix}USERNAME or username.")
        return (name, password) if name else None

    def _username(self, value: object) -> str:
        name = values.text(str(value) if type(value) is int else value)  # Grafana Cloud's users are numbers.
        if ":" in name:
            remedy = f"Give the name alone, and the password in {self._prefix}PASSWORD."
            raise ConfigError(f"it has a colon. {remedy}")
        return name


def trusting(ca_file: str | None) -> ssl.SSLContext:
    """The certificates in that file, else the system's."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate." if isinstance(error, ssl.SSLError) else explain(error)
        raise ConfigError(f"Cannot use the CA file {ca_file}: {cause} Check the path.") from None


def add_certificate(tls: ssl.SSLContext, certificate: str, key: str | None, remedy: str) -> None:
    try:
        tls.load_cert_chain(certificate, key, password="")  # Else OpenSSL asks for one at the terminal.
    except OSError as error:
        is_unfit = isinstance(error, ssl.SSLError)
        cause = "they must be a matching pair in PEM, unencrypted." if is_unfit else explain(error)
        raise ConfigError(
            f"Cannot use the client certificate {certificate} and its key: {cause} {remedy}"
        ) from None


def pairs(text: str) -> dict[str, str]:
    """`KEY=VALUE,KEY=VALUE` with percent-encoding, as OpenTelemetry's variables have it."""
    split = [item.partition("=") for item in text.split(",") if item.strip()]
    if not all(key.strip() and equals for key, equals, _ in split):
        raise ConfigError("an item is not KEY=VALUE. Put commas between items, and write %2C for any other.")
    return {unescaped(key.strip()): unescaped(value.strip()) for key, _, value in split}


def unescaped(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def header_table(value: object) -> dict[str, str]:
    """From a table, or from text as for `pairs`."""
    if not isinstance(value, dict | str):
        raise ConfigError('expected a table. Write it as in { X-Scope-OrgID = "team" }.')
    table = value if isinstance(value, dict) else pairs(value)
    for name, text in table.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ConfigError(
                "a header's name is not valid. Use letters, digits and -, then = and the value."
            )
        if name.lower() in _OF_THE_BODY:
            raise ConfigError(f"tbwatch sets {name} itself. Leave it out.")
        if not isinstance(text, str) or not re.fullmatch("[ -~]*", text):
            raise ConfigError(f"the value of {name} cannot be sent. Give ASCII text, on one line.")
    return {name: text.strip() for name, text in table.items()}
