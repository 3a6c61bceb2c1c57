"""What is worth keeping of a Python object that PyYAML dumped. Nothing is imported or called."""

import posixpath
import struct
from typing import Any

_HOLDERS = ("Namespace", "SimpleNamespace")
_NUMPY_LAYOUTS = {
    "b1": "?", "f2": "e", "f4": "f", "f8": "d",
    "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q",
}  # fmt: skip


def plain_object(tag: str, value: Any) -> object:
    """`value` is what stands under the tag, as plain data."""
    kind, _, name = tag.partition(":")
    if kind == "python/tuple" and isinstance(value, list):
        return tuple(value)
    if kind == "set" and isinstance(value, dict):
        return list(value)
    if kind in ("python/name", "python/module"):
        return name.removeprefix("builtins.")
    if kind == "python/object":
        return _of_attributes(name, value)
    if kind in ("python/object/new", "python/object/apply"):
        return _of_call(name, value if isinstance(value, dict) else {"args": value})
    return value


def _of_attributes(name: str, attributes: object) -> object:
    """The fields of a dataclass or the like. A model, with its private parts, is just its class."""
    if not isinstance(attributes, dict) or not attributes:
        return name
    if name.startswith("omegaconf."):
        return attributes.get("_content", attributes.get("_val", name))
    if name.endswith(_HOLDERS) or not any(str(key).startswith("_") for key in attributes):
        return attributes
    return name


def _of_call(name: str, call: dict[Any, Any]) -> object:
    match name.rpartition(".")[2], call:
        case _, {"dictitems": items} | {"listitems": items}:
            return items
        case "OrderedDict", {"args": [list(pairs)]} if all(type(p) is list and len(p) == 2 for p in pairs):
            return {str(key): value for key, value in pairs}
        case "PosixPath" | "PurePosixPath" | "WindowsPath" | "PureWindowsPath", {"args": [*parts]}:
            return posixpath.join("", *map(str, parts)) or "."
        case "dtype", {"args": [str(code), *_], "state": [_, str(order), *_]}:
            return f"{order}{code}"
        case "scalar", {"args": [str(dtype), bytes(data)]} if dtype[1:] in _NUMPY_LAYOUTS:
            layout = (">" if dtype[0] == ">" else "<") + _NUMPY_LAYOUTS[dtype[1:]]
            return struct.unpack(layout, data)[0] if len(data) == struct.calcsize(layout) else name
        case "_reconstruct", {"args": [str(array_class), *_]}:
            return array_class
        case "getattr", {"args": [str(owner), str(member)]}:  # An enum's member, in early releases of 3.11.
            return f"{owner.rpartition('.')[2]}.{member}"
        case _, {"state": state}:
            return _of_attributes(name, state)
        case short, {"args": [*args]} if args and all(isinstance(a, str | int | float) for a in args):
            return f"{short}({', '.join(map(repr, args))})"  # An enum's member, or a device.
    return name
