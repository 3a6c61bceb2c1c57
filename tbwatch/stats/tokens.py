"""Reads a token from a file or a variable. No message quotes it."""

import os
import re

from tbwatch.common.text import decoded
from tbwatch.errors import ConfigError, explain

_LONGEST = 8192
_TOKEN = re.compile(rf"[!-~]{{1,{_LONGEST}}}")


def read_token(path: str | None, variable: str) -> str | None:
    """From the file if one is named, else from the variable, else from systemd's credential of that name."""
    if not path and (token := os.environ.get(variable, "").strip()):
        return _checked(token, variable)
    path = path or _credential(variable)
    return _read_file(path) if path else None


def _credential(name: str) -> str | None:
    directory = os.environ.get("CREDENTIALS_DIRECTORY")
    return path if directory and os.path.exists(path := os.path.join(directory, name)) else None


def _read_file(path: str) -> str:
    try:
        with open(path, "rb") as file:
            token = decoded(file.read(4 * _LONGEST), errors="replace").strip()
    except OSError as error:
        raise ConfigError(f"Cannot read the token file {path}: {explain(error)} Check the path.") from None
    if not token:
        raise ConfigError(f"The token file {path} is empty. Put the token in it.")
    return _checked(token, f"The file {path}")


def _checked(token: str, where: str) -> str:
    if not _TOKEN.fullmatch(token):
        raise ConfigError(
            f"{where} does not hold a token. "
            f"Give the token alone: up to {_LONGEST} ASCII characters, with no spaces or line breaks."
        )
    return token
