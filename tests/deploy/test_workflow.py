"""The GitHub workflow, as far as it can be checked without GitHub."""

import shutil
import subprocess

import pytest

from tests.support import ROOT
from tests.support.tiers import need

WORKFLOW = ROOT / ".github" / "workflows" / "ci.yml"


@pytest.mark.slow
def test_the_workflow_passes_actionlint():
    program = need(shutil.which("actionlint"), "actionlint; run `make services`")
    done = subprocess.run([program, WORKFLOW], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
