"""The configs in events: the sessions of TensorBoard's hparams plugin, and text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from tbwatch.events.decode.events import is_config_text
from tbwatch.events.hparams.flat import LONGEST_KEY, Unreadable, check_size, fit_key, flat
from tbwatch.events.hparams.texts import from_text, nested, typed
from tbwatch.model import Config, HparamValue

_PREFIXED = "model_config"  # Transformers writes it beside `args`, and some keys are in both.


def newest_first(payloads: Sequence[bytes], on_fault: Callable[[str], None]) -> Iterator[Config]:
    done: set[str | bytes] = set()  # The tags of texts, and the contents of sessions.
    for event in map(Event.FromString, reversed(payloads)):
        for value in reversed(event.summary.value):
            plugin = value.metadata.plugin_data
            is_session = plugin.plugin_name == "hparams"
            identity = plugin.content if is_session else value.tag
            if identity in done or not (is_session or is_config_text(value)):
                continue
            tag = "" if is_session else fit_key(value.tag.removesuffix("/text_summary")[: 2 * LONGEST_KEY])
            try:
                values = _of_session(plugin.content) if is_session else _of_text(tag, value.tensor)
            except Unreadable as reason:
                done.add(identity)
                on_fault(reason.sentence(f"the text '{tag}'" if tag else "an event of the hparams plugin"))
                continue
            if values:
                done.add(identity)
                yield Config(tag, event.wall_time, values)


def _of_session(content: bytes) -> dict[str, HparamValue]:
    check_size(content)
    try:
        given = HParamsPluginData.FromString(content).session_start_info.hparams
    except (DecodeError, UnicodeDecodeError):
        raise Unreadable("the plugin's data is broken") from None
    return flat({name: _unpacked(given[name]) for name in sorted(given)}) if given else {}


def _unpacked(value: Any) -> object:
    """Undoes what writers do to fit the plugin, which has only floats, text and booleans."""
    match value.WhichOneof("kind"):
        case "number_value":
            number = value.number_value
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
        case "string_value":
            # Lightning prints OmegaConf's list of mappings, which its file nests.
            text = value.string_value
            return None if text == "None" else nested(text) if text.startswith("[") else text
        case "bool_value":
            return value.bool_value
        case "list_value":
            return [_unpacked(item) for item in value.list_value.values]
        case "struct_value":
            return {name: _unpacked(item) for name, item in sorted(value.struct_value.fields.items())}
    return None


def _of_text(tag: str, tensor: Any) -> dict[str, HparamValue]:
    strings, shape = tensor.string_val, [dim.size for dim in tensor.tensor_shape.dim]
    tree = None
    if len(strings) == 1:
        tree = from_text(strings[0])
    elif shape[1:] == [2]:  # TensorBoard shows it as a table.
        check_size(tensor.SerializeToString())
        cells = [string.decode(errors="backslashreplace") for string in strings]
        tree = dict(zip(cells[::2], map(typed, cells[1::2]), strict=False))
    return flat(tree, f"{tag}/" if tag == _PREFIXED else "")
