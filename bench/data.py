"""Log directories for the benchmarks, written without any of tbwatch's code."""

import math
from collections.abc import Iterator
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event

from tests.support.events import frame_quickly

RUNS = 10
TAGS = (
    "train/loss", "train/accuracy", "train/lr", "train/grad_norm", "train/tokens_per_second",
    "val/loss", "val/accuracy", "val/perplexity", "system/gpu_memory", "epoch",
)  # fmt: skip
_START = 1_700_000_000.0


def write_scalars(directory: Path, count: int, runs: int = RUNS) -> None:
    """`count` scalars in equal runs, one `simple_value` per event, as PyTorch's `add_scalar` writes them."""
    for run in range(runs):
        _write(directory / f"run{run}", _scalar_events(run, count // runs))


def small_log(run: int, count: int) -> bytes:
    return frame(Event(wall_time=_START, file_version="brain.Event:2")) + b"".join(
        map(frame, _scalar_events(run, count))
    )


def write_large_records(directory: Path) -> int:
    """A 200 MB graph and 500 images of 1 MB between scalars. Returns the number of scalars."""

    def events() -> Iterator[Event]:
        yield Event(graph_def=bytes(200 * 10**6))
        for event in _scalar_events(0, 500):
            yield event
            yield Event(
                summary={"value": [{"tag": "sample", "image": {"encoded_image_string": bytes(10**6)}}]}
            )

    _write(directory, events())
    return 500


def _scalar_events(run: int, count: int) -> Iterator[Event]:
    event = Event()
    value = event.summary.value.add()
    for index in range(count):
        event.step, tag = divmod(index, len(TAGS))
        event.wall_time = _START + index * 0.0137
        value.tag = TAGS[tag]
        value.simple_value = math.exp(-index / count) + 0.05 * math.sin(index * 0.7 + run)
        yield event


def _write(directory: Path, events: Iterator[Event]) -> None:
    directory.mkdir(parents=True)
    with open(directory / f"events.out.tfevents.{int(_START)}.host.1.0", "wb") as file:
        file.write(frame(Event(wall_time=_START, file_version="brain.Event:2")))
        file.writelines(map(frame, events))


def frame(event: Event) -> bytes:
    record: bytes = frame_quickly(event.SerializeToString())
    return record
