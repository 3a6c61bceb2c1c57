"""Reads a token or a password from a file or a variable. No message quotes it."""

import os
import re

from tbwatch.common.text import decoded
from tbwatch.errors import ConfigError, explain

_LONGEST = 8192
_LARGEST_FILE = 4 * _LONGEST
_TOKEN = re.compile(rf"[!-~]{{1,{_LONGEST}}}")


def read_token(path: str | None, variable: str) -> str | None:
    """From the file if one is named, else from the variable, else from systemd's credential of that name."""
    if not path and (token := os.environ.get(variable, "").strip()):
        return checked_token(token, variable)
    path = path or _credential(variable)
    return checked_token(read_secret(path, "token"), f"The file {path}") if path else None


def read_secret(path: str, noun: str) -> str:
    """The one line of a file, without the white space around it."""
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the {noun} file {path}: {explain(error)} Check the path.") from None
    if len(data) > _LARGEST_FILE:
        raise ConfigError(f"The file {path} is too large to hold a {noun}. Check the path.")
    try:
        secret = decoded(data).strip()
    except UnicodeDecodeError:
        raise ConfigError(f"The {noun} file {path} is not UTF-8. Save it as UTF-8.") from None
    if not secret:
        raise ConfigError(f"The {noun} file {path} is empty. Put the {noun} in it.")
    if re.search(r"[\0-\x08\n-\x1f\ufeff]", secret):  # UTF-16 without its mark reads as text with NULs.
        raise ConfigError(
            f"The file {path} does not hold a {noun}. Give the {noun} alone, on one line, in UTF-8."
        )
    return secret


def _credential(name: str) -> str | None:
    directory = os.environ.get("CREDENTIALS_DIRECTORY")
    return path if directory and os.path.exists(path := os.path.join(directory, name)) else None


def checked_token(token: str, where: str) -> str:
    if not _TOKEN.fullmatch(token):
        raise ConfigError(
            f"{where} does not hold a token. "
            f"Give the token alone: up to {_LONGEST} ASCII characters, with no spaces or line breaks."
        )
    return token
