"""Counts a run's values that are no scalars, by tag and kind, and says why they are none."""

import math
from typing import Any

from tensorboard.compat.proto import types_pb2 as types

from tbwatch.inspection.leftovers import Leftover
from tbwatch.inspection.results import NonScalars

UNDECLARED = "undeclared"

_KIND_OF_FIELD = {
    "image": "image",
    "histo": "histogram",
    "obsolete_old_style_histogram": "histogram",
    "audio": "audio",
}
_KIND_OF_PLUGIN = {
    "images": "image",
    "histograms": "histogram",
    "audio": "audio",
    "text": "text",
    "hparams": "hparams",
}


class KindTally:
    def __init__(self) -> None:
        self.by_tag_and_kind: dict[tuple[str, str], NonScalars] = {}
        self._plugins: dict[str, str] = {}  # Some writers name it only on a tag's first event.

    def add(self, file: str, leftover: Leftover) -> str:
        """Returns its kind."""
        offset, step, value, is_undeclared = leftover
        if plugin := value.metadata.plugin_data.plugin_name:
            self._plugins[value.tag] = plugin
        kind, reason = _classify(value, self._plugins.get(value.tag, ""), is_undeclared)
        if (tally := self.by_tag_and_kind.get((value.tag, kind))) is None:
            tally = NonScalars(value.tag, kind, reason, file, offset, step, step)
            self.by_tag_and_kind[value.tag, kind] = tally
        tally.count += 1
        tally.min_step, tally.max_step = min(tally.min_step, step), max(tally.max_step, step)
        return kind


def _classify(value: Any, plugin: str, is_undeclared: bool) -> tuple[str, str]:
    field = value.WhichOneof("value")
    if kind := _KIND_OF_FIELD.get(field):
        return kind, f"written as {kind} data"
    if plugin not in ("", "scalars"):
        return _KIND_OF_PLUGIN.get(plugin, "plugin"), f"written for the plugin '{plugin}'"
    if is_undeclared:
        return UNDECLARED, "a number whose tag was not declared for the plugin 'scalars'"
    if field != "tensor":
        return "empty", "a tag with no value"
    shape = [dim.size for dim in value.tensor.tensor_shape.dim]
    if math.prod(shape) != 1:
        return "tensor", f"its shape is {shape}, and a scalar has one element"
    dtype = value.tensor.dtype
    name = types.DataType.Name(dtype) if dtype in types.DataType.values() else f"type {dtype}"
    return "tensor", f"it holds {name} data that is not one real number"
