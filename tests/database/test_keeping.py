"""The commands of docs/guides/keeping.md, as they stand there."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import psycopg
import pytest

from tests.support.api import batch
from tests.support.outputs import DATA, DOCS
from tests.support.postgresql import PASSWORD, find_programs, query
from tests.support.tiers import need

pytestmark = pytest.mark.slow

PAGE = (DOCS / "guides/keeping.md").read_text()


def blocks(heading):
    section = re.search(rf"^## {heading}\n(.*?)(?=^## |\Z)", PAGE, re.M | re.S)[1]
    return [textwrap.dedent(block) for block in re.findall(r"```\w+\n(.*?) *```", section, re.S)]


@pytest.fixture
def sh(postgresql, tmp_path):
    need(shutil.which("sqlite3"), "sqlite3")
    variables = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), str(find_programs()), os.environ["PATH"]]),
        "PGHOST": "127.0.0.1",
        "PGPORT": str(postgresql.port),
        "PGUSER": "test",
        "PGPASSWORD": PASSWORD,
    }

    def sh(script):
        ended = subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    return sh


def names(api):
    return [each["run"] for each in api.listed("runs")]


def test_a_store_is_pruned_restored_moved_and_read_under_running_servers(sh, serve, postgresql):
    api = serve()
    labels = {"old": {}, "kept": {"keep": "true"}, "debug": {"kind": "debug"}}
    api.ingest(*(batch([1], run=name, labels=each) for name, each in labels.items()))
    assert "Would delete 2 of 3 runs" in sh(*blocks("Retention"))
    assert names(api) == ["kept", "old"]

    def restore(api, script):
        back_up, _, rest = script.partition("\n")
        sh(back_up)
        api.ingest(batch([1], run="later"))
        sh(rest)
        api.tbwatch.until(lambda: api.ask("runs").status == 200)
        assert names(api) == ["kept", "old"]

    of_sqlite, of_postgresql = blocks("Back up and restore")
    restore(api, of_sqlite)
    assert sorted(sh(blocks("A read-only role for dashboards")[1]).split()) == ["kept|", "old|"]
    sh(*blocks("Move to PostgreSQL"))
    restore(serve("--db", postgresql.url("tbwatch")), of_postgresql)


def test_a_dashboards_role_reads_every_view_after_an_upgrade_and_nothing_else(run, postgresql):
    url = postgresql.make_database()
    query(url, (DATA / "postgresql" / "v3-rich.sql").read_text(encoding="utf-8"))
    query(url, blocks("A read-only role for dashboards")[0].replace(", hparams", ""))  # That one came later.
    assert run("prune", "--db", url, "--run=none").logs("database_upgraded")
    theirs = url.replace(f"test:{PASSWORD}", "dashboards:CHANGE-ME")
    for view in ("scalars", "curves", "runs", "incidents", "hparams"):
        assert repr(query(theirs, f"SELECT * FROM {view}")) == repr(query(url, f"SELECT * FROM {view}"))
    for statement in ("SELECT * FROM tbwatch_notices", "DELETE FROM tbwatch_curve"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            query(theirs, statement)
