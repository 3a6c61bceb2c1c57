"""Reads a token from a file or a variable. No message quotes it."""

import os
import re

from tbwatch.errors import ConfigError, explain
from tbwatch.text import decoded

_LONGEST = 8192
_TOKEN = re.compile(rf"[!-~]{{1,{_LONGEST}}}")


def read_token(path: str | None, variable: str) -> str | None:
    """The token in the file if one is named, else in the variable."""
    if path is None:
        token = os.environ.get(variable, "").strip()
        return _checked(token, variable) if token else None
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
