"""Picks a package's compiled core, or else its twin in Python."""

import importlib
import os
from contextlib import suppress
from functools import cache
from types import ModuleType


def compiled_or_reference(package: str) -> ModuleType:
    """`_core` if it was built, unless TBWATCH_DECODER is `python`."""
    return _load(package, os.environ.get("TBWATCH_DECODER") != "python")


@cache
def _load(package: str, wants_core: bool) -> ModuleType:
    if wants_core:
        with suppress(ImportError):
            return importlib.import_module(f"{package}._core")
    return importlib.import_module(f"{package}.reference")
