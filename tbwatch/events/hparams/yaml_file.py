"""YAML as plain data, built from the parser's events.

PyYAML's own builder refuses `!!python/` tags or runs them, and its C half crashes on deep nesting.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml

from tbwatch.events.hparams.flat import DEEPEST, LARGEST_FILE, TOO_DEEP, Unreadable
from tbwatch.events.hparams.objects import plain_object
from tbwatch.events.hparams.texts import as_float

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_RULES: Any = yaml.SafeLoader("")
_ENDS = (yaml.CollectionEndEvent, yaml.StreamEndEvent)
_STANDARD = "tag:yaml.org,2002:"
_TYPED = {f"{_STANDARD}{name}" for name in ("null", "bool", "int", "float")}
_LONGEST_NUMBER = 100
_SURROGATE = re.compile(r"(?<!\\)\\uD[89A-F][0-9A-F]{2}")  # PyYAML writes them, and libyaml refuses them.

# A value weighs its characters and a little more, and an alias as much as what it stands for.
_HEAVIEST = 2 * LARGEST_FILE
_NODE_WEIGHT = 20


def from_yaml(text: str) -> object:
    """The first document."""
    text = _SURROGATE.sub(lambda escape: "\\" + escape[0].lower(), text)
    try:
        return next(_Builder(_Loader(text)).values(0), None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise Unreadable(f"the YAML is broken{where}") from None
    except UnicodeDecodeError:  # In the escapes of a tag.
        raise Unreadable("the YAML is broken") from None


class _Builder:
    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._anchors: dict[str, tuple[object, int]] = {}
        self._weight = 0

    def values(self, depth: int) -> Iterator[object]:
        """Up to the end of the present collection."""
        if depth > DEEPEST:
            raise Unreadable(TOO_DEEP)
        while not isinstance(event := self._loader.get_event(), _ENDS):
            if isinstance(event, yaml.AliasEvent):
                yield self._alias(event)
            elif isinstance(event, yaml.NodeEvent):
                yield self._node(event, depth)

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise yaml.MarkedYAMLError(problem_mark=event.start_mark)
        value, weight = self._anchors[event.anchor]
        self._weigh(weight)
        return value

    def _node(self, event: Any, depth: int) -> object:
        before = self._weight
        self._weigh(_NODE_WEIGHT + len(event.tag or "") + len(getattr(event, "value", "")))
        if event.anchor:
            self._anchors[event.anchor] = "...", _NODE_WEIGHT  # For what holds itself.
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event.value, event.tag, is_plain=event.implicit[0])
        else:
            items = list(self.values(depth + 1))
            value = _mapping(items) if isinstance(event, yaml.MappingStartEvent) else items
        if event.tag:
            value = plain_object(event.tag.removeprefix(_STANDARD), value)
        if event.anchor:
            self._anchors[event.anchor] = value, self._weight - before
        return value

    def _weigh(self, weight: int) -> None:
        self._weight += weight
        if self._weight > _HEAVIEST:
            raise Unreadable("they have too many values, with those that aliases repeat")


def _scalar(text: str, tag: str | None, is_plain: bool) -> object:
    if tag == f"{_STANDARD}binary":
        with suppress(ValueError):
            return base64.b64decode(text)
    return _typed(text, tag) if (tag or is_plain) and len(text) <= _LONGEST_NUMBER else text


@lru_cache(maxsize=4096)  # The runs of a sweep have the same keys, and most values too.
def _typed(text: str, tag: str | None) -> object:
    """Dates stay text."""
    if not tag and (number := as_float(text)) is not None:  # To YAML 1.1, `1e-5` is text.
        return number
    tag = tag or _RULES.resolve(yaml.ScalarNode, text, (True, False))
    if tag in _TYPED:
        with suppress(ValueError, LookupError):  # It is not what its tag says.
            return _RULES.yaml_constructors[tag](_RULES, yaml.ScalarNode(tag, text))
    return text


def _mapping(items: list[object]) -> dict[object, object]:
    merged: dict[object, object] = {}
    own: dict[object, object] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        bases = value if isinstance(value, list) else [value]
        if key == "<<" and all(isinstance(base, dict) for base in bases):
            for base in reversed(bases):
                merged |= base
        else:
            own[key if type(key) is int else str(key)] = value
    return merged | own
