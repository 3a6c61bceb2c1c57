"""Event files, built with TensorBoard's own classes."""

import io
import os
import struct
from pathlib import Path

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

EPOCH = 1_700_000_000
A = "events.out.tfevents.2000.host"
B = "events.out.tfevents.3000.host"


def frame(payload):
    if len(payload) > 4096:
        return frame_quickly(payload)
    buffer = io.BytesIO()
    RecordWriter(buffer).write(payload)
    return buffer.getvalue()


def frame_quickly(payload):
    """TensorBoard's own writer computes checksums in Python, too slowly for large inputs."""
    length = struct.pack("<Q", len(payload))
    return length + _checksum(length) + payload + _checksum(payload)


def _checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def record(**fields):
    return frame(Event(**fields).SerializeToString())


def header(writer=0):
    """Records of different writers differ in their wall times."""
    return record(wall_time=EPOCH + 10_000 * writer, file_version="brain.Event:2")


def scalar(step, tag="loss", value=None, writer=0, wall_time=None):
    value = Summary.Value(tag=tag, simple_value=step / 2 if value is None else value)
    wall_time = EPOCH + 10_000 * writer + step if wall_time is None else wall_time
    return record(wall_time=wall_time, step=step, summary=Summary(value=[value]))


def scalars(first, last, **keywords):
    return b"".join(scalar(step, **keywords) for step in range(first, last + 1))


def tensor_scalar(step, tag="loss", plugin=None):
    value = Summary.Value(tag=tag, tensor={"dtype": "DT_FLOAT", "float_val": [step / 2]})
    if plugin:
        value.metadata.plugin_data.plugin_name = plugin
    return record(wall_time=EPOCH + step, step=step, summary=Summary(value=[value]))


def log(first, last, writer=0, **keywords):
    return header(writer) + scalars(first, last, writer=writer, **keywords)


def flipped(data, index=-5):
    """One bit altered; by default in the value of a last scalar record."""
    altered = bytearray(data)
    altered[index] ^= 1
    return bytes(altered)


def write(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def make_old(path):
    os.utime(path, (EPOCH, EPOCH))
