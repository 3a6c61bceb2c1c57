"""hparams.yaml, args.yaml and params.json, the flat form and its limits."""

import argparse
import codecs
import collections
import dataclasses
import datetime
import json
import pathlib
import random
import subprocess
import sys

import numpy as np
import pytest
import yaml

from tests.events.hparams.reading import exactly, of_file
from tests.support.outputs import DATA


@dataclasses.dataclass
class Optimizer:
    lr: float


class Model:
    def __init__(self):
        self.training, self._weights = True, [b"\xff"]


class Attributes(dict):
    pass


@pytest.mark.parametrize(("name", "dump"), [("args.yaml", yaml.dump), ("params.json", json.dumps)])
def test_the_flat_form(name, dump):
    given = {
        "opt": {"betas": [0.9, 0.99], "inner": {"on": False, "off": None}, "empty": {}, 5: "five"},
        "loaders": [{"size": 1}, {"size": 2.0}],
        "names": ["a", None, {"b": True}],
        "none": [],
        "text": {
            "yes": "yes",
            "number": "010",
            "odd\0": "a\0\udc80é😀",
            "net": "<Net object at 0x7f5962d39120>",
        },
        "edge": {"nan": float("nan"), "low": float("-inf"), "fits": 2**63 - 1, "huge": 2**63},
    }
    assert exactly(of_file(dump(given), name)) == exactly(
        {
            **{"opt/betas": "[0.9, 0.99]", "opt/inner/on": False, "opt/inner/off": None, "opt/5": "five"},
            **{"loaders/0/size": 1, "loaders/1/size": 2.0, "names": "['a', None, {'b': True}]", "none": "[]"},
            **{"text/yes": "yes", "text/number": "010", r"text/odd\x00": r"a\x00\udc80é😀"},
            **{"text/net": "<Net object>", "edge/nan": "nan", "edge/low": "-inf", "edge/fits": 2**63 - 1},
            "edge/huge": "9223372036854775808",
        }
    )


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (argparse.Namespace(a=1, _b=2), {"x/a": 1, "x/_b": 2}),
        (Optimizer(0.1), {"x/lr": 0.1}),
        (Attributes(a=1), {"x/a": 1}),
        (collections.OrderedDict(a=1), {"x/a": 1}),
        (Model(), {"x": f"{__name__}.Model"}),
        (int, {"x": "int"}),
        (pathlib.PurePosixPath("data/a b"), {"x": "data/a b"}),
        (((1, 2), [3]), {"x": "((1, 2), [3])"}),
        ({3}, {"x": "[3]"}),
        (np.float64(0.001), {"x": 0.001}),
        (np.int32(-7), {"x": -7}),
        (np.zeros(2), {"x": "numpy.ndarray"}),
        (datetime.date(2024, 1, 2), {"x": "2024-01-02"}),
        ({(1, 2): 3, None: 4, True: 5}, {"x/(1, 2)": 3, "x/None": 4, "x/True": 5}),
    ],
)
def test_what_is_kept_of_a_python_object(value, expected):
    assert exactly(of_file(yaml.dump({"x": value}))) == exactly(expected)


def test_an_enums_member_is_read_as_each_python_dumps_it():
    content = """
        by_value: !!python/object/apply:http.HTTPStatus [200]
        by_name: !!python/object/apply:builtins.getattr [!!python/name:http.HTTPStatus '', OK]
    """
    assert of_file(content) == {"by_value": "HTTPStatus(200)", "by_name": "HTTPStatus.OK"}


def test_no_object_is_built(tmp_path):
    assert of_file(f"x: !!python/object/apply:os.mkdir [{tmp_path}/made]\ny: !!python/module:this ''")
    assert (list(tmp_path.iterdir()), "this" in sys.modules) == ([], False)


def test_yaml_as_people_write_it():
    content = """
        base: &base {lr: 1e-5, wd: 0}  # A comment.
        tuned: {<<: *base, wd: .5, steps: 10_000}
        quoted: '1e-5'
        day: 2024-13-45
        odd: [!!int x, !Custom 1, !!float 2]
        loop: &loop {me: *loop}
    """
    assert exactly(of_file(content)) == exactly(
        {"base/lr": 1e-5, "base/wd": 0, "tuned/lr": 1e-5, "tuned/wd": 0.5, "tuned/steps": 10000}
        | {"quoted": "1e-5", "day": "2024-13-45", "odd": "['x', '1', 2.0]", "loop/me": "..."}
    )


@pytest.mark.parametrize("name", ["args.yaml", "params.json"])
def test_files_as_windows_saves_them_and_empty_ones(name):
    content = '{"é": 1,\r\n "b": "x"}\r\n'
    for data in (content.encode(), codecs.BOM_UTF8 + content.encode(), content.encode("utf-16")):
        assert of_file(data, name) == {"é": 1, "b": "x"}
    assert "not UTF-8" in of_file(content.encode("latin-1"), name)
    assert [of_file(empty, name) for empty in ("", " \n", "{}\n", "null")] == [None] * 4


def test_long_values_are_cut_and_still_differ():
    values = of_file(json.dumps({"a": "x" * 9000, "b": "x" * 9001, "c": "x" * 8000}), "params.json")
    assert [len(value) for value in set(values.values())] == [8000] * 3
    assert values["c"] == "x" * 8000


def test_a_table_of_many_labels_is_one_value():
    labels = {str(n): f"class {n}" for n in range(6000)}
    assert list(of_file(json.dumps({"id2label": labels, "lr": 1}), "params.json")) == ["id2label", "lr"]


BOMB = "a0: &a0 [hunter2]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
CHAIN = "a0: &a0 {b: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{b: *a{n}}}\n" for n in range(70))
REFUSED = [
    ("yaml", "a: hunter2\n b: [", "YAML is broken at line 2"),
    ("yaml", "a: *hunter2", "YAML is broken at line 1"),
    ("yaml", "a: hunter2\0", "YAML is broken"),
    ("yaml", "hunter2", "no mapping"),
    ("yaml", BOMB, "too many values"),
    ("yaml", CHAIN, "more than 64 deep"),
    ("yaml", "a: " + "[" * 100, "more than 64 deep"),
    ("yaml", "a: " + "[" * 500_000, "left out"),
    ("yaml", "#" * 2**20 + "\n", "more than 1 MiB"),
    ("json", '{"a": hunter2}', "JSON is broken at line 1, column 7"),
    ("json", '{"a":' * 100_000, "more than 64 deep"),
    ("json", '{"a": %s}' % ("1" * 5000), "digits"),
    ("json", json.dumps({"hunter2" * 72: 1}), "longer than 500"),
    ("json", json.dumps(dict.fromkeys(range(5001))), "more than 5,000 keys"),
    ("json", json.dumps(dict.fromkeys(range(40), "x" * 7000)), "more than 256 KiB"),
]


@pytest.mark.parametrize(("kind", "content", "reason"), REFUSED, ids=range(len(REFUSED)))
def test_a_refusal_says_why_and_quotes_nothing(kind, content, reason):
    fault = of_file(content, f"file.{kind}")
    assert (reason in fault, f"file.{kind}" in fault, "hunter2" in fault) == (True, True, False)


def test_an_altered_file_gives_storable_values_or_a_fault():
    sample = (DATA / "hparams/lightning-odd-types/hparams.yaml").read_text()
    sample += yaml.dump({"n": np.float32(1), "o": collections.OrderedDict(a=[1]), "d": Attributes(a={2})})
    rng, outcomes = random.Random(1), collections.Counter()
    for _ in range(1500):
        at, other = rng.randrange(len(sample)), rng.randrange(len(sample))
        insert = rng.choice([sample[other : other + rng.randrange(40)], rng.choice("&*!%[]{}:-?\n '\"\\")])
        result = of_file(sample[:at] + insert + sample[at + rng.randrange(20) :])
        outcomes[type(result)] += bool(isinstance(result, str) or exactly(result))
    assert min(outcomes[str], outcomes[dict]) > 200


def test_protobuf_and_yaml_are_loaded_only_when_needed():
    code = """if True:
        import sys
        from tbwatch.events import hparams
        assert hparams.in_file("params.json", b'{"a": 1}', print) and not hparams.in_events([], print)
        assert not {"yaml", "google.protobuf"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", code], check=True)
