"""Parsers for single settings. Each takes what a flag, a variable or TOML gave, and raises ConfigError."""

import math
import os
import re
from collections.abc import Callable

from tbwatch.common.text import absolute_path, as_unicode, suggestion
from tbwatch.config.settings import Address
from tbwatch.errors import ConfigError
from tbwatch.selection import Shard
from tbwatch.verdict import EVENTS, TOLD_BY_DEFAULT, Kind

_NUMBER = r"(\d+\.?\d*|\.\d+)"
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_LONGEST = 100 * 365 * 86400  # Timers refuse much more.
_LABEL_KEY = re.compile(r"(?!__)[A-Za-z_][A-Za-z0-9_]*")
_TAKEN_LABEL_KEYS = ("source", "run", "tag")


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ConfigError(f"expected text, not {_kind_of(value)}. Write one value, in quotes.")
    if not value or "\0" in value:
        raise ConfigError(f"{value!r} cannot be used. Give a value, or leave the setting out.")
    return value


def name(value: object) -> str:
    return _stored_text(text(value))


def path(value: object) -> str:
    return absolute_path(text(value))


def local_file(target: str, example: str) -> str:
    if not target:
        raise ConfigError(f"no file was named. Write it as in {example}.")
    if "://" in target:
        raise ConfigError(f"the target is a local path, not a URL. Write it as in {example}.")
    path = absolute_path(target)
    if os.path.isdir(path) or target.endswith(("/", os.sep)):
        raise ConfigError(f"{path} is a directory. Name a file, as in {example}.")
    return path


def texts(value: object) -> tuple[str, ...]:
    return tuple(text(item) for item in as_list(value))


def globs(value: object) -> tuple[str, ...]:
    return tuple(name(item) for item in as_list(value))


def as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def boolean(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ConfigError(f"{value!r} is neither true nor false. Write one of those.")
    return word in ("true", "yes", "on", "1")


def duration(value: object) -> float:
    if isinstance(value, float) and value >= 0:
        seconds = value
    elif match := re.fullmatch(rf"{_NUMBER}\s*(ms|s|m|h|d|)", str(value).strip().lower()):
        seconds = float(match[1]) * _SECONDS[match[2]]
    else:
        raise ConfigError(f"{value!r} is not a duration. Write seconds, or as in 100ms, 30s, 2m, 1h or 7d.")
    return min(seconds, _LONGEST)


def period(value: object) -> float:
    if (seconds := duration(value)) < 0.001:
        raise ConfigError(f"{value!r} is too short. Give 1ms or more.")
    return seconds


def duration_or_forever(value: object) -> float:
    return math.inf if str(value).strip().lower() in ("forever", "inf") else duration(value)


def size(value: object) -> int:
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", str(value).strip().lower())
    if not match or match[2] not in _BYTES:
        raise ConfigError(f"{value!r} is not a size. Write bytes, or as in 512KiB or 64MiB.")
    if not 2**10 <= (count := float(match[1]) * _BYTES[match[2]]) <= 2**31:
        raise ConfigError(f"{value!r} is out of range. Give 1KiB to 2GiB.")
    return int(count)


def positive_integer(value: object) -> int:
    if not re.fullmatch(r"[1-9]\d{0,17}", str(value)):
        raise ConfigError(f"{value!r} is not a count. Give a whole number, 1 or more.")
    return int(str(value))


def address(value: object) -> Address | None:
    if value is False or str(value).strip().lower() == "off":
        return None
    match = re.fullmatch(r"(?:\[([0-9A-Za-z:.%]+)\]|([A-Za-z0-9_.-]+)):(\d{1,5})", str(value).strip())
    if not match or int(match[3]) > 65535:
        raise ConfigError(
            f"{value!r} is not HOST:PORT. Write 127.0.0.1:9606, 0.0.0.0:9606 for every interface, or off."
        )
    return Address(match[1] or match[2], int(match[3]))


def shard(value: object) -> Shard:
    match = re.fullmatch(r"([0-9]{1,9})\s*/\s*([0-9]{1,9})", str(value).strip())
    if not match or int(match[1]) >= int(match[2]):
        raise ConfigError(f"{value!r} is not I/N with I from 0 to N-1. Three shards are 0/3, 1/3 and 2/3.")
    return Shard(int(match[1]), int(match[2]))


def scheduler(value: object) -> str:
    match = re.fullmatch(r"((tcp|tls|ws|wss)://)?([\w.-]+|\[[\w:.]+\]):([0-9]{1,5})/?", text(value).strip())
    if not match or int(match[4]) > 65535:
        raise ConfigError("that is not a scheduler's address. Write it as in tcp://scheduler:8786.")
    return match[0].rstrip("/")


def one_of(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if (word := text(value).strip().lower()) not in choices:
            raise ConfigError(f"{value!r} is not a choice. {suggestion(word, choices)}")
        return word

    return parse


def events(value: object) -> frozenset[str]:
    """`default` and `all` stand for several."""
    groups = {"default": TOLD_BY_DEFAULT, "all": frozenset(EVENTS)}
    return frozenset().union(*(groups.get(word, {word}) for word in _words(value, [*EVENTS, *groups])))


def kinds(value: object) -> frozenset[str]:
    return frozenset(_words(value, list(Kind)))


def _words(value: object, choices: list[str]) -> list[str]:
    words = " ".join(texts(value)).lower().replace(",", " ").replace("-", "_").split()
    for word in words:
        if word not in choices:
            raise ConfigError(f"{word!r} is not known. {suggestion(word, choices)}")
    return words


def labels(value: object) -> dict[str, str]:
    """A table, or any number of `KEY=VALUE`."""
    pairs = value.items() if isinstance(value, dict) else map(_pair, texts(value))
    parsed = {}
    for key, label in pairs:
        # Labels go to every sink, and Prometheus is the strictest.
        if not _LABEL_KEY.fullmatch(key):
            raise ConfigError(
                f"{key!r} cannot be a label's key. Use letters, digits and _, starting with a letter."
            )
        if key in _TAKEN_LABEL_KEYS:
            raise ConfigError(f"every point already has a {key!r}. Give the label another key.")
        if not isinstance(label, str | int) or isinstance(label, bool):
            raise ConfigError(f"the label {key!r} is {_kind_of(label)}. Put its value in quotes.")
        parsed[key] = _stored_text(str(label))
    return parsed


def _pair(label: str) -> tuple[str, str]:
    key, equals, value = label.partition("=")
    if not equals:
        raise ConfigError("a label has no '='. Write KEY=VALUE, as in team=vision.")
    return key.strip(), value


def _stored_text(value: str) -> str:
    """Arguments and variables can hold bytes that are not UTF-8."""
    return as_unicode(value) if re.search("[\udc80-\udcff]", value) else value


def _kind_of(value: object) -> str:
    kinds = {list: "a list", dict: "a table", bool: "true or false", int: "a number", float: "a number"}
    return kinds.get(type(value), "a date or time")
