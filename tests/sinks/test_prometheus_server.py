"""A real Prometheus scrapes the daemon while a real SummaryWriter writes."""

import math
import shutil
from contextlib import closing

import pytest

from tests.support.events import A, B, append, log, make_old, scalar, write
from tests.support.outputs import DATA, expected_rows, sqlite_rows
from tests.support.prometheus import Prometheus

pytestmark = pytest.mark.slow


@pytest.fixture
def prometheus(tmp_path):
    with closing(Prometheus(tmp_path)) as server:
        yield server


def test_queries_give_the_latest_values_also_after_a_restart(prometheus, daemon, logs, tmp_path):
    from tensorboardX import SummaryWriter  # Slow to import.

    arguments = ("--listen", prometheus.target, "--label", "team=vision", logs)
    latest = 'tensorboard_scalar{run="exp/1", team="vision"}'
    tbwatch = daemon(*arguments)
    with SummaryWriter(str(logs / "exp" / "1"), flush_secs=0.05) as writer:

        def train(steps):
            for step in steps:
                writer.add_scalar("loss", 100 - step, step)
                writer.add_scalar("val/accuracy", float("nan") if step == 5 else step / 4, step)
            writer.flush()

        train(range(10))
        prometheus.until(latest, {"loss": 91, "val/accuracy": 2.25})
        train(range(10, 20))
        prometheus.until(latest, {"loss": 81, "val/accuracy": 4.75})

        assert tbwatch.stop().status == 0
        prometheus.until(latest, {})
        tbwatch = daemon(*arguments)
        prometheus.until(latest, {"loss": 81, "val/accuracy": 4.75})
        prometheus.until("tensorboard_nonfinite_values_total", {"exp/1": 1}, by="run")
        assert tbwatch.metric("tbwatch_points_delivered_total") == 0

        train(range(20, 30))
        prometheus.until("tensorboard_scalar_step", {"loss": 29, "val/accuracy": 29})
        prometheus.until(
            "time() - tensorboard_run_last_write_timestamp_seconds < bool 120", {"exp/1": 1}, by="run"
        )
    assert tbwatch.stop().status == 0
    assert sorted(row["step"] for row in sqlite_rows(tmp_path / "tbwatch.db")) == sorted([*range(30)] * 2)


def test_no_tag_breaks_a_scrape(prometheus, daemon, logs):
    shutil.copytree(DATA / "writers" / "torch-odd", logs / "odd", copy_function=shutil.copy)
    daemon("--listen", prometheus.target, logs / "odd")
    rows = expected_rows(DATA / "writers.expected.jsonl.gz")
    # To Prometheus an empty label is no label.
    steps = {row["tag"] or None: float(row["step"]) for row in rows if row["run"] == "torch-odd"}
    prometheus.until("tensorboard_scalar_step", steps)


def test_an_archive_stays_out_and_a_reset_counts_no_nan_again(prometheus, daemon, run, logs):
    arguments = ("--listen", prometheus.target, "--sink=prometheus", "--name=logs", logs)
    nans = log(1, 3, value=math.nan)
    for path in ("live", A), ("live", B), ("late", A):
        write(logs.joinpath(*path), nans)
    write(logs / "archive" / A, log(1, 3) + nans * 20_000)  # It takes several reads.
    for name in "archive", "late":
        make_old(logs / name / A)
    tbwatch = daemon(*arguments)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 60_012)
    prometheus.until("tensorboard_nonfinite_values_total", {"live": 6}, by="run")

    write(logs / "late" / ".upload", nans + scalar(4, value=math.nan))
    make_old(logs / "late" / ".upload")
    (logs / "late" / ".upload").rename(logs / "late" / A)
    prometheus.until("tensorboard_nonfinite_values_total", {"live": 6, "late": 1}, by="run")

    assert (tbwatch.stop().status, len(tbwatch.logs("old_logs_left_off"))) == (0, 1)
    assert run("reset", "--sink=prometheus").status == 0
    append(logs / "live" / A, scalar(4, value=math.inf))
    tbwatch = daemon(*arguments)
    tbwatch.until(lambda: tbwatch.metric("tbwatch_points_delivered_total") == 60_014)
    prometheus.until("tensorboard_nonfinite_values_total", {"live": 7, "late": 1}, by="run")
