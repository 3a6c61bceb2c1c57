"""The compiled core and the reference path agree with each other, and with TensorBoard."""

import random
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c
from tensorboard.util.tensor_util import make_tensor_proto

from tbwatch.events.decode import _core, events, reference
from tests.support.events import (
    flipped,
    frame,
    frame_quickly,
    header,
    log,
    record,
    scalar,
    scalars,
    tensor_scalar,
)
from tests.support.outputs import DATA

LIMIT = 1 << 26

tags = (
    st.sampled_from(["loss", "a", "", "损失", "nul\0", "layer.1.weight/norm", "layer.2.weight/norm"])
    | st.sampled_from(["Config", "a/ARGS", "hparams", "hyperparameter", "arg\u017f", "confi\x47", "\x01rgs"])
    | st.text()
)
small = st.integers(0, 127)
tensors = st.fixed_dictionaries(
    {"dtype": st.sampled_from([1, 1, 1, 2, 2, 7]) | st.integers(0, 24)},
    optional={
        "tensor_shape": st.lists(st.sampled_from([1, 1, 1, 0, 2, -1]), max_size=2).map(
            lambda sizes: {"dim": [{"size": size} for size in sizes]}
        ),
        "tensor_content": st.sampled_from([1, 2, 4, 8]).flatmap(lambda n: st.binary(min_size=n, max_size=n)),
        "float_val": st.lists(st.floats(width=32), max_size=2),
        "double_val": st.lists(st.floats(), max_size=2),
    },
) | st.sampled_from([(3, "int_val"), (9, "int64_val"), (19, "half_val"), (23, "uint64_val")]).flatmap(
    lambda kind: st.fixed_dictionaries({"dtype": st.just(kind[0]), kind[1]: st.lists(small, max_size=2)})
)
contents = st.one_of(
    st.fixed_dictionaries({"simple_value": st.floats(width=32)}),
    st.fixed_dictionaries({"tensor": tensors}),
    st.just({"tensor": {"dtype": 1, "float_val": [1.5]}}),
    st.just({"tensor": {"dtype": 7, "string_val": [b"{}"]}}),
    st.just({"image": {"height": 1, "encoded_image_string": b"png"}}),
    st.just({"histo": {"min": 1, "bucket": [1, 2]}}),
    st.just({"audio": {"content_type": "audio/wav"}}),
    st.just({}),
)
about = st.fixed_dictionaries(
    {"tag": tags},
    optional={
        "node_name": tags,
        "metadata": st.sampled_from(["scalars", "scalars", "text", "hparams", "", "scalarsx"]).map(
            lambda plugin: {"plugin_data": {"plugin_name": plugin}, "display_name": "é"}
        ),
    },
)
payloads = st.builds(
    lambda step, wall_time, what: Event(step=step, wall_time=wall_time, **what).SerializeToString(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.lists(st.builds(dict.__or__, about, contents), max_size=4).map(
        lambda values: {"summary": {"value": values}}
    )
    | st.sampled_from(
        [{"file_version": "brain.Event:2"}, {"graph_def": b"g"}, {"session_log": {"status": 1}}, {}]
    ),
)


def outcome(decoder, data, start=0, max_record=LIMIT, declared=frozenset()):
    decoded = decoder.decode(data, start, 1000, max_record, declared)
    return decoded._replace(columns={name: repr(column) for name, column in decoded.columns.items()})


def assert_agree(data, **keywords):
    assert outcome(_core, data, **keywords) == outcome(reference, data, **keywords)


def values_of(decoder, data, declared=frozenset()):
    decoded = decoder.decode(data, 0, 0, LIMIT, declared)
    return [
        (decoded.tags[i], v)
        for i, v in zip(decoded.columns["tag_index"], decoded.columns["value"], strict=True)
    ]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        keys = b"\x00\x08\x0a\x10\x12\x15\x1a\x22\x2a\x32\x42\x4a\x7f\x80\xc0\xe0\xed\xf4\xff"
        data[at : at + rng.choice([0, 1, 1, 1, 2])] = rng.choice(
            [b"", rng.randbytes(1), bytes([rng.choice(keys)]), data[at - 6 : at]]
        )
    return bytes(data)


@pytest.fixture(scope="module")
def real_payloads():
    found = []
    for path in sorted((DATA / "writers").rglob("*tfevents*")):
        data = path.read_bytes()
        while len(data) >= 16 + (size := int.from_bytes(data[:8], "little")):
            found += [data[12 : 12 + size]] if size < 300 else []
            data = data[16 + size :]
    return found


@pytest.mark.slow
@settings(max_examples=300)
@given(st.lists(payloads, max_size=6), st.frozensets(tags, max_size=2), st.sampled_from([60, LIMIT]))
def test_they_agree_on_generated_events(payloads, declared, max_record):
    assert_agree(b"".join(map(frame, payloads)), declared=declared, max_record=max_record)


@pytest.mark.slow
def test_they_agree_on_altered_payloads_behind_valid_checksums(real_payloads):
    rng = random.Random(1)
    invalid = points = 0
    for _ in range(1000):
        # Two messages in a row are one message to protobuf, merged by rules of its own.
        altered = [
            mutated(b"".join(rng.sample(real_payloads, rng.choice([1, 1, 1, 2]))), rng) for _ in range(20)
        ]
        data = b"".join(map(frame, altered))
        assert_agree(data, declared={"loss"})
        decoded = reference.decode(data, 0, 0, LIMIT, {"loss"})
        invalid, points = invalid + len(decoded.invalid), points + len(decoded.columns["step"])
    assert min(invalid, points) > 1000, "the mutations should leave both valid and invalid events"


def test_they_agree_on_an_altered_event_where_a_known_one_is_expected(real_payloads):
    """The core compares an event with the last of its tag, and parses it only if they differ."""
    rng = random.Random(3)
    with_numbers = [
        each for each in real_payloads if reference.decode(frame(each), 0, 0, LIMIT, {"loss"}).tags
    ]
    for _ in range(150):
        usual = rng.choice(with_numbers) + rng.choice([b"", b"", b"\x10\x07", rng.choice(real_payloads)])
        payloads = [each for _ in range(30) for each in (usual, usual, mutated(usual, rng))]
        assert_agree(b"".join(map(frame_quickly, payloads)), declared={"loss"})


def test_they_agree_on_damaged_and_cut_files(real_payloads):
    rng = random.Random(2)
    for _ in range(1000):
        data = mutated(b"".join(map(frame, rng.sample(real_payloads, 4))), rng)
        data = data[: rng.randrange(2 * len(data))]
        assert_agree(data)
        start = rng.randrange(len(data) + 2)
        assert _core.find_header(data, start) == reference.find_header(data, start)


@pytest.mark.parametrize("start", [2**63, 2**64 - 12, 2**64 - 1])
def test_a_search_that_starts_far_past_the_end_finds_nothing(decoder, start):
    assert decoder.find_header(header(), start) == -1


def test_they_agree_on_every_edge_of_utf8():
    edges = bytes([0x41, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC2, 0xDF, 0xE0, 0xED, 0xF0, 0xF4, 0xF5])
    template = Event(
        summary=Summary(value=[{"tag": "long enough ????", "simple_value": 1}])
    ).SerializeToString()
    endings = [bytes([a, b, c, d]) for a in edges for b in edges for c in b"A\x80" for d in b"A\xbf"]
    assert_agree(b"".join(frame(template.replace(b"????", ending)) for ending in endings))


@pytest.mark.parametrize("count", [4096, 4097])
def test_they_agree_on_very_many_tags_in_one_event(count):
    event = record(summary={"value": [{"tag": f"t{n}", "simple_value": n} for n in range(count)]})
    assert values_of(_core, event * 2) == [(f"t{n}", n) for n in range(count)] * 2
    assert_agree(event * 2)


def test_the_checksum_is_tensorboards(decoder):
    data = random.Random(3).randbytes(100)
    assert [decoder.masked_crc(data[:n]) for n in range(100)] == [masked_crc32c(data[:n]) for n in range(100)]


def test_no_flipped_bit_gets_through(decoder):
    good, victim = log(1, 2), scalar(3)
    for index in range(len(victim)):
        assert decoder.decode(good + flipped(victim, index) + scalar(4), 0, 0, LIMIT, set()).end == len(good)


def test_the_key_holds_the_stored_checksum_and_the_place_among_all_values(decoder):
    values = [{"tag": "picture", "image": {}}, {"tag": "zero", "simple_value": 0}, {"tag": "absent"}]
    event = record(summary={"value": [*values, {"tag": "one", "simple_value": 1}]})
    decoded = decoder.decode(b"skip" + header() + event, 4, 96, LIMIT, set())
    assert decoded.tags == ["zero", "one"]
    assert list(decoded.columns["ordinal"]) == [1, 3]
    assert list(decoded.columns["byte_offset"]) == [100 + len(header())] * 2
    assert list(decoded.columns["crc"]) == [masked_crc32c(event[12:-4])] * 2


def test_a_values_own_metadata_decides_and_one_without_follows_the_declaration(decoder):
    data = b"".join(
        tensor_scalar(step, plugin=plugin)
        for step, plugin in enumerate([None, "scalars", None, "pr_curves", None])
    )
    assert values_of(decoder, data) == [("loss", 0.5), ("loss", 1), ("loss", 2)]
    assert values_of(decoder, data, declared={"loss"})[0] == ("loss", 0)


@pytest.mark.parametrize("element", [np.complex64(1), b"1.5", np.zeros(2, "f"), np.zeros(0, "f")])
def test_what_is_not_one_real_number_is_no_scalar(decoder, element):
    event = record(summary={"value": [{"tag": "t", "tensor": make_tensor_proto(element)}]})
    assert values_of(decoder, event, declared={"t"}) == []


def test_only_text_with_a_configs_tag_is_handed_over(decoder):
    def event(tag, plugin, **content):
        metadata = {"plugin_data": {"plugin_name": plugin}}
        return Event(summary={"value": [{"tag": tag, "metadata": metadata, **content}]}).SerializeToString()

    text, picture = make_tensor_proto("{}"), make_tensor_proto([b"1", b"1", b"png"])
    tags = ["args/text_summary", "model-CONFIG", "a/HParams/b", "Hyperparameters"]
    wanted = [
        *(event(tag, "text", tensor=text) for tag in tags),
        event("config", "", tensor=text),
        event("config", "text", tensor=make_tensor_proto([["a", "1"], ["b", "2"]])),
        event("config", "text", tensor=text) + b"\x78\x01",  # An unknown field, which the core leaves alone.
        event("_hparams_/session_start_info", "hparams"),
    ]
    others = [
        *(event(tag, "text", tensor=text) for tag in ("notes", "arg", "confi", "arg\u017f", "")),
        *(event("config", plugin, tensor=picture) for plugin in ("images", "")),
        event("custom_scalars__config__", "custom_scalars", tensor=text),
        event("config", "", image={"height": 1}),
        event("config", "", histo={"min": 1}),
        event("config/lr", "scalars", tensor=make_tensor_proto(0.5)),
        event("args/text_summary", "", simple_value=1),
    ]
    decoded = decoder.decode(b"".join(map(frame, (others + wanted) * 3)), 0, 0, LIMIT, set())
    assert (decoded.hparams, len(decoded.columns["step"]), decoded.has_args) == (wanted * 3, 6, True)
    assert not decoder.decode(b"".join(map(frame, others + wanted[1:])), 0, 0, LIMIT, set()).has_args


@pytest.mark.parametrize(
    "writer",
    [
        "torch-scalar-old",
        "torch-scalar-new-style",
        "torch-scalar-double",
        "tf2-scalar",
        "keras-fit",
        "tbx-scalar",
        "tf1-metadata-first-only",
    ],
)
def test_common_writers_stay_in_the_compiled_core(monkeypatch, writer):
    monkeypatch.setattr(events, "parse_event", lambda payload: pytest.fail(f"fell back on {payload!r}"))
    assert [
        value
        for path in (DATA / "writers" / writer).rglob("*tfevents*")
        for value in values_of(_core, path.read_bytes())
    ]


def test_the_core_releases_the_gil():
    """With forced switches turned off, the other thread can run only if the core lets it."""
    data, turns, stop = scalars(1, 100) * 5000, [], threading.Event()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:

        def take_turns():
            while not stop.wait(0.001):
                turns.append(1)

        threading.Thread(target=take_turns).start()
        turns.clear()
        assert any(_core.decode(data, 0, 0, LIMIT, set()) and turns for _ in range(200))
    finally:
        stop.set()
        sys.setswitchinterval(interval)
