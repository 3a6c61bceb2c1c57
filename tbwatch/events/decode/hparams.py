"""The hyperparameters in an event of TensorBoard's hparams plugin."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

_KINDS = ("number_value", "string_value", "bool_value")  # All that the plugin shows.


def parse_hparams(payload: bytes) -> Iterator[tuple[float, dict[str, str | float | bool]]]:
    """The wall time and the values of each session that the event starts."""
    event = Event.FromString(payload)
    for value in event.summary.value:
        if value.metadata.plugin_data.plugin_name != "hparams":
            continue
        try:
            data = HParamsPluginData.FromString(value.metadata.plugin_data.content)
        except (DecodeError, UnicodeDecodeError):  # TensorBoard shows nothing for it either.
            continue
        given = sorted(data.session_start_info.hparams.items())
        if values := {
            name: getattr(v, kind) for name, v in given if (kind := v.WhichOneof("kind")) in _KINDS
        }:
            yield event.wall_time, values
