"""Checks storage options. The clients themselves ignore a misspelt one, or fail on it much later."""

from collections.abc import Mapping
from typing import Any

from tbwatch.common.text import suggestion
from tbwatch.errors import ConfigError

_TIMEOUT = 30.0
_KINDS = {str: "text in quotes", bool: "true or false", dict: "a table"}


def checked(options: Mapping[str, Any], **kinds: tuple[type, ...]) -> tuple[dict[str, Any], float]:
    """The client's own options, and the timeout. No message shows a value."""
    own: dict[str, Any] = {
        name: value.strip() if isinstance(value, str) else value for name, value in options.items()
    }
    timeout = own.pop("timeout", _TIMEOUT)
    if type(timeout) not in (int, float) or not 0 < timeout <= 3600:
        raise ConfigError("storage_options: timeout is a number of seconds, up to 3600, as in timeout = 30.")
    for name, value in own.items():
        if name not in kinds:
            raise ConfigError(
                f"storage_options: unknown key '{name}'. {suggestion(name, [*kinds, 'timeout'])}"
            )
        if not isinstance(value, kinds[name]):
            expected = " or ".join(_KINDS[kind] for kind in kinds[name] if kind in _KINDS)
            raise ConfigError(f"storage_options: {name} must be {expected}.")
    own = {name: value for name, value in own.items() if value != ""}
    if ("key" in own) != ("secret" in own):
        raise ConfigError("the key's id and its secret go together. Give both, or neither.")
    return own, timeout
