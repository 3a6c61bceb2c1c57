"""Takes secrets out of messages. Servers, the clouds' clients and plugins all quote what they were given."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

_SHORTEST = 6  # To blank a shorter option would only garble the message.
_SECRET_NAME = re.compile(
    r"key|secret|token|password|credential|connection_string|authorization|headers", re.I
)
_SECRET_IN_URL = re.compile(r"(?<=://)[^/\s]*(?=@)|(?<=[?&])[\w-]+=[^\s'\"]+")


def blanked(text: str, secrets: Iterable[str]) -> str:
    """The text with `***` for these secrets, and for the login and the query of any URL."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):  # One may hold another.
        text = text.replace(secret, "***")
    return _SECRET_IN_URL.sub("***", text)


def secrets_among(*tables: Mapping[str, object], known: Iterable[str] = ()) -> set[str]:
    """The `known` ones, and the options that are secrets by their name or by that of their table."""
    found = [*known, *(secret for table in tables for secret in _by_name(table, is_secret=False))]
    return {secret for secret in map(str.strip, found) if len(secret) >= _SHORTEST}


def _by_name(option: object, is_secret: bool) -> Iterator[str]:
    if isinstance(option, Mapping):
        for name, value in option.items():
            yield from _by_name(value, is_secret or bool(_SECRET_NAME.search(str(name))))
    elif is_secret and isinstance(option, str) and not os.path.isfile(option):  # A key file's path is none.
        yield option
