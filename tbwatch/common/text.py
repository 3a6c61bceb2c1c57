"""Users' text and numbers, made fit to store and to show."""

import difflib
import os
import re
from collections.abc import Iterable
from functools import lru_cache

import webencodings

from tbwatch.errors import ConfigError


def as_unicode(name: str) -> str:
    r"""A name from the operating system, with bytes that are not UTF-8 spelt `\xNN`."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")


def decoded(data: bytes) -> str:
    """A file that a user saved. Notepad and PowerShell write byte order marks, and PowerShell 5 UTF-16."""
    return str(webencodings.decode(data, "utf-8", errors="strict")[0])


def absolute_path(path: str) -> str:
    """The one spelling of a path that a user typed. Cursors hang on it."""
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise ConfigError(f"This locale cannot spell the path {path!a}. Set PYTHONUTF8=1.") from None
    return os.path.abspath(os.path.expanduser(path))


@lru_cache(maxsize=1024)
def natural_order(name: str) -> tuple[str, str]:
    """A key that compares the numbers in names as numbers, so that `run-9` comes before `run-10`."""
    return re.sub("0*([0-9]+)", lambda number: f"{len(number[1]):05}{number[1]}", name), name


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor, recolour it or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(count: int) -> str:
    return counted(count, "byte") if count < 10**6 else f"{count / 10**6:,.1f} MB"


def duration(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(int(seconds // size), unit)
    return f"{seconds:.3g} second{'' if seconds == 1 else 's'}"


def suggestion(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest of `choices`, or else `otherwise`, or else all of them."""
    names = sorted(choices)
    if nearest := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return otherwise or f"Use one of: {', '.join(names) or 'none is known'}."


def tag_name(tag: str) -> str:
    """In quotes, if its edges would not show."""
    return tag if tag and tag == tag.strip() else f"'{tag}'"
