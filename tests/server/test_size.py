"""The server's metrics of its version and its store's size."""

import os
from contextlib import closing
from importlib.metadata import version

import pytest

from tests.support.api import batch
from tests.support.postgresql import Postgresql, find_programs
from tests.support.stores import ask, is_postgresql
from tests.support.tiers import need

pytestmark = pytest.mark.slow


def stored(server):
    return [server.metric(f"tbwatch_server_stored_{name}") for name in ("runs", "series", "points")]


def test_the_metrics_follow_the_store_and_name_nothing_in_it(serve, database):
    server = (api := serve("--db", database)).tbwatch
    server.until(lambda: server.samples("tbwatch_server_stored_bytes"))
    empty = server.metric("tbwatch_server_stored_bytes")
    api.ingest(
        batch(range(3000), run="s3cret"), batch([1, 2], run="b"), batch([1], run="b", tag="lr", start=2)
    )
    api.ingest(batch([3], run="b", start=3))  # It waits in SQLite's inbox.
    server.until(lambda: stored(server) == [2, 3, 3004])

    size = server.metric("tbwatch_server_stored_bytes")
    if is_postgresql(database):
        assert (
            empty + 3000 * 50 < size < ask(database, "SELECT pg_database_size(current_database()) n")[0]["n"]
        )
    else:
        server.until(lambda: size == os.path.getsize(database) > empty)
    info = {
        "version": version("tbwatch"),
        "database": "postgresql" if is_postgresql(database) else "sqlite",
        "format": ask(database, "SELECT value FROM tbwatch_meta WHERE key = 'version'")[0]["value"],
    }
    assert server.metric("tbwatch_server_info", **info) == 1
    assert b"s3cret" not in api.request("GET", "/metrics").data


def test_a_scrape_is_answered_while_the_database_is_down(serve):
    with closing(Postgresql(need(find_programs(), "PostgreSQL"))) as postgresql:
        server = serve("--db", postgresql.make_database()).tbwatch
        assert server.metric("tbwatch_server_database_up") == 1
        postgresql.crash()
        server.until(lambda: server.metric("tbwatch_server_database_up") == 0)
        assert server.metric("tbwatch_server_info") == 1
        assert not server.samples("tbwatch_server_stored_runs")
        postgresql.start()
        server.until(lambda: server.metric("tbwatch_server_database_up") == 1)
