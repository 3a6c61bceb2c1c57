"""A config that is spelt as JSON or as a Markdown table."""

import json
import math
import re
from contextlib import suppress

from tbwatch.events.hparams.flat import TOO_DEEP, Unreadable, check_size

_JSON_START = re.compile(rb'(?:\s++|<pre>|<code>|```\w*+|(?!))*+(?=\{\s*+")')  # `secrets` explains `(?!)`.
_JSON_END = ("```", "</pre>", "</code>")
_TABLE_RULE = re.compile(rb"\|.*\n[ \t]*+\|?[ \t]*+:?-++:?[ \t]*+\|[ \t]*+:?-++:?[ \t]*+\|?[ \t]*+\r?\n")
_LONGEST_HEAD = 500  # Bytes of a table's title and header.

_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)")
_WORDS = {"True": True, "true": True, "False": False, "false": False, "None": None, "null": None}
_STRING_OR_WORD = re.compile(r"""'([^'\\]*+)'|"[^"\\]*+"|True|False|None""")


def from_text(data: bytes) -> object:
    """None for any other text, which is told from its start."""
    if start := _JSON_START.match(data):
        check_size(data)
        text = data[start.end() :].decode(errors="backslashreplace")
        for end in _JSON_END:
            text = text.rstrip().removesuffix(end)
        return from_json(text)
    if rule := _TABLE_RULE.search(data, 0, _LONGEST_HEAD):
        check_size(data)
        return _from_rows(data[rule.end() :].decode(errors="backslashreplace"))
    return None


def from_json(text: str) -> object:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise Unreadable(f"the JSON is broken at line {error.lineno}, column {error.colno}") from None
    except ValueError:
        raise Unreadable("a number has thousands of digits") from None
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None


def _from_rows(text: str) -> dict[str, object]:
    """Writers escape nothing, so a value may hold `|`, and go on over several lines."""
    cells: dict[str, list[str]] = {}
    has_edges, lines = text.lstrip().startswith("|"), []
    for line in text.split("\n"):
        row = line.strip()
        name, bar, value = row.removeprefix("|").partition("|")
        if bar and row.startswith("|") == has_edges:
            lines = cells[_plain(name)] = [value]
        elif has_edges and lines and not lines[-1].rstrip().endswith("|"):
            lines.append(line)
        elif cells and not row:
            break
    return {name: typed(_plain("\n".join(v).rstrip().removesuffix("|"))) for name, v in cells.items()}


def _plain(cell: str) -> str:
    cell = cell.strip().replace(r"\|", "|")
    for mark in ("**", "`"):
        if len(cell) > 2 * len(mark) and cell.startswith(mark) and cell.endswith(mark):
            cell = cell[len(mark) : -len(mark)]
    return cell


def typed(cell: str) -> object:
    """The value that Python or JSON prints so. `007` stays text."""
    if _INTEGER.fullmatch(cell):
        return int(cell)
    return number if (number := as_float(cell)) is not None else _WORDS.get(cell, nested(cell))


def nested(text: str) -> object:
    """The mapping, or list of those, that Python prints so, if JSON has the like. Else the text."""
    if text.startswith(("{'", "[{'")):
        with suppress(Unreadable):
            return from_json(_STRING_OR_WORD.sub(_as_json, text))
    return text


def _as_json(found: re.Match[str]) -> str:
    if found[1] is not None:
        return json.dumps(found[1])
    return json.dumps(_WORDS[found[0]]) if found[0] in _WORDS else found[0]


def as_float(text: str) -> float | None:
    """A commit such as `12e4567` is no float."""
    return float(text) if len(text) < 50 and _FLOAT.fullmatch(text) and math.isfinite(float(text)) else None
