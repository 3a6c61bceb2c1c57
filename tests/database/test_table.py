"""Hyperparameters, folders and the figures of curves, in the views and in the table of runs."""

import math
import random
import re
import shutil
import subprocess
import time
from array import array
from contextlib import closing
from itertools import permutations
from pathlib import Path

import pytest
import yaml

from tbwatch.database import catalog, hparams, locate, notices, prune, rollups, table
from tbwatch.database.write import write
from tbwatch.model import Hparams, Receipt, slice_batch
from tests.support.events import EPOCH, B
from tests.support.outputs import SHARED, needs_shared
from tests.support.reports import incident, typed, verdict
from tests.support.stores import ask, change, contents, is_postgresql, made, span, three_ways
from tests.support.tiers import need

NAN, INF = math.nan, math.inf
OLDER, NEWER = "run/1700000001.5", "run/1700000002.5"


@pytest.fixture
def db(database):
    with closing(locate(database).connect()) as db:
        yield db


def config(run="run", folders=(), source="logs", **values):
    return Hparams(source, run, {"team": "a"}, EPOCH, values, folders)


def valued(values, steps=None, **fields):
    return made(steps or span(1, len(values)), value=array("d", values), **fields)


def rows(db, *arguments):
    with db.reading():
        return {row.run: row for row in table.rows(db, *arguments)}


def listed(db, database):
    """Wherever runs are listed."""
    names = [row["run"] for row in ask(database, "SELECT run FROM runs ORDER BY run")]
    with db.reading():
        assert sum(source.runs for source in catalog.sources(db, None, 9, 0)) == len(names)
    assert list(rows(db)) == names
    return names


def shown(database):
    return sorted(tuple(row.values()) for row in ask(database, "SELECT run, key, number FROM hparams"))


def test_values_keep_their_types_and_their_text(db, database):
    odd = "'\"%?\\u0000\N{SYMBOL FOR NULL}\N{SLIGHTLY SMILING FACE}"
    values = {"lr": 1e-5, "seed": 2**63 - 1, "one": 1.0, "amp": True, "note": None, "size": "8", odd: odd}
    write(db, [], hparams=[config(**values), config("nul", **{"a\0": "b\0"})])
    assert sorted(map(repr, rows(db)["run"].hparams.items())) == sorted(map(repr, values.items()))
    assert rows(db)["nul"].hparams == {"a\0": "b\0"}
    found = {row["key"]: row for row in ask(database, "SELECT * FROM hparams")}
    spelt = str if is_postgresql(database) else (lambda value: value)
    assert [tuple(found[key].values())[3:] for key in ("lr", "seed", "amp", "note", "size")] == [
        (spelt(1e-5), "number", 1e-5), (spelt(2**63 - 1), "number", 2.0**63),
        ("true", "boolean", None), (None, "null", None), ("8", "text", None),
    ]  # fmt: skip
    key = odd.replace("␀", "␛␀") if is_postgresql(database) else odd
    assert found[key]["value"] == key


@pytest.mark.slow
def test_the_stock_clients_filter_by_number_and_by_text(db, database):
    rates = {"a": 0.001, "b": 0.1, "c": "auto", "d": None, "e": False}
    write(db, [], hparams=[config(run, lr=rate) for run, rate in rates.items()])
    program = need(shutil.which(name := "psql" if is_postgresql(database) else "sqlite3"), name)
    query = "SELECT run, value FROM hparams WHERE key = 'lr' AND (number < 0.01 OR value = 'auto') ORDER BY 1"
    command = [program, database, *(["-XAtc"] if name == "psql" else []), query]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "a|0.001\nc|auto\n"


def test_new_hyperparameters_replace_the_old_and_only_they_are_parsed_again(db, database):
    cache, versions = hparams.Cache(), set()

    def send(*sent):
        assert write(db, [], Receipt("a", len(versions)), hparams=sent).writes == len(versions) + 1
        with db.reading():
            versions.add(hparams.version(db))
        return {run: row.hparams for run, row in rows(db, None, (), cache).items()}

    first = send(config(lr=1, wd=2), config("other", lr=3), config("never any"))
    second = send(config(lr=4), config("other", lr=3))
    assert (second, second["other"] is first["other"]) == ({"other": {"lr": 3}, "run": {"lr": 4}}, True)
    assert send(config(lr=3), config("other", lr=4)) == {"other": {"lr": 4}, "run": {"lr": 3}}
    assert send(config()) == {"other": {"lr": 4}, "run": {}}
    assert (len(versions), shown(database)) == (4, [("other", "lr", 4)])


def test_a_users_own_hparams_stay(database):
    change(database, "CREATE VIEW hparams AS SELECT 'mine' AS note")
    with closing(locate(database).connect()) as db:
        write(db, [], hparams=[config(lr=1)])
    assert ask(database, "SELECT note, key FROM hparams, tbwatch_hparams_view") == [
        {"note": "mine", "key": "lr"}
    ]


def with_folders(db, source="logs", receipt=None, state="finished"):
    """The three calls that store a run of PyTorch's with two folders."""
    batches = [
        valued([3, 2], head=1, source=source),
        valued([5], [0], run=OLDER, tag="hparam/loss", head=1, source=source),
        valued([7], [0], run=NEWER, tag="hparam/loss", head=1, source=source),
        valued([9], [0], run=NEWER, head=1, source=source, file=B),
    ]
    report = typed(*(verdict(state, run, source=source, last_write=EPOCH) for run in ("run", OLDER, NEWER)))
    return [
        lambda: write(db, batches, receipt),
        lambda: write(db, [], receipt, report),
        lambda: write(db, [], receipt, hparams=[config("run", [OLDER, NEWER], source, lr=1)]),
    ]


def test_folders_are_part_of_their_parent_in_any_order_of_arrival(db, database):
    for order in permutations(range(3)):
        for call in order:
            with_folders(db, source=str(order))[call]()
        (row,) = rows(db, str(order)).values()
        assert row[1:9] == ("run", {}, "finished", "It is finished.", 2, EPOCH, (), {"lr": 1})
        assert row.figures == {"loss": (2, 2, 3), "hparam/loss": (7, 5, 7)}
        with db.reading():
            assert table.tag_counts(db, str(order)) == {"hparam/loss": 1, "loss": 1}
            assert table.folders(db, str(order)) == {(str(order), "run"): [OLDER, NEWER]}
    assert len(ask(database, "SELECT * FROM runs")) == 6
    assert len(ask(database, f"SELECT * FROM curves WHERE run = '{OLDER}'")) == 6


def test_a_folder_that_is_no_longer_named_is_listed_again_and_so_is_one_of_another_source(db, database):
    write(db, [], hparams=[config(OLDER, lr=2), config("run", [OLDER, NEWER], source="other", lr=3)])
    for call in with_folders(db):
        call()
    assert shown(database) == [("run", "lr", 1), ("run", "lr", 3)]
    write(db, [], hparams=[config("run", [NEWER], lr=1)])
    assert list(rows(db, "logs")) == ["run", OLDER]
    assert rows(db, "logs")["run"].figures["hparam/loss"] == (7, 7, 7)


def test_a_folders_incidents_are_its_parents(db, database):
    said = verdict(incidents=[incident()]), verdict(run=OLDER, incidents=[incident("nonfinite", 0)])
    write(db, [], report=typed(*said), hparams=[config("run", [OLDER])])
    assert [row["run"] for row in ask(database, "SELECT run FROM incidents")] == ["run"] * 2
    assert [each.kind for each in rows(db)["run"].incidents] == ["diverged", "nonfinite"]
    with db.reading():
        assert len(catalog.incidents(db, "logs", "run", None, 9, 0)) == 2
        assert list(catalog.incident_counts(db).values()) == [{"diverged": 1, "nonfinite": 1}]


@pytest.mark.parametrize("speakers", [["run", OLDER], [OLDER]])
def test_the_end_of_a_run_and_its_folder_is_told_once(db, speakers):
    write(db, [], hparams=[config("run", [OLDER], lr=1)])
    for state, order in (("running", speakers), ("failed", speakers[::-1])):
        for run in order:
            write(db, [], report=typed(verdict(state, run), watcher=run))
    with db.reading():
        assert [each.run for each in notices.between(db, 0, 99, 0) if each.event == "failed"] == speakers[:1]


def test_a_pruned_run_takes_its_folders_and_hyperparameters_and_a_reset_brings_all_back(db, database):
    for call in with_folders(db):
        call()
    write(db, [], hparams=[config("bare", lr=2)])
    runs = prune.candidates(db)
    assert [prune.count_points(db, run) for run in runs] == [0, 5]
    assert [prune.delete_run(db, run, only_if_unchanged=True) for run in runs] == [0, 5]
    for name in ("runs", "hparams", "folders"):
        assert ask(database, f"SELECT * FROM tbwatch_{name}") == []
    for call in with_folders(db, receipt=Receipt("new"))[::-1]:
        call()
    write(db, [], Receipt("new"), hparams=[config("bare", lr=2)])
    assert (listed(db, database), shown(database)) == ([], [])
    with_folders(db, receipt=Receipt("reset", was_reset=True))[0]()
    assert (listed(db, database), shown(database)) == (["run"], [("run", "lr", 1)])


def test_a_run_that_is_pruned_while_it_runs_returns_with_its_hyperparameters(db, database):
    for call in with_folders(db, state="running"):
        call()
    prune.delete_run(db, *prune.candidates(db), only_if_unchanged=False)
    assert (listed(db, database), shown(database)) == ([], [])
    write(db, [valued([3, 2, 8], head=1)], Receipt("a"))
    assert (rows(db)["run"].hparams, rows(db)["run"].figures) == ({"lr": 1}, {"loss": (8, 8, 8)})


def test_a_write_to_a_folder_counts_for_its_parents_age(db):
    for call in with_folders(db):
        call()
    (before,) = prune.candidates(db)
    write(db, [made([1], run=NEWER, tag="late", modified=EPOCH + 9)])
    assert prune.delete_run(db, before, only_if_unchanged=True) is None
    assert [run.last_write for run in prune.candidates(db)] == [EPOCH + 9]


def test_figures_pass_over_nan_alone_and_follow_every_cut(db, monkeypatch):
    monkeypatch.setattr(rollups, "SPAN", 4)
    monkeypatch.setattr(rollups, "_FEWEST", 8)
    rng, curve, count = random.Random(1), {}, 0
    for _ in range(60):
        top = max(curve, default=0)
        start = rng.choice([top + 1, top + 1, max(top, 1), max(1, top - rng.randint(1, 9))])
        steps = span(start, start + rng.choice([1, 1, 12]))
        values = rng.choices(
            [NAN, INF, -INF, *(rng.random() for _ in range(3))], [9, 1, 1, 5, 5, 5], k=len(steps)
        )
        # Each is a new file, and so a restart if it goes back.
        times = array("d", [EPOCH + (count := count + 1) for _ in steps])
        write(db, [valued(values, steps, file=f"events.{count}", wall_time=times)])
        curve = {step: value for step, value in curve.items() if step < start} | dict(
            zip(steps, values, strict=True)
        )
        known = [value for value in curve.values() if not math.isnan(value)] or [NAN]
        assert repr(tuple(rows(db)["run"].figures["loss"])) == repr((values[-1], min(known), max(known)))


def test_a_live_runs_figures_and_step_are_those_of_its_last_write(db, database):
    now = time.time() - 30
    write(db, [valued([NAN, NAN], modified=now), made([0], tag="other", file=B)])
    assert (
        repr(rows(db, None, ["loss", "absent"])["run"].figures)
        == "{'loss': Figures(last=nan, min=nan, max=nan)}"
    )
    values = [NAN, NAN, 4, 1, NAN, 3]
    for count, figures in [(3, (4, 4, 4)), (4, (1, 1, 4)), (5, (NAN, 1, 4)), (6, (3, 1, 4))]:
        whole = valued(values[:count], modified=now + min(count, 5))
        write(db, [slice_batch(whole, count - 1, count)])
        row = rows(db, "logs", ["loss"])["run"]
        assert (row.step, row.figures["loss"]) == (count, pytest.approx(figures, nan_ok=True))
        assert ask(database, "SELECT step FROM runs") == [{"step": count}]
        if count == 5:
            write(db, [], report=typed(verdict(incidents=[incident()])))
    assert (row.state, [each.key for each in row.incidents]) == ("running", [("diverged", 5)])


def test_the_table_is_read_without_a_change_to_the_store(database):
    with closing(locate(database).connect()) as db:
        write(db, [valued([2, 1])], hparams=[config(lr=1)])
    before = contents(database)
    with closing(table.connect(locate(database))) as db:
        assert rows(db)["run"][8:10] == ({"lr": 1}, {"loss": (1, 1, 2)})
    assert contents(database) == before


def test_an_upgrade_finds_the_figures_of_a_long_curve_in_its_rollups(db, database):
    values = [1.0, 0.5, NAN, INF, *[1.0] * 1000, 2.0]
    write(db, [valued(values), valued([*values[4:], -3.0], run="tail")])
    write(db, [slice_batch(valued([*values[4:], -3.0, *[-4.0] * 40], run="tail"), 1002, 1042)])
    columns = {"tbwatch_runs": ["kept_step"], "tbwatch_series": ["top_value", "lowest", "highest"]}
    change(
        database,
        "DROP VIEW runs; DROP VIEW incidents; DROP VIEW hparams;"
        "DROP TABLE tbwatch_hparams; DROP TABLE tbwatch_folders;"
        f"UPDATE tbwatch_meta SET value = '{db.version - 1}' WHERE key = 'version';"
        + "".join(f"ALTER TABLE {name} DROP COLUMN {each};" for name in columns for each in columns[name]),
    )
    with closing(locate(database).connect()) as db:
        assert [row.figures["loss"] for row in rows(db).values()] == [(2, 0.5, INF), (-4, -4, 2)]


def test_postgresql_does_not_compile_a_list_of_many_runs(postgresql):
    locate(url := postgresql.make_database()).connect().close()
    change(
        url,
        """
        INSERT INTO tbwatch_labels (json) VALUES ('{}');
        INSERT INTO tbwatch_runs (source, name, labels_id)
        SELECT '', n, id FROM tbwatch_labels, generate_series(1, 3000) n;
        INSERT INTO tbwatch_series (run_id, tag) SELECT id, n FROM tbwatch_runs, generate_series(1, 5) n;
        ANALYZE
        """,
    )
    (((plan,),),) = (row.values() for row in ask(url, "EXPLAIN (FORMAT JSON) SELECT * FROM runs"))
    assert plan["Plan"]["Total Cost"] < 100_000  # The default of jit_above_cost.


@needs_shared
@pytest.mark.slow
@three_ways
def test_the_query_of_the_docs_finds_the_winner_of_a_real_sweep(store, once, logs):
    shutil.copytree(SHARED.parent / "trainers" / "sweep-lightning", logs, dirs_exist_ok=True)
    once()
    page = (Path(__file__).parents[2] / "docs" / "reference" / "database.md").read_text()
    found = ask(store.database, re.search("WITH winner.*?;", page, re.DOTALL)[0])
    assert {row["run"] for row in found} == {"version_6"}
    written = yaml.safe_load((logs / "version_6" / "hparams.yaml").read_text())
    assert {row["key"].partition("/")[0] for row in found} == set(written)
    assert [float(row["value"]) for row in found if row["key"] == "lr"] == [written["lr"]]
