"""The hparams plugin's sessions, and text."""

import json

import pytest
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboardX import SummaryWriter

from tests.events.hparams.reading import exactly, of_file, of_log, text
from tests.support.events import record
from tests.support.outputs import DATA, SHARED, needs_shared

ARGS = {"lr": 0.00025, "eps": 1e-05, "seed": -1, "gamma": 1.0, "cuda": True, "entity": None, "env": "Pong-v5"}
PRETTY = json.dumps(ARGS, indent=2)


def session(values, wall_time=1.0):
    return record(wall_time=wall_time, summary=hparams_pb(values))


def only(data):
    (config,), faults = of_log(data)
    assert faults == []
    return config


def test_a_sessions_whole_floats_become_integers_where_that_is_exact():
    given = {"hidden": 4, "lr": 0.5, "on": True, "opt": "sgd", "exact": 2**53 - 1, "rounded": 2**53 + 1}
    config = only(session(given | {"clip": float("inf"), "best": float("nan")}, wall_time=7.5))
    assert config[:2] == ("", 7.5)
    assert exactly(config.values) == exactly(given | {"rounded": 2.0**53, "clip": "inf", "best": "nan"})


def test_lightnings_file_and_event_agree():
    event, file = sorted((DATA / "hparams/lightning-odd-types").iterdir())
    common = {"act": "torch.nn.modules.activation.ReLU", "lr": 1e-05, "none": None, "ns/a": 1, "path": "/d"}
    common["shape"] = "(1, 2)"
    assert exactly(of_file(file.read_bytes())) == exactly(common | {"big": 2**53 + 1, "flag": True})
    assert exactly(only(event.read_bytes()).values) == exactly(common | {"big": 2.0**53, "flag": 1})


@pytest.mark.parametrize(
    "content",
    [
        PRETTY,
        f"<pre>{PRETTY}</pre>",
        f"<pre><code>\n{PRETTY}\n</code></pre>\n",
        f"```json\n{PRETTY}\n```",
        "".join(f"\t{line}" for line in PRETTY.splitlines(keepends=True)),
        "|param|value|\n|-|-|\n" + "\n".join(f"|{key}|{value}|" for key, value in ARGS.items()),
        "## Run\n\n| Name | Value |\r\n| :-- | --: |\r\n"
        + "".join(f"| **{key}** | `{value}` |\r\n" for key, value in ARGS.items())
        + "\r\n| a | note |",
        "name | value\n--- | ---\n" + "\n".join(f"{key} | {value}" for key, value in ARGS.items()),
        [[key, str(value)] for key, value in ARGS.items()],
    ],
    ids=range(9),
)
def test_each_spelling_of_a_config_gives_its_values(content):
    config = only(text("Hyperparameters", content))
    assert (config.tag, exactly(config.values)) == ("Hyperparameters", exactly(ARGS))


def test_a_tables_cells_keep_what_is_no_number():
    cells = {"id": "007", "commit": "12e4567", "regex": "a|b", "net": "Net(\n  (0): ReLU()\n)", "empty": ""}
    table = "|param|value|\n|-|-|\n" + "\n".join(f"|{key}|{value}|" for key, value in cells.items())
    assert only(text("hyperparameters", table)).values == cells


def test_printed_mappings_nest_as_in_a_file():
    layers = [{"k": 3, "act": "it's None", "bias": True}, {"k": [1, 'a "b"'], "act": None, "token": "x"}]
    expected = of_file(json.dumps({"layers": layers}), "params.json")
    assert (len(expected), expected["layers/1/token"]) == (6, "***")
    assert exactly(only(session({"layers": str(layers)})).values) == exactly(expected)  # Of OmegaConf.
    table = f"|param|value|\n|-|-|\n|layers|{layers}|\n|opt|{ {'lr': 0.5} }|\n|odd|{ {'a': (1, 2)} }|"
    assert only(text("args", table)).values == expected | {"opt/lr": 0.5, "odd": "{'a': (1, 2)}"}


def test_a_real_writers_text_is_read_and_only_the_models_config_has_a_prefix(tmp_path):
    with SummaryWriter(str(tmp_path)) as writer:
        for tag in ("args", "model_config", "model-config"):
            writer.add_text(tag, '{"a": {"b": 1}}')
    configs, _ = of_log(next(tmp_path.iterdir()).read_bytes())
    assert [(config.tag, config.values) for config in configs] == [
        ("args", {"a/b": 1}),
        ("model_config", {"model_config/a/b": 1}),
        ("model-config", {"a/b": 1}),
    ]


@pytest.mark.parametrize(
    "content",
    ["", "{}", "[1]", "{braces} in prose", "    import seqio\n    LR = 0.1", "|a|b|c|\n|-|-|-|\n|1|2|3|",
     b"\xff\x00", "prose " * 300_000, ['{"a": 1}', "and more"]],
    ids=range(9),
)  # fmt: skip
def test_other_text_is_passed_over_in_silence(content):
    assert of_log(text("config", content)) == ([], [])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ('{"password": "hunter2", ', "JSON is broken at line 1"),
        ('{"a": "hunter2%s"}' % ("x" * 2**20), "more than 1 MiB"),
        ("|a|b|\n|-|-|\n" + "|hunter2|1|\n" * 100_000, "more than 1 MiB"),
    ],
    ids=range(3),
)
def test_a_bad_config_is_one_fault_and_hides_no_other(content, reason):
    configs, (fault,) = of_log(text("args", '{"a": 1}') + text("config\x1b", content) * 2)
    assert [config.values for config in configs] == [{"a": 1}]
    assert (reason in fault, "hunter2" in fault, fault.isprintable()) == (True, False, True)


def test_a_broken_session_is_a_fault():
    metadata = {"plugin_data": {"plugin_name": "hparams", "content": b"\xff"}}
    configs, (fault,) = of_log(record(summary={"value": [{"tag": "t", "metadata": metadata}]}))
    assert (configs, "hparams plugin" in fault) == ([], True)


def test_of_a_tag_only_the_last_config_is_parsed_and_the_order_is_kept():
    data = text("config", '{"broken') + session({"a": 1}, 2) + text("config", '{"n": 1}', 3)
    data += text("config", '{"n": 2}', 4) + session({"b": 2}, 5) + text("config", "prose", 6)
    assert of_log(data) == ([("", 2, {"a": 1}), ("config", 4, {"n": 2}), ("", 5, {"b": 2})], [])


@pytest.mark.slow
@needs_shared
def test_public_configs_are_whole_and_only_secrets_are_blanked():
    folders = [SHARED / "public/hf-trainer-truncated", SHARED.parent / "trainings/t5-base"]
    logs = [of_log(path.read_bytes()) for folder in folders for path in folder.rglob("*tfevents*")]
    assert {config.tag for configs, _ in logs for config in configs} == {"args", "model_config"}
    assert not any(faults for _, faults in logs)
    found = [config.values for configs, _ in logs for config in configs]
    found += [of_file(path.read_bytes(), path.name) for path in SHARED.parent.glob("**/params.json")]
    found += [of_file(path.read_bytes()) for path in SHARED.parent.glob("trainings/**/*.yaml")]
    blanked = {key for values in found for key, value in values.items() if "***" in str(value)}
    assert blanked == {"hub_token", "push_to_hub_token"}

    fish = SHARED.parent / "trainings/fish-speech"
    (*_, event), _ = of_log(next(fish.glob("*tfevents*")).read_bytes())
    assert of_file((fish / "hparams.yaml").read_bytes()) == event.values
