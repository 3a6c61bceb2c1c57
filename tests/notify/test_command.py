"""`tbwatch notify`"""

import subprocess
import sys

import pytest

from tests.support.hook import SECRET
from tests.support.process import TIMEOUT


def test_each_url_gets_a_trial_and_its_outcome_is_printed(run, make_hook):
    gone, well = make_hook(), make_hook()
    gone.fail(404, b"no_service")
    result = run("notify", gone.url, "--notify", f"<{well.url}>\n")
    assert (result.status, result.stderr) == (1, "")
    assert result.stdout.splitlines() == [
        "Cannot notify 127.0.0.1: it answered 404 Not Found: no_service. "
        "Check that the URL is whole, and that the hook and its channel still exist.",
        "Sent a trial message to 127.0.0.1-2.",
    ]
    assert well.told() == [("trial", None)]


def test_an_argument_beats_the_variable_which_beats_the_file(run, hook, tmp_path):
    text = f'notify = ["{hook.url}/file"]\n[serve]\nnotify = "{hook.url}/file?server"\n'
    (tmp_path / "tbwatch.toml").write_text(text)
    variables = {"TBWATCH_NOTIFY": f"{hook.url}/variable"}
    assert run("notify", "--config", "tbwatch.toml").status == 0
    assert run("notify", "--config", "tbwatch.toml", variables=variables).status == 0
    assert run("notify", f"{hook.url}/argument", variables=variables).status == 0
    ends = [request.path.rpartition("/")[2] for request in hook.requests]
    assert sorted(ends[:2]) + ends[2:] == ["file", "file?server", "variable", "argument"]


def test_a_wrong_url_or_none_sends_nothing(run, hook):
    result = run("notify", hook.url, hook.url.removeprefix("http://"))
    assert (result.status, hook.requests) == (2, [])
    assert "URL 2 of the 2" in result.stderr
    assert SECRET not in result.stderr
    assert run("notify").status == 2


@pytest.mark.slow
def test_a_hung_service_of_apprise_does_not_keep_the_process(hook):
    hook.hang()
    script = "import sys, tbwatch.cli.notify as it; it._PATIENCE = 1; sys.exit(it.main(sys.argv[1:]))"
    command = [sys.executable, "-c", script, hook.url.replace("http", "json") + "?rto=1000"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.startswith("Cannot notify json: it did not answer in time.")
