"""What counts as a scalar, told with TensorBoard's own protobuf classes."""

import re
import struct
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from tensorboard.compat.proto import types_pb2 as types
from tensorboard.compat.proto.event_pb2 import Event

from tbwatch.events.decode.framing import has_too_many_values

_CONFIG_TAG = re.compile("config|args|hparams|hyperparameters", re.IGNORECASE | re.ASCII)


class Value(NamedTuple):
    tag: str
    number: float | None  # None if it is no scalar, whatever has been declared.
    declares: bool  # Its metadata names the scalars plugin.
    needs_declaration: bool  # A tensor that names no plugin.
    is_hparams: bool = False


# Per type: its struct format in `tensor_content`, and its typed field.
_NUMERIC_TYPES = {
    types.DT_HALF: ("<e", "half_val"),
    types.DT_BFLOAT16: ("<H", "half_val"),
    types.DT_FLOAT: ("<f", "float_val"),
    types.DT_DOUBLE: ("<d", "double_val"),
    types.DT_INT8: ("<b", "int_val"),
    types.DT_INT16: ("<h", "int_val"),
    types.DT_INT32: ("<i", "int_val"),
    types.DT_INT64: ("<q", "int64_val"),
    types.DT_UINT8: ("<B", "int_val"),
    types.DT_UINT16: ("<H", "int_val"),
    types.DT_UINT32: ("<I", "uint32_val"),
    types.DT_UINT64: ("<Q", "uint64_val"),
    types.DT_BOOL: ("<?", "bool_val"),
}


def parse_event(payload: bytes) -> tuple[int, float, list[Value]] | None:
    """An event's step, wall time and values; None if the payload is no valid Event, or has too many."""
    if has_too_many_values(payload):
        return None
    try:
        event = Event.FromString(payload)
    except (DecodeError, UnicodeDecodeError):
        return None
    return event.step, event.wall_time, [_value(value) for value in event.summary.value]


def has_hparams(values: list[Value]) -> bool:
    return any(value.is_hparams for value in values)


def is_config_text(value: Any) -> bool:
    """TensorFlow 1 names a tag's plugin only once. Its other summaries of strings have several."""
    if value.tensor.dtype != types.DT_STRING or not _CONFIG_TAG.search(value.tag):
        return False
    plugin = value.metadata.plugin_data.plugin_name
    return plugin == "text" or (not plugin and _has_one_element(value.tensor))


def _value(value: Any) -> Value:
    plugin = value.metadata.plugin_data.plugin_name
    kind = value.WhichOneof("value")
    declares = plugin == "scalars"
    is_hparams = plugin == "hparams" or (kind == "tensor" and is_config_text(value))
    if kind == "tensor" and (declares or not plugin):
        return Value(value.tag, _only_element(value.tensor), declares, not declares, is_hparams)
    number = value.simple_value if kind == "simple_value" else None
    return Value(value.tag, number, declares, needs_declaration=False, is_hparams=is_hparams)


def _has_one_element(tensor: Any) -> bool:
    return all(dim.size == 1 for dim in tensor.tensor_shape.dim)


def _only_element(tensor: Any) -> float | None:
    if tensor.dtype not in _NUMERIC_TYPES or not _has_one_element(tensor):
        return None
    layout, field = _NUMERIC_TYPES[tensor.dtype]
    content = tensor.tensor_content
    if not content:
        elements = getattr(tensor, field)
        if len(elements) != 1:
            return None
        if field != "half_val":
            return float(elements[0])
        content = struct.pack("<H", elements[0] & 0xFFFF)  # The field holds the bits, not the number.
    if len(content) != struct.calcsize(layout):
        return None
    if tensor.dtype == types.DT_BFLOAT16:
        layout, content = "<f", b"\0\0" + content  # The upper half of a float32.
    return float(struct.unpack(layout, content)[0])
