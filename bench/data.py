"""Log directories for the benchmarks, written without any of tbwatch's code."""

import math
import os
import random
import shutil
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event

from tests.support.events import frame_quickly

RUNS = 10
TAGS = (
    "train/loss", "train/accuracy", "train/lr", "train/grad_norm", "train/tokens_per_second",
    "val/loss", "val/accuracy", "val/perplexity", "system/gpu_memory", "epoch",
)  # fmt: skip
_START = 1_700_000_000.0
FILE_NAME = f"events.out.tfevents.{int(_START)}.host.1.0"
_MANY_TAGS = 100
_IMAGE_BYTES = 100_000


def write_scalars(directory: Path, count: int, runs: int = RUNS, tags: int = len(TAGS)) -> None:
    """`count` scalars in equal runs, one `simple_value` per event, as PyTorch's `add_scalar` writes them."""
    _write_runs(directory, runs, _scalar_events(0, count // runs, _tag_names(tags)))


def write_style(directory: Path, style: str, count: int) -> None:
    """`count` scalars in equal runs, as another kind of writer has them."""
    styles = {"keras": _keras, "many_values": _many_values, "random_order": _random_order, "images": _images}
    _write_runs(directory, RUNS, styles[style](count // RUNS))


def write_curve(directory: Path, *files: Iterable[tuple[int, float]]) -> None:
    """One finished run of one tag, from each file's steps and values. The files follow one another."""
    directory.mkdir(parents=True)
    event = Event(wall_time=_START)
    value = event.summary.value.add(tag=TAGS[0])
    for number, points in enumerate(files):
        path = directory / f"events.out.tfevents.{int(_START) + number}.host.1.0"
        with open(path, "wb") as file:
            file.write(header())
            for event.step, value.simple_value in points:
                event.wall_time += 0.0137
                file.write(frame(event))
        os.utime(path, (_START, _START))


def write_sweep(directory: Path, runs: int, keys: int) -> None:
    """As Lightning leaves one: 200 points and an hparams.yaml for each run. The last has the lowest loss."""
    rest = "".join(f"model_option_{number}: {number}\n" for number in range(keys - 2))
    start = small_log(0, 190)
    for run in range(runs):
        (folder := directory / f"version_{run}").mkdir(parents=True)
        last = (
            Event(
                wall_time=_START + 9,
                step=19,
                summary={"value": [{"tag": tag, "simple_value": 1 / (run + 2)}]},
            )
            for tag in TAGS
        )
        (folder / FILE_NAME).write_bytes(start + b"".join(map(frame, last)))
        (folder / "hparams.yaml").write_text(f"lr: {0.001 * (1 + run // 5):.3f}\nseed: {run % 5}\n{rest}")
        os.utime(folder / FILE_NAME, (_START, _START))


def write_undeclared(directory: Path, runs: int) -> None:
    """Each run has one point of a declared tag, and one number whose tag it never declares."""
    _write_runs(directory, runs, [_tensor(TAGS[0], 1, declares=True), _tensor(TAGS[1], 1, declares=False)])


def write_flushes(run: Path, first: int, count: int) -> None:
    """A file for each step, as a writer leaves them that cannot append."""
    run.mkdir(exist_ok=True)
    for step in range(first, first + count):
        path = run / f"events.out.tfevents.{int(_START) + step}.host.1.0"
        path.write_bytes(header() + frame(_tensor(TAGS[0], step, declares=True)))
        os.utime(path, (_START, _START))


def make_fresh(directory: Path) -> None:
    """As a copy that does not keep the times leaves it."""
    for path in (directory, *directory.rglob("*")):
        os.utime(path)


def declarations(count: int) -> bytes:
    """A point of each of that many further tags, with the metadata that declares it a scalar."""
    return b"".join(frame(_tensor(f"layers/{number}/norm", 0, declares=True)) for number in range(count))


def small_log(run: int, count: int) -> bytes:
    return header() + b"".join(map(frame, _scalar_events(run, count)))


def write_large_records(directory: Path) -> int:
    """A 200 MB graph and 500 images of 1 MB between scalars. Returns the number of scalars."""

    def events() -> Iterator[Event]:
        yield Event(graph_def=bytes(200 * 10**6))
        for event in _scalar_events(0, 500):
            yield event
            yield Event(
                summary={"value": [{"tag": "sample", "image": {"encoded_image_string": bytes(10**6)}}]}
            )

    _write_runs(directory, 1, events())
    return 500


def endless_records(run: int) -> Iterator[tuple[str, bytes]]:
    """Tags and records, for a trainer that is still running."""
    for event in _scalar_events(run, 10**12):
        yield event.summary.value[0].tag, frame(event)


def header() -> bytes:
    return frame(Event(wall_time=_START, file_version="brain.Event:2"))


def frame(event: Event) -> bytes:
    record: bytes = frame_quickly(event.SerializeToString())
    return record


def _tag_names(count: int) -> Sequence[str]:
    return TAGS if count == len(TAGS) else [f"layers/{number}/grad_norm" for number in range(count)]


def _value(index: int, count: int, run: int = 0) -> float:
    return math.exp(-index / count) + 0.05 * math.sin(index * 0.7 + run)


def _scalar_events(run: int, count: int, tags: Sequence[str] = TAGS) -> Iterator[Event]:
    event = Event()
    value = event.summary.value.add()
    for index in range(count):
        event.step, tag = divmod(index, len(tags))
        event.wall_time = _START + index * 0.0137
        value.tag = tags[tag]
        value.simple_value = _value(index, count, run)
        yield event


def _tensor(tag: str, step: int, *, declares: bool) -> Event:
    event = Event(wall_time=_START + step, step=step)
    value = event.summary.value.add(tag=tag, tensor={"dtype": "DT_FLOAT", "float_val": [_value(step, 1000)]})
    if declares:
        value.metadata.plugin_data.plugin_name = "scalars"
    return event


def _keras(count: int) -> Iterator[Event]:
    """As in tests/data/writers/keras-fit: a tensor of no dimensions, and metadata on every event."""
    for event in _scalar_events(0, count):
        value = event.summary.value[0]
        content = struct.pack("<f", value.simple_value)
        value.tensor.dtype = "DT_FLOAT"
        value.tensor.tensor_shape.SetInParent()
        value.tensor.tensor_content = content
        value.metadata.plugin_data.plugin_name = "scalars"
        yield event


def _many_values(count: int) -> Iterator[Event]:
    """All of a step's values in one event, as TensorFlow 1's merged summaries have them."""
    event = Event()
    values = [event.summary.value.add(tag=tag) for tag in _tag_names(_MANY_TAGS)]
    for step in range(count // len(values)):
        event.step, event.wall_time = step, _START + step * 0.137
        for index, value in enumerate(values, step * len(values)):
            value.simple_value = _value(index, count)
        yield event


def _random_order(count: int) -> Iterator[Event]:
    tags, shuffle = list(_tag_names(_MANY_TAGS)), random.Random(0).shuffle
    for index, event in enumerate(_scalar_events(0, count, tags), 1):
        yield event
        if index % len(tags) == 0:
            shuffle(tags)


def _images(count: int) -> Iterator[Event]:
    """An image after each step's scalars. Its bytes are random, as compressed ones nearly are."""
    noise = random.Random(0).randbytes
    for index, event in enumerate(_scalar_events(0, count), 1):
        yield event
        if index % len(TAGS) == 0:
            image = {
                "height": 256,
                "width": 256,
                "colorspace": 3,
                "encoded_image_string": noise(_IMAGE_BYTES),
            }
            summary = {"value": [{"tag": "sample", "image": image}]}
            yield Event(wall_time=event.wall_time, step=event.step, summary=summary)


def _write_runs(directory: Path, runs: int, events: Iterable[Event]) -> None:
    """Finished runs. All are copies of the first, since encoding is slow."""
    paths = [directory / f"run{run}" / FILE_NAME for run in range(runs)]
    for path in paths:
        path.parent.mkdir(parents=True)
        if path == paths[0]:
            with open(path, "wb") as file:
                file.write(header())
                file.writelines(map(frame, events))
        else:
            shutil.copyfile(paths[0], path)
        for each in (path, path.parent):
            os.utime(each, (_START, _START))
    os.utime(directory, (_START, _START))
