"""Seeded calls of the cores' functions: each is a function's name and its arguments."""

import math
import struct

from tensorboard.compat.proto.event_pb2 import Event

from tests.long.fuzz.mutate import altered_bytes, altered_message
from tests.support.events import frame_quickly
from tests.support.outputs import DATA, SHARED

_TAGS = ("loss", "", "a", "损失", "nul\0", "8 bytes.", "layer.1.weight/norm", "layer.2.weight/norm")
_HUGE = (2**31 - 1, 2**32, 2**63 - 1, 2**63, 2**64 - 13, 2**64 - 12, 2**64 - 5, 2**64 - 1)
_TYPED_FIELDS = {1: "float_val", 2: "double_val", 3: "int_val", 9: "int64_val", 19: "half_val"}


class Inputs:
    def __init__(self, rng):
        self._rng = rng
        files = sorted(path for top in (DATA, SHARED) for path in top.rglob("*tfevents*") if path.is_file())
        self._real = list(filter(None, map(_first_payloads, files)))  # By file, so that each writer counts.

    def __iter__(self):
        while True:
            yield from self._decoder_calls()
            if self._rng.random() < 0.3:
                yield "spell", self._rows()

    def _decoder_calls(self):
        rng = self._rng
        payloads = rng.choices([self._mixed, self._repeated, self._crowded], [500, 500, 2])[0]()
        records = [rng.randbytes(rng.choice([0, 0, 4, 7])), *map(frame_quickly, payloads)]
        data, start = b"".join(records), len(records[0])
        if rng.random() < 0.1:  # A length that lies, behind a valid checksum.
            size = struct.pack("<Q", rng.choice([*_HUGE, *range(12)]))
            data += size + frame_quickly(size)[-4:] + rng.randbytes(rng.randrange(12))
        if rng.random() < 0.2:
            data = altered_bytes(data, rng)
        if rng.random() < 0.2:
            data = data[: max(0, len(data) - rng.randrange(len(records[-1]) + 1))]
        anywhere = rng.choice([rng.randrange(len(data) + 20), max(0, len(data) - rng.randrange(80))])
        if rng.random() < 0.1:
            start = rng.choice([anywhere, len(records[0] + records[1]), 2**32, 2**62])
        limits = [0, max(0, len(rng.choice(payloads)) + rng.randint(-1, 1)), rng.choice(_HUGE)]
        max_record = rng.choice(limits) if rng.random() < 0.2 else 1 << 26
        declared = set(rng.sample(_TAGS, rng.randrange(4)))
        yield "decode", (data, start, rng.choice([0, 1000, 2**32 - 50, 2**61]), max_record, declared)
        yield "find_header", (data, rng.choice([0, anywhere, anywhere, anywhere, rng.choice(_HUGE)]))
        if rng.random() < 0.1:
            yield "masked_crc", (data[anywhere:],)

    def _mixed(self):
        return [self._altered(self._payload()) for _ in range(self._rng.randint(1, 12))]

    def _repeated(self):
        """Tags in a fixed order, which the core compares with their last events instead of parsing them."""
        rng = self._rng
        cycle = [self._payload() for _ in range(rng.randint(1, 3))]
        cycle = [self._altered(each) if rng.random() < 0.3 else each for each in cycle]
        return [self._near(each) if rng.random() < 0.25 else each for each in cycle * rng.randint(3, 12)]

    def _crowded(self):
        """Enough to grow the table of tags and the columns, and to release the GIL."""
        count = self._rng.choice([31, 32, 33, 130, 600, 4096, 4097])
        values = [{"tag": f"{n:x}", "simple_value": n} for n in range(count)]
        if count > 600 or self._rng.random() < 0.3:
            return [*self._repeated(), Event(summary={"value": values}).SerializeToString(), *self._mixed()]
        return [Event(wall_time=1, summary={"value": [value]}).SerializeToString() for value in values] * 3

    def _near(self, payload):
        if not payload or self._rng.random() < 0.4:
            return self._altered(payload)
        at = self._rng.randrange(len(payload))  # The same length gets furthest in that comparison.
        return payload[:at] + self._rng.randbytes(1) + payload[at + 1 :]

    def _altered(self, payload):
        for _ in range(self._rng.choice([0, 1, 1, 1, 2, 4])):
            payload = altered_message(payload, self._payload(), self._rng)
        return payload

    def _payload(self):
        rng = self._rng
        if rng.random() < 0.6:
            return rng.choice(rng.choice(self._real))
        values = [self._value() for _ in range(rng.choice([1, 1, 1, 1, 0, 2, 5]))]
        event = Event(wall_time=self._float(), step=self._integer(), summary={"value": values})
        return event.SerializeToString()

    def _value(self):
        rng = self._rng
        value = {"tag": rng.choice(_TAGS)}
        if rng.random() < 0.4:
            plugin = rng.choice(["scalars", "scalars", "scalars", "hparams", "text", "", "scalarz"])
            value["metadata"] = {"plugin_data": {"plugin_name": plugin}, "display_name": "é", "data_class": 1}
        if rng.random() < 0.05:
            value["node_name"] = "node"
        if rng.random() < 0.4:
            return value | {"simple_value": rng.random()}
        if rng.random() < 0.2:
            image, histogram = {"height": 1, "encoded_image_string": b"png"}, {"min": 1, "bucket": [1, 2]}
            return value | rng.choice([{}, {"image": image}, {"histo": histogram}, {"audio": {}}])
        tensor = {"dtype": rng.choice([1, 1, 1, 2, 2, 7, rng.randrange(24)])}
        if rng.random() < 0.3:
            tensor["tensor_shape"] = {"dim": [{"size": rng.choice([1, 1, 1, 0, 2, -1])}] * rng.randrange(3)}
        if rng.random() < 0.5:
            tensor["tensor_content"] = rng.randbytes(rng.choice([4, 4, 8, 8, 1, 2]))
        if rng.random() < 0.6:
            tensor[_TYPED_FIELDS.get(tensor["dtype"], "float_val")] = [3] * rng.choice([1, 1, 1, 2])
        return value | {"tensor": tensor}

    def _rows(self):
        rng = self._rng
        count = rng.choice([0, 1, 1, 2, 40, 200])
        texts = [rng.randbytes(rng.choice([0, 0, 1, 31, 32, 33, rng.randrange(99)])) for _ in range(9)]
        # The longest numbers throughout leave the least room to spare.
        is_longest = rng.random() < 0.1
        integer = (lambda: -(2**63)) if is_longest else self._integer
        real = (lambda: -2.2250738585072014e-308) if is_longest else self._float
        points = [
            (rng.randrange(3), integer(), real(), real(), integer(), integer() % 2**32, integer() % 2**32)
            for _ in range(count)
        ]
        names = {name: "x" * rng.choice([0, 3, 24]) for name in ("nan", "inf", "-inf")}
        return [[point[at] for point in points] for at in range(7)], texts[:3], texts[3:], names

    def _integer(self):
        rng = self._rng
        if rng.random() < 0.3:
            return rng.choice([0, -(2**63), 2**63 - 1, 10 ** rng.randrange(19) - rng.randrange(2)])
        return rng.randrange(-(2**63), 2**63) >> rng.randrange(64)

    def _float(self):
        rng = self._rng
        number = rng.uniform(-1, 1) * 10 ** rng.uniform(-13, 17)
        match rng.randrange(6):
            case 0:
                return struct.unpack("d", rng.randbytes(8))[0]
            case 1:
                return struct.unpack("f", struct.pack("f", number))[0]
            case 2:
                return float(f"{number:.{rng.randint(1, 17)}g}")
            case 3:
                edge = rng.choice([2.0 ** rng.randint(-60, 60), 10.0 ** rng.randint(-15, 20)])
                return math.nextafter(edge, rng.choice([0, edge, math.inf]))
            case 4 if rng.random() < 0.3:
                return rng.choice([0.0, -0.0, math.nan, math.inf, -math.inf, 5e-324])
        return number


def _first_payloads(path):
    data, at, payloads = path.read_bytes(), 0, []
    while len(payloads) < 100 and at + 16 + (size := int.from_bytes(data[at : at + 8], "little")) <= len(
        data
    ):
        if size < 1500:
            payloads.append(data[at + 12 : at + 12 + size])
        at += 16 + size
    return payloads
