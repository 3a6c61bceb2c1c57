"""The flat form of a config, and its limits. Every value leaves the package through here."""

import json
import math
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tbwatch.common.text import printable
from tbwatch.events.hparams.secrets import BLANK, is_secret, without_secrets
from tbwatch.model import HparamValue

LARGEST_FILE = 1 << 20  # Bytes, of a file or a summary.
LARGEST_FLAT = 256 << 10  # Bytes, as JSON.
MOST_KEYS = 5000
DEEPEST = 64
LONGEST_KEY = 500
LONGEST_VALUE = 8000
_SHORT = LONGEST_KEY // 6  # Not even escapes make it longer than a key.

TOO_DEEP = f"they are nested more than {DEEPEST} deep"
_TOO_LARGE = f"their flat form takes more than {LARGEST_FLAT >> 10} KiB"
_TOO_LONG = f"a key is longer than {LONGEST_KEY} characters"

_LABEL_TABLES = ("id2label", "label2id")  # Transformers' have a key for each class.
_MOST_LABELS = 20
_CLASS = re.compile(r"<class '([\w.]+)'>")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,16}(?=>)")  # It would differ between any two runs.


class Unreadable(Exception):
    """Says why a config is left out, and never quotes it."""

    def sentence(self, place: str) -> str:
        return f"The hyperparameters in {printable(place)} are left out: {self}."


def check_size(data: bytes) -> None:
    if len(data) > LARGEST_FILE:
        raise Unreadable(f"they take more than {LARGEST_FILE >> 20} MiB")


def flat(tree: object, prefix: str = "") -> dict[str, HparamValue]:
    if tree is None:
        return {}
    if not isinstance(tree, dict):
        raise Unreadable("they are no mapping of names to values")
    values: dict[str, HparamValue] = {}
    size = 0
    try:
        for count, (key, value) in enumerate(_leaves(tree, prefix, 1)):
            if count == MOST_KEYS:
                raise Unreadable(f"they have more than {MOST_KEYS:,} keys")
            if (size := size + len(key)) > LARGEST_FLAT:
                raise Unreadable(_TOO_LARGE)
            values[fit_key(key)] = BLANK if is_secret(key, value) else _fit_value(value)
    except RecursionError:  # In spelling a list.
        raise Unreadable(TOO_DEEP) from None
    for key, value in values.items():  # Variables, as Kubernetes lists them.
        if key.endswith("/value") and is_secret(str(values.get(f"{key[:-6]}/name")), value):
            values[key] = BLANK
    if len(json.dumps(values)) > LARGEST_FLAT:
        raise Unreadable(_TOO_LARGE)
    return values


def _leaves(tree: dict[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    if depth > DEEPEST:
        raise Unreadable(TOO_DEEP)
    if len(prefix) > LONGEST_KEY:  # Else each key below would repeat it.
        raise Unreadable(_TOO_LONG)
    for name, value in tree.items():
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))  # As Lightning does.
        if isinstance(value, dict) and not (name in _LABEL_TABLES and len(value) > _MOST_LABELS):
            yield from _leaves(value, f"{prefix}{name}/", depth + 1)
        elif len(key := f"{prefix}{name}") > LONGEST_KEY:
            raise Unreadable(_TOO_LONG)
        else:
            yield key, value


@lru_cache(maxsize=2048)  # The runs of a sweep have the same keys, and most short texts too.
def fit_key(key: str) -> str:
    return _fit_text(key, LONGEST_KEY)


def _fit_value(value: object) -> HparamValue:
    """What strict JSON and every store can hold stays, and the rest becomes text."""
    if value is None or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    text = str(value)
    if "<" in text:
        text = _ADDRESS.sub("", _CLASS.sub(r"\1", text))
    return fit_key(text) if len(text) <= _SHORT else _fit_text(text, LONGEST_VALUE)


def _fit_text(text: str, longest: int) -> str:
    data = without_secrets(text).replace("\0", r"\x00").encode(errors="backslashreplace")
    text = data.decode()
    # The checksum keeps apart two texts that differ only in what is cut.
    return text if len(text) <= longest else f"{text[: longest - 9]}…{zlib.crc32(data):08x}"
