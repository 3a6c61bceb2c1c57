import pytest

from tests.support.events import A, log, write


@pytest.mark.no_fork
def test_a_watcher_loads_no_library_that_its_logs_do_not_need(run, logs):
    write(logs / A, log(1, 3))
    ended = run("--once", logs, variables={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert (ended.status, "structlog.dev" in loaded) == (0, True)
    assert loaded & {"rich.console", "yaml.loader", "pandas", "google.protobuf"} == set()
