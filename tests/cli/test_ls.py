import json
import math
import os
import re
import statistics
from contextlib import nullcontext

import pytest
from rich.cells import cell_len

from tbwatch.cli import main
from tests.support.events import A, B, flipped, log, make_old, scalars, write
from tests.support.outputs import sink_of
from tests.support.sweeps import add_hparams, lightning, sweep


@pytest.fixture
def ls(run):
    def ls(*arguments, **variables):
        tbwatch = run("ls", *arguments, variables={"COLUMNS": "", **variables})  # xdist sets it.
        assert (tbwatch.status, tbwatch.stderr) == (0, "")
        return json.loads(tbwatch.stdout) if "--json" in arguments else tbwatch.stdout

    return ls


@pytest.fixture
def shown(capsys, monkeypatch):
    """In this process, where a width costs no start."""
    monkeypatch.setattr("tbwatch.cli.ls.silence_libraries", lambda: None)
    monkeypatch.setattr("tbwatch.cli.ls.loading", nullcontext)

    def shown(width, *arguments):
        monkeypatch.setenv("COLUMNS", str(width))
        assert main(["ls", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return shown


def cells(output):
    return [re.split(r"  +", line) for line in output.partition("\n\n")[0].splitlines()]


def test_it_says_which_run_won_and_writes_nothing(ls, logs, tmp_path):
    sweep(logs)
    output = ls(logs)
    assert [row[:4] + row[5:] for row in cells(output)] == [
        ["run", "state", "incidents", "step", "lr", "seed", "val_loss", "trend", "val_acc"],
        ["version_1", "silent", "-", "3", "0.001", "0", "2", "█▅▁", "0.001"],
        ["version_2", "silent", "nonfinite", "3", "0.5", "0", "NaN", "█▁!", "0.5"],
        ["version_3", "silent", "-", "3", "0.001", "1", "1", "█▁▃", "0.251"],
        ["version_10", "silent", "-", "3", "0.5", "1", "0.25", "█▅▁", "0.75"],
    ]
    assert output.endswith("\n4 runs. The lowest val_loss is 0.25, of version_10.\n")
    assert not {".tbwatch", "tbwatch.db"}.intersection(os.listdir(tmp_path))


@pytest.mark.parametrize("option", ["--best=1", "--filter=version_10"])
def test_a_winner_alone_shows_what_sets_it_apart(shown, logs, option):
    sweep(logs)
    header, row = cells(shown(200, logs, option))
    assert dict(zip(header, row, strict=True)).items() >= {"lr": "0.5", "seed": "1"}.items()


@pytest.mark.parametrize(
    ("options", "versions"),
    [
        ("--sort=val_loss", "10 3 1 2"),
        ("--sort=val_loss --reverse", "1 3 10 2"),
        ("--sort=val_acc", "10 2 3 1"),
        ("--sort=best(val_loss) --best=2", "2 10"),
        ("--best=1 --filter=lr<0.01", "3"),
        ("--sort=seed", "1 2 3 10"),
        ("--run=*_1* --run=version_3 --filter=seed=1", "3 10"),
    ],
)
def test_sorting_and_choosing(shown, logs, options, versions):
    sweep(logs)
    assert re.findall(r"^version_(\d+)", shown(200, logs, *options.split()), re.M) == versions.split()


def test_json_is_that_of_check_and_more(ls, run, logs):
    sweep(logs)
    lightning(logs / "torch", {}, loss=[1, 2])
    add_hparams(logs / "torch", {"lr": 4}, {"loss": math.inf, "score": 3})
    listed, checked = ls(logs, "--json"), json.loads(run("check", logs, "--json").stdout)
    assert [{key: each[key] for key in checked["runs"][0]} for each in listed["runs"]] == checked["runs"]
    torch, *_, lost, _ = listed["runs"]
    assert (len(listed["runs"]), torch["hparams"], torch["last"]) == (5, {"lr": 4}, {"loss": 2, "score": 3})
    assert [lost[end]["val_loss"] for end in ("last", "min", "max")] == ["NaN", 1 / 64, 4]
    assert ls(logs, "--json", "--tag=*acc")["runs"][-1]["max"].keys() == {"val_acc"}
    assert not any(each["hparams"] for each in ls(logs, "--json", "--no-hparams")["runs"])


def test_a_group_shows_its_lost_seed(ls, logs):
    sweep(logs)
    assert cells(ls(logs, "--group-by=lr,opt/name", "--tag=val_loss")) == [
        ["lr", "opt/name", "runs", "diverged", "val_loss"],
        ["0.001", "sgd", "2", "0", "1.5", "±0.71"],
        ["0.5", "sgd", "2", "1", "0.25 (1 NaN)"],
    ]
    whole, maimed = ls(logs, "--group-by=lr", "--json")["groups"]
    assert whole["tags"]["val_loss"] == pytest.approx(
        {"mean": 1.5, "spread": statistics.stdev([1, 2]), "count": 2, "nonfinite": 0}
    )
    assert (maimed["key"], maimed["count"], maimed["tags"]["val_loss"]["nonfinite"]) == ({"lr": 0.5}, 2, 1)


def test_the_summary_owns_up_to_what_it_could_not_compare(shown, logs):
    sweep(logs)
    assert shown(200, logs, "--group-by=lr").endswith("first. Those with a NaN come after the others.\n")
    lightning(logs / "other", {}, loss=[0.125])
    assert shown(200, logs).endswith("of version_10. It is missing from 1 run.\n")


def test_it_says_which_keras_run_won(shown, logs):
    for units in (2, 8):
        lightning(logs / f"u{units}", {"units": units, "same": 1})
        lightning(logs / f"u{units}/train", {}, epoch_loss=[9, units / 64])
        lightning(logs / f"u{units}/validation", {}, epoch_loss=[9, 1 / units])
    header, row = cells(shown(200, logs, "--best=1"))
    assert (header[4:7], row[4:7]) == (["units", "validation/epoch_loss", "trend"], ["8", "0.125", "█▁"])


def test_commas_part_names_that_have_none(shown, logs):
    lightning(logs, {"a": 1, "b": 2, "a,c": 3}, **{"x": [1], "y": [2], "x,z": [3]})
    header, _ = cells(shown(200, logs, "--column=a,b", "--column=a,c", "--tag=x,y", "--tag=x,z*"))
    assert header[4:] == ["a", "b", "a,c", "x", "trend", "y", "x,z"]


def test_names_that_differ_inside_a_long_word_fit_and_stay_apart(shown, logs):
    for rate in (1, 2):
        lightning(logs / f"train_ab_00001_1_lr=0.000{rate}_2026-12-31_10-00-00", {}, val_loss=[rate])
    output = shown(40, logs)
    assert [re.findall(r"0\.000\d", row[0]) for row in cells(output)[1:]] == [["0.0001"], ["0.0002"]]
    assert max(map(len, output.splitlines())) <= 40


def test_a_database_gives_the_same_answers(ls, run, logs, database):
    sweep(logs)
    write(logs / "resumed" / A, log(1, 3000, tag="val_loss"))
    write(logs / "resumed" / B, log(2000, 2500, tag="val_loss", writer=1, value=1))
    for name in (A, B):
        make_old(logs / "resumed" / name)
    add_hparams(logs / "resumed", {"lr": 4}, {"score": 3})
    assert run("--once", sink_of(database), logs).status == 0

    def answers(*place):
        runs = ls(*place, "--json")["runs"]
        table = [row[:4] + row[5:] for row in cells(ls(*place, "--sort=val_loss"))]
        return [each | {"source": "", "last_write": 0} for each in runs], table

    direct = answers(logs)
    assert (direct[0][0]["max"], len(direct[0])) == ({"score": 3, "val_loss": 999.5}, 5)
    assert answers(f"--db={database}") == direct
    assert [each["run"] for each in ls(logs, f"--db={database}", "--json", "--run=*_3")["runs"]] == [
        "version_3"
    ]
    assert "has no source" in run("ls", "elsewhere", f"--db={database}").stderr


@pytest.mark.parametrize("width", [40, 47, 60, 80, 120, 200])
def test_it_fits_the_terminal_and_keeps_runs_apart(shown, logs, width):
    for rate, seed in [(0.01, 1), (0.01, 2), (0.02, 1)]:
        name = f"llama3-8b-sft/openhermes_bs128_warmup500_lr={rate}_wd=0_seed={seed}/lightning_logs/version_0"
        hparams = {"模型": "大きい" * 9 * seed} | {f"per_device_train_option_{n}": seed for n in range(20)}
        lightning(logs / name, hparams, val_loss=[1, rate + seed])
    output = shown(width, logs, "--column=模型", "--sort=val_loss")
    assert max(map(cell_len, output.splitlines())) <= width
    rows = output.partition("\n\n")[0].splitlines()[-3:]
    assert [re.findall(r"0\.0\d|=[12]\b", row.split()[0]) for row in rows] == [
        ["0.01", "=1"],
        ["0.02", "=1"],
        ["0.01", "=2"],
    ]
    starts = {
        cell_len(row[: row.rindex(value)]) for row, value in zip(rows, ["1.01", "1.02", "2.01"], strict=True)
    }
    assert len(starts) == 1
    assert "No room for" in output
    assert max(map(cell_len, shown(width, logs, "--group-by=模型").splitlines())) <= width


@pytest.mark.slow
def test_users_text_stays_text(ls, logs):
    lightning(logs / "[red]é\x1b[2J", {"k\n": "[/b]:smile:\x07"}, loss=[2, 1])
    lightning(logs / "plain", {"k\n": ""}, loss=[2, math.nan])
    output = ls(logs, PYTHONIOENCODING="ascii")
    assert [row[:1] + row[5:] for row in cells(output)] == [
        ["run", r"k\n", "loss", "trend"],
        [r"[red]\xe9\x1b[2J", r"[/b]:smile:\x07", "1", "^_"],
        ["plain", "''", "NaN", "-!"],
    ]
    assert "\x1b[31mnonfinite" in ls(logs, FORCE_COLOR="1", TERM="xterm", NO_COLOR="")
    assert "\x1b[31m" not in ls(logs, FORCE_COLOR="1", TERM="xterm", NO_COLOR="1")


def test_mistakes_get_a_sentence(run, logs):
    sweep(logs)
    mistakes = {
        (logs, "--sort=val_los"): "Did you mean 'val_loss'",
        (logs, "--group-by=val_acc"): "is a tag",
        (logs, "--tag=seed"): "is not a tag",
        (logs, "--best=0"): "--best",
        (): "Name a log directory",
    }
    for arguments, said in mistakes.items():
        tbwatch = run("ls", *arguments)
        assert (tbwatch.status, tbwatch.stdout, said in tbwatch.stderr) == (2, "", True), tbwatch.stderr
    assert run("ls", "nowhere").status == 1


def test_damage_and_a_broken_config_cost_no_run(run, logs):
    write(logs / A, flipped(log(1, 2)) + scalars(3, 4))
    write(logs / "hparams.yaml", b"a: [")
    tbwatch = run("ls", logs, "--json")
    assert (tbwatch.status, json.loads(tbwatch.stdout)["runs"][0]["last"]) == (0, {"loss": 2})
    assert [A in tbwatch.stderr, "hparams.yaml" in tbwatch.stderr] == [True, True]
