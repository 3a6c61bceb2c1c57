"""The OpenAPI document says what the server does."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.api import batch
from tests.support.outputs import DOCS

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Questions about a series that exists get past the 404.
KNOWN_SERIES = '[parameters]\nsource = "logs"\nrun = "run"\ntag = "loss"\n'


@pytest.mark.slow
def test_the_document_in_the_docs_is_the_servers(serve):
    served = serve().request("GET", "/openapi.json").json()
    assert served == json.loads((DOCS / "reference/openapi.json").read_text()), (
        "Save /openapi.json anew: see docs/internals/development.md"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("database", "config"),
    [
        pytest.param("postgresql", "", id="postgresql-anything"),
        pytest.param("postgresql", KNOWN_SERIES, id="postgresql-known-series", marks=pytest.mark.thorough),
        pytest.param("sqlite", "", id="sqlite-anything", marks=pytest.mark.thorough),
        pytest.param("sqlite", KNOWN_SERIES, id="sqlite-known-series"),
    ],
    indirect=["database"],
)
def test_schemathesis_finds_no_5xx_and_no_reply_outside_the_document(serve, database, tmp_path, config):
    api = serve("--db", database, variables={"TBWATCH_READ_TOKEN": "t", "TBWATCH_WRITE_TOKEN": "t"})
    api.headers["Authorization"] = "Bearer t"
    api.ingest(batch([1, 2, 2, 3], [float("nan"), 1, float("inf"), 3]))
    (tmp_path / "schemathesis.toml").write_text(config)
    options = [f"--checks={CHECKS}", "--seed=1", "--max-examples=15", "--generation-database=none"]
    options += ["--phases=coverage,fuzzing", "--header=Authorization: Bearer t"]
    options += ["--include-path-regex=series"] if config else []
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{api.url}/openapi.json", *options]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert set(api.tbwatch.problems()) <= {"token_refused"}  # It also tries without the token.
    assert api.tbwatch.metric(
        "tbwatch_server_requests_total", route="/api/v1/series", status="200" if config else "404"
    )
