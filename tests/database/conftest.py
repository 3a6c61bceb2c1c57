"""A store with each way to reach it, and a pass over `logs` that fills it."""

import pytest

from tests.support.stores import StoreUnderTest


@pytest.fixture(params=["sqlite", "postgresql", "server on sqlite", "server on postgresql"])
def store(request, serve, tmp_path):
    database = str(tmp_path / "store.db")
    if request.param.endswith("postgresql"):
        database = request.getfixturevalue("postgresql").make_database()
    return StoreUnderTest(
        database, serve("--db", database) if request.param.startswith("server") else None, tmp_path
    )


@pytest.fixture
def once(run, store, logs):
    def once(*arguments):
        ended = run("--once", "--name=logs", "--settle=10ms", store.sink, *arguments, logs)
        assert ended.status == 0, ended.stderr
        return ended

    return once
