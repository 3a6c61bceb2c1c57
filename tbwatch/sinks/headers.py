"""Extra HTTP headers that a user gives. Any of them may be a secret, so no message quotes one."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from tbwatch.errors import ConfigError

_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VALUE = re.compile(r"[ -~]*")
_OF_THE_BODY = ("content-encoding", "content-length", "content-type", "transfer-encoding")
_SHORTEST_SECRET = 4  # Taking a tenant "1" out of messages would garble them.


def pairs(value: object) -> dict[str, str]:
    """`KEY=VALUE,KEY=VALUE` with percent-encoding, as OpenTelemetry's variables have it."""
    split = [item.partition("=") for item in str(value).split(",") if item.strip()]
    if not all(key.strip() and equals for key, equals, _ in split):
        raise ConfigError("an item is not KEY=VALUE. Put commas between items, and write %2C for any other.")
    return {unquote(key.strip()): unquote(text.strip()) for key, _, text in split}


def headers(value: object) -> dict[str, str]:
    """A table, or text as for `pairs`."""
    if not isinstance(value, dict | str):
        raise ConfigError('expected a table. Write it as in { X-Scope-OrgID = "team" }.')
    table = value if isinstance(value, dict) else pairs(value)
    for name, text in table.items():
        if not _NAME.fullmatch(name):
            raise ConfigError(
                "a header's name is not valid. Use letters, digits and -, then = and the value."
            )
        if name.lower() in _OF_THE_BODY:
            raise ConfigError(f"tbwatch sets {name} itself. Leave it out.")
        if not isinstance(text, str) or not _VALUE.fullmatch(text):
            raise ConfigError(f"the value of {name} cannot be sent. Give ASCII text, on one line.")
    return {name: text.strip() for name, text in table.items()}


def secrets_in(table: Mapping[str, str]) -> list[str]:
    """The values, also without a scheme such as "Bearer"."""
    found = (part for text in table.values() for part in (text, text.rpartition(" ")[2]))
    return [secret for secret in found if len(secret) >= _SHORTEST_SECRET]
