"""The sink's authentication and extra headers, from its variables or the keys of its [[sink]] table."""

import base64
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tbwatch.common.text import decoded
from tbwatch.config import values
from tbwatch.config.layers import parse
from tbwatch.errors import ConfigError, explain
from tbwatch.sinks.credentials import Credentials
from tbwatch.sinks.headers import headers, secrets_in
from tbwatch.sinks.protocol import SinkContext
from tbwatch.sinks.web import Access

_PREFIX = "TBWATCH_REMOTE_WRITE_"


class Login:
    KEYS = (*Credentials.KEYS, "username", "password_file", "headers")
    secrets_go = f"a login goes in {_PREFIX}USERNAME and {_PREFIX}PASSWORD"

    def __init__(self, context: SinkContext) -> None:
        def setting(key: str, parser: Callable[[object], object]) -> Any:
            if key in context.options:
                return parse(parser, context.options[key], key)
            given = os.environ.get(variable := _PREFIX + key.upper(), "").strip()
            return parse(parser, given, variable) if given else None

        self._credentials = Credentials(context, "remote-write")
        self._username: str | None = setting("username", _username)
        self._password_file: str | None = setting("password_file", values.path)
        self._headers: dict[str, str] = setting("headers", headers) or {}

    def read(self) -> Access:
        """Reads the files anew, so a corrected secret needs no restart."""
        access, password = self._credentials.read(), self._password()
        has_own_header = "authorization" in map(str.lower, self._headers)
        if bool(access.headers) + bool(self._username) + has_own_header > 1:
            raise ConfigError(
                "Remote write takes a token, a username or an Authorization header. Give only one of them."
            )
        if password and not self._username:
            raise ConfigError(f"Remote write has a password but no user. Set {_PREFIX}USERNAME or username.")
        sent, if_denied = {**self._headers, **access.headers}, access.if_denied
        if self._username:
            login = f"{self._username}:{password}".encode(errors="surrogateescape")
            sent["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
            if_denied = (
                f"Check the username, and the password in {self._password_file or _PREFIX + 'PASSWORD'}."
            )
        elif not access.headers:
            if_denied = f"Set {_PREFIX}TOKEN, or _USERNAME and _PASSWORD. A tenant goes in {_PREFIX}HEADERS."
        secrets = [*access.secrets, password, *secrets_in(sent)]
        return replace(access, headers=sent, secrets=secrets, if_denied=if_denied)

    def _password(self) -> str:
        if not self._password_file:
            return os.environ.get(_PREFIX + "PASSWORD", "").rstrip("\r\n")
        try:
            password = decoded(Path(self._password_file).read_bytes(), errors="replace").strip()
        except OSError as error:
            raise ConfigError(
                f"Cannot read the password file {self._password_file}: {explain(error)} Check the path."
            ) from None
        if not password:
            raise ConfigError(f"The password file {self._password_file} is empty. Put the password in it.")
        return password


def _username(value: object) -> str:
    name = values.text(str(value) if type(value) is int else value)  # Grafana Cloud's users are numbers.
    if ":" in name:
        raise ConfigError(f"it has a colon. Give the name alone, and the password in {_PREFIX}PASSWORD.")
    return name
