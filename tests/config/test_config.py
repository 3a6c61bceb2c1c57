"""Flags, variables and the TOML file."""

import math
from pathlib import Path

import pytest

from tbwatch import ConfigError
from tbwatch.config.load import load_settings
from tbwatch.config.options import OPTIONS
from tests.support import ROOT

EXAMPLE = (ROOT / "examples" / "tbwatch.toml").read_text()


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(toml='logdir = "logs"', variables=None, **flags):
        Path("c.toml").write_bytes(toml if isinstance(toml, bytes) else toml.encode())
        return load_settings({"config": "c.toml", **flags}, variables or {})

    return load


def test_watching_and_one_pass_have_the_documented_defaults(load, tmp_path):
    watching, once = load(), load(once=True)
    (source,) = watching.sources
    assert (source.name, source.interval, source.rescan, source.settle) == (
        str(tmp_path / "logs"),
        0.2,
        30,
        30,
    )
    assert (watching.state, watching.drain_timeout) == (str(tmp_path / ".tbwatch"), 20)
    assert [(sink.kind, sink.target) for sink in watching.sinks] == [
        ("sqlite", "tbwatch.db"),
        ("prometheus", ""),
    ]
    assert (watching.listen, source.wait_for_logdir) == (("127.0.0.1", 9606), math.inf)
    assert (once.listen, once.sources[0].wait_for_logdir, len(once.sinks)) == (None, 0, 1)
    assert load(variables={"STATE_DIRECTORY": "/var/lib/a:/var/lib/b"}).state == "/var/lib/a"


def test_a_flag_beats_a_variable_which_beats_the_file(load):
    toml = 'settle = 1\nlabel = {a = "file", b = "file"}\n'
    toml += '[[source]]\nlogdir = "x"\nsettle = 2\nrescan = 2\ninterval = 2'
    variables = {"TBWATCH_SETTLE": "3", "TBWATCH_RESCAN": "3", "TBWATCH_LABEL": "b=variable,c=x,y"}
    (source,) = load(toml, variables, settle="4", label=["d=flag"]).sources
    assert (source.interval, source.rescan, source.settle) == (2, 3, 4)
    assert source.selection.labels == {"a": "file", "b": "variable", "c": "x,y", "d": "flag"}


def test_unknown_and_empty_variables_are_ignored(load):
    assert load(variables={"TBWATCH_PORT": "tcp://10.0.0.1:9606", "TBWATCH_SETTLE": ""}) == load()


@pytest.mark.parametrize("value", ["jsonl:a,jsonl:b", "jsonl:a\n jsonl:b\n", '["jsonl:a", "jsonl:b"]'])
def test_a_variable_can_hold_several_values(load, value):
    sinks = load(variables={"TBWATCH_SINK": value}).sinks
    assert [(sink.name, sink.target) for sink in sinks] == [("jsonl", "a"), ("jsonl-2", "b")]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1.5", 1.5), ("100ms", 0.1), ("30s", 30), ("2m", 120), ("1h", 3600), ("7d", 604800)],
)
def test_a_duration_takes_a_unit_or_is_seconds(load, text, seconds):
    assert load(settle=text).sources[0].settle == seconds


@pytest.mark.parametrize(
    "logdir",
    ["/data/my logs/", "/data/x/../my logs", "file:///data/my%20logs", "FILE://localhost/data/my logs/"],
)
def test_every_spelling_of_a_directory_is_one_source(load, logdir):
    assert load(logdir=[logdir]).sources[0].name == "/data/my logs"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_saved_on_windows_gives_the_same_settings(load, encoding):
    toml = 'label = {site = "Zürich"}\nlogdir = "日志"\n'
    (source,) = load(f"\ufeff{toml}".replace("\n", "\r\n").encode(encoding)).sources
    assert (Path(source.name).name, source.selection.labels) == ("日志", {"site": "Zürich"})
    assert load(f"\ufeff{EXAMPLE}".replace("\n", "\r\n").encode(encoding)) == load(EXAMPLE)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('intervall = "1s"', "unknown key 'intervall'. Did you mean 'interval'"),
        ('[[sinks]]\nkind = "csv"', "Did you mean 'sink'"),
        ('[[source]]\nlog_dir = "x"', "source 1: unknown key 'log_dir'. Did you mean 'logdir'"),
        ('[[source]]\nlogdir = "x"\nlisten = "off"', "Move it to the top"),
        ('[[source]]\nname = "x"', "needs one log directory"),
        ('logdir = "x"\n[[sink]]\ntarget = "x"', "has no key 'kind'"),
        ('settle = "5 parsecs"', "settle: '5 parsecs' is not a duration"),
        ("settle = -1", "not a duration"),
        ("settle = nan", "not a duration"),
        ("settle = true", "not a duration"),
        ("settle = 30s", "line 1.*need straight quotes"),
        ("interval = 0", "too short"),
        ('listen = ":9606"', "not HOST:PORT"),
        ('listen = "localhost:99999"', "not HOST:PORT"),
        ("name = 3", "expected text"),
        ('label = {run = "x"}', "already has a 'run'"),
        ('label = ["no-dash=x"]', "cannot be a label's key"),
        ('label = "bare"', "KEY=VALUE"),
        ('logdir = ["a", "b"]\nname = "x"', "names a single source"),
        ('logdir = ["a", "a/"]', "given twice"),
        ('logdir = "x"\nsink = []', "list of sinks is empty"),
        ("", "No log directory"),
        (b'name = "caf\xe9"', "line 1 is not UTF-8"),
        (b"\xef\xbb\xbf#\n#\xe9", "line 2 is not UTF-8"),
        pytest.param(b"#" * (2**20 + 1), "over 1 MiB", id="large"),
    ],
)
def test_a_mistake_in_the_file_is_named(load, toml, message):
    with pytest.raises(ConfigError, match=message):
        load(toml)


def test_the_manual_has_every_option():
    manual = (ROOT / "docs" / "reference/configuration.md").read_text()
    assert [option.flag for option in OPTIONS.values() if f"`{option.flag}" not in manual] == []
