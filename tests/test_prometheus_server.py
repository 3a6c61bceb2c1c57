"""A real Prometheus scrapes the daemon while a real SummaryWriter writes."""

from contextlib import closing

import pytest
from tensorboardX import SummaryWriter

from tests.support.outputs import DATA, expected_rows, sqlite_rows
from tests.support.prometheus import Prometheus


@pytest.fixture
def prometheus(tmp_path):
    with closing(Prometheus(tmp_path)) as server:
        yield server


def test_queries_give_the_latest_values_also_after_a_restart(prometheus, daemon, logs, tmp_path):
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


def test_no_tag_breaks_a_scrape(prometheus, daemon):
    daemon("--listen", prometheus.target, DATA / "writers" / "torch-odd")
    rows = expected_rows(DATA / "writers.expected.jsonl.gz")
    # To Prometheus an empty label is no label.
    steps = {row["tag"] or None: float(row["step"]) for row in rows if row["run"] == "torch-odd"}
    prometheus.until("tensorboard_scalar_step", steps)
