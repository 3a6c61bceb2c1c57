"""What a simulated trainer logs, and when. Every point follows from its place by arithmetic."""

import math
import random
import time
import zlib
from array import array

from tbwatch.model import Batch

TEAMS = [f"team-{number}" for number in range(8)]
TAGS = ["train/loss", "train/accuracy", "train/lr", *(f"grad_norm/layer_{n:02}" for n in range(17))]
RUN = "."  # A pod's log volume is its run.

_OLDEST = (
    384  # Steps. A series gets a rollup that often, so runs of all ages up to this spread that work evenly.
)
_RECORD = 52  # Bytes.
_MODULUS = 65_521


class Trainer:
    """It writes all tags once a second, whatever the server does."""

    def __init__(self, number: int) -> None:
        rng = random.Random(number)
        self.number, self.team = number, TEAMS[number % len(TEAMS)]
        self.source = f"{self.team}/train-{number}/{rng.getrandbits(128):032x}"
        self.host = f"train-{number}"
        self.age = rng.randint(3, _OLDEST + 2)  # The steps that it has when the clock starts.
        self._born = time.time() - self.age
        self.file = f"events.out.tfevents.{self._born:.0f}.{self.host}.1.0"
        self._phase = rng.random()
        self.started, self.last_step = math.inf, math.inf

    def written_at(self, step: int) -> float:
        return self.started + self._phase + step - self.age - 1

    def step_at(self, moment: float) -> int:
        """The last that is written by then."""
        return int(min(self.age + 1 + math.floor(moment - self.started - self._phase), self.last_step))

    def values(self, step: int) -> list[float]:
        """Sums of these are exact in any order."""
        start = 7919 * step + 31 * self.number
        return [(start + 10_007 * tag) % _MODULUS / 65_536 for tag in range(len(TAGS))]

    def batch(self, steps: range) -> Batch:
        count = len(TAGS)
        offsets = range(steps.start * count * _RECORD, steps.stop * count * _RECORD, _RECORD)
        step, wall_time, value = array("q"), array("d"), array("d")
        for each in steps:
            step += array("q", [each]) * count
            wall_time += array("d", [self._born + self._phase + each]) * count
            value.fromlist(self.values(each))
        return Batch(
            source=self.source, run=RUN, file=self.file, head=zlib.crc32(self.file.encode()), labels={},
            modified=time.time(), tags=TAGS, tag_index=array("i", range(count)) * len(steps),
            step=step, wall_time=wall_time, value=value, byte_offset=array("q", offsets),
            ordinal=array("I", [0]) * len(offsets),
            crc=array("I", [offset * 2_654_435_761 & 0xFFFFFFFF for offset in offsets]),
        )  # fmt: skip
