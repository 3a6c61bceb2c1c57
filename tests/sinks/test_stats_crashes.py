"""Exactly once, while watchers and servers are killed at random moments."""

import random
import signal
import time
from collections import Counter

import pytest

from tests.support.events import A, append, header, scalars, write
from tests.support.outputs import sql_rows
from tests.support.process import wait_until
from tests.support.tiers import amount

KILLS = 7


@pytest.mark.parametrize(("watchers", "burst"), [(1, 600), (amount(5, 20), 50)])
@pytest.mark.slow
def test_every_point_is_stored_exactly_once(launch, serve, database, tmp_path, watchers, burst):
    rng = random.Random(watchers)
    # With PostgreSQL, two replicas share the database.
    servers = [serve("--db", database) for _ in range(2 if database.startswith("postgresql:") else 1)]
    written = 0

    def start_watcher(number):
        sink = f"--sink=stats:{servers[number % len(servers)].url}"
        options = ["--listen=off", "--drain-timeout=50", f"--state=state{number}", f"--name={number}"]
        return launch(sink, *options, tmp_path / f"logs{number}")

    def train():
        nonlocal written
        records = scalars(written + 1, written + burst) + scalars(written + 1, written + burst, tag="acc")
        for number in range(watchers):
            append(tmp_path / f"logs{number}" / A, records)
        written += burst

    for number in range(watchers):
        write(tmp_path / f"logs{number}" / A, header())
    running = [start_watcher(number) for number in range(watchers)]
    for kill in range(KILLS):
        for watcher in running:
            watcher.until_logged("ready")
        # The kill falls at a random moment of the burst's way, and no result depends on where.
        train()
        time.sleep(rng.uniform(0, 0.2))
        if kill % 3:
            for number in rng.sample(range(watchers), min(watchers, 3)):
                running[number].stop(signal.SIGKILL)
                running[number] = start_watcher(number)
        else:
            index = rng.randrange(len(servers))
            servers[index].tbwatch.stop(signal.SIGKILL)
            servers[index] = serve("--db", database, port=servers[index].url.rpartition(":")[2])
    train()
    wait_until(lambda: all(watcher.logs("ready") for watcher in running))
    for watcher in running:
        watcher.process.terminate()
    assert [watcher.wait().status for watcher in running] == [0] * watchers

    expected = Counter(
        (str(number), tag, step, step / 2)
        for number in range(watchers)
        for tag in ("loss", "acc")
        for step in range(1, written + 1)
    )
    for rows in (sql_rows(database), servers[0].everything(view="curves")):
        assert Counter((row["source"], row["tag"], row["step"], row["value"]) for row in rows) == expected
    assert {latest["step"] for latest in servers[-1].listed("latest")} == {written}
