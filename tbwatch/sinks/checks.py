"""Checks of a SinkContext that the built-in sinks share."""

import importlib
from collections.abc import Collection
from typing import Any

from tbwatch.common.text import suggestion
from tbwatch.config.options import SINK_KEYS
from tbwatch.errors import ConfigError
from tbwatch.sinks.protocol import SinkContext


def refuse_unknown_options(context: SinkContext, known: Collection[str] = ()) -> None:
    for key in context.options:
        if key not in known:
            raise ConfigError(f"unknown key '{key}'. {suggestion(key, {*SINK_KEYS, *known})}")


def import_extra(module: str, extra: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"it needs tbwatch's extra '{extra}' ({error}). Run: pip install {package}"
        ) from None
