"""The GitHub workflow, as far as it can be checked without GitHub."""

import shutil
import subprocess
from pathlib import Path

from tests.conftest import need

WORKFLOW = Path(__file__).parents[1] / ".github" / "workflows" / "ci.yml"


def test_the_workflow_passes_actionlint():
    program = need(shutil.which("actionlint"), "actionlint; run `make services`")
    done = subprocess.run([program, WORKFLOW], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
