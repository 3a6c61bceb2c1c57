"""A rule's memory as JSON: a dataclass of numbers and arrays of them, by name."""

import sys
from array import array
from base64 import b64decode, b64encode
from math import isfinite
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

Numbers: TypeAlias = "array[float]"


def numbers() -> Numbers:
    return array("d")


def pack(memory: object) -> dict[str, Any]:
    return {name: _packed(value) for name, value in vars(memory).items()}


def unpack(kind: type[T], saved: dict[str, Any]) -> T:
    memory = kind()
    for name, value in saved.items():
        if isinstance(getattr(memory, name), array):
            value = _little_endian(array("d", b64decode(value)))
        elif isinstance(value, str):
            value = float(value)
        setattr(memory, name, value)
    return memory


def plain(number: float) -> float | str:
    """JSON has no NaN and no infinity. `float` reads either form."""
    return number if isfinite(number) else repr(number)


def _packed(value: Any) -> Any:
    if isinstance(value, array):
        return b64encode(_little_endian(value)).decode()
    return plain(value) if isinstance(value, float) else value


def _little_endian(values: Numbers) -> Numbers:
    if sys.byteorder == "big":
        values = values[:]
        values.byteswap()
    return values
