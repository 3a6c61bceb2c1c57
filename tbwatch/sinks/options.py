"""Reads and checks what a built-in sink is given: its keys, its variables and its extra."""

import importlib
import os
from collections.abc import Callable, Collection
from typing import Any

from tbwatch.common.text import suggestion
from tbwatch.config.layers import parse
from tbwatch.config.options import SINK_KEYS
from tbwatch.errors import ConfigError
from tbwatch.sinks.protocol import SinkContext


def refuse_unknown_options(context: SinkContext, known: Collection[str] = ()) -> None:
    for key in context.options:
        if key not in known:
            raise ConfigError(f"unknown key '{key}'. {suggestion(key, {*SINK_KEYS, *known})}")


def variable(name: str, parser: Callable[[Any], object] = str) -> Any:
    """None if it is unset or empty."""
    given = os.environ.get(name, "").strip()
    return parse(parser, given, name) if given else None


def import_extra(module: str, extra: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(
            f"it needs tbwatch's extra '{extra}' ({error}). Run: pip install {package}"
        ) from None
