"""Checks of a SinkContext that the built-in sinks share."""

import os
from collections.abc import Collection

from tbwatch.config.options import SINK_KEYS
from tbwatch.errors import ConfigError
from tbwatch.sinks.protocol import SinkContext
from tbwatch.text import absolute_path, suggestion


def refuse_unknown_options(context: SinkContext, known: Collection[str] = ()) -> None:
    for key in context.options:
        if key not in known:
            raise ConfigError(f"unknown key '{key}'. {suggestion(key, {*SINK_KEYS, *known})}")


def file_target(context: SinkContext, example: str) -> str:
    """The target as an absolute path."""
    if not context.target:
        raise ConfigError(f"no file was named. Write it as in {example}.")
    if "://" in context.target:
        raise ConfigError(f"the target is a local path, not a URL. Write it as in {example}.")
    path = absolute_path(context.target)
    if os.path.isdir(path) or context.target.endswith(("/", os.sep)):
        raise ConfigError(f"{path} is a directory. Name a file, as in {example}.")
    return path
