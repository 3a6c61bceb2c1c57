"""Checks of a SinkContext that the built-in sinks share."""

from collections.abc import Collection

from tbwatch.config.options import SINK_KEYS
from tbwatch.errors import ConfigError
from tbwatch.sinks.protocol import SinkContext
from tbwatch.text import suggestion


def refuse_unknown_options(context: SinkContext, known: Collection[str] = ()) -> None:
    for key in context.options:
        if key not in known:
            raise ConfigError(f"unknown key '{key}'. {suggestion(key, {*SINK_KEYS, *known})}")
