"""The compiled core spells numbers as Python's `repr` does, and rows as the reference does."""

import math
import random
import struct
from array import array
from dataclasses import replace

import pytest

from tbwatch.sinks.rows import NONFINITE, csv_rows, json_rows, reference
from tbwatch.testing import make_batch

core = pytest.importorskip("tbwatch.sinks.rows._core")


def floats(rng, count):
    edges = [base**power for base in (2.0, 10.0) for power in range(-60, 60)]
    yield from (
        near for edge in edges for near in (edge, math.nextafter(edge, 0), math.nextafter(edge, 1e99))
    )
    yield from (
        0.0,
        -0.0,
        math.nan,
        math.inf,
        -math.inf,
        5e-324,
        -1.7976931348623157e308,
        -2.2250738585072014e-308,
    )
    for _ in range(count):
        yield struct.unpack("d", rng.randbytes(8))[0]
        yield (number := rng.uniform(-1, 1) * 10 ** rng.uniform(-13, 17))
        yield struct.unpack("f", struct.pack("f", number))[0]  # Some lie midway between two spellings.
        yield float(f"{number:.{rng.randint(1, 17)}g}")


def assert_spelt_as_by_repr(rng, count):
    values = list(floats(rng, count))
    edges = [-(2**63), 2**63 - 1, *(10**power - less for power in range(19) for less in (0, 1))]
    steps = (edges + [rng.randrange(-(2**63), 2**63) >> rng.randrange(64) for _ in values])[: len(values)]
    zeros = array("I", [0]) * len(values)
    batch = replace(
        make_batch([("loss", 0, 0.0, 0.0)]),
        tag_index=array("i", zeros),
        step=array("q", steps),
        wall_time=array("d", reversed(values)),
        value=array("d", values),
        byte_offset=array("q", steps),
        ordinal=zeros,
        crc=array("I", (step % 2**32 for step in steps)),
    )
    expected = [
        f"{step} {wall_time!r} {value!r} {step} 0 {step % 2**32}"
        for step, wall_time, value in zip(steps, reversed(values), values, strict=True)
    ]
    for speller in (core, reference):
        rows = speller.spell(batch, [b""], [b" "] * 5 + [b"\n"], {name: name for name in NONFINITE})
        assert bytes(rows).decode().splitlines() == expected


def test_numbers_are_spelt_as_by_repr():
    assert_spelt_as_by_repr(random.Random(1), 10_000)


@pytest.mark.parametrize(
    "columns",
    [{"tag_index": array("i", [1])}, {"tag_index": array("i", [-1])}, {"crc": array("I")}],
    ids=["tag past the end", "negative tag", "short column"],
)
def test_the_core_refuses_a_batch_that_would_lead_it_out_of_bounds(columns):
    batch = replace(make_batch([("loss", 0, 0.0, 0.0)]), **columns)
    with pytest.raises(IndexError):
        core.spell(batch, [b""], [b" "] * 6, NONFINITE)


@pytest.mark.parametrize("rows", [json_rows, csv_rows])
def test_both_ways_give_the_same_rows_for_any_text(rows, monkeypatch):
    tags = ["", "%d %s 100%", 'é"\n\0', *("x" * length for length in range(70))]
    batch = make_batch([(tag, 1, 2.5, math.nan) for tag in tags], run="50%", labels={"a": "%b"})
    compiled = bytes(rows(batch))
    monkeypatch.setenv("TBWATCH_DECODER", "python")
    assert (bytes(rows(batch)), compiled.count(b"NaN")) == (compiled, len(tags))
