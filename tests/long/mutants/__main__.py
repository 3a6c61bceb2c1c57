import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.long.mutants.catalog import MUTANTS
from tests.support import ROOT


def main():
    with tempfile.TemporaryDirectory(prefix="tbwatch-mutants-") as name:
        unbroken, broken = Path(name, "unbroken"), Path(name, "broken")
        copy_sources(unbroken)
        texts = [mutant.applied_to(unbroken) for mutant in MUTANTS]
        build(unbroken)
        print("unbroken", flush=True)
        for check in dict.fromkeys(check for mutant in MUTANTS for check in mutant.checks):
            if (result := run(check, unbroken)).returncode:
                sys.exit(f"{result.stdout}\nThe {check.name} fails with nothing broken.")
            print(f"    {check.name}: passes", flush=True)
        misses = 0
        for mutant, text in zip(MUTANTS, texts, strict=True):
            print(mutant.name, flush=True)
            shutil.copytree(unbroken, broken)
            (broken / mutant.path).write_text(text)
            if not mutant.path.endswith(".py"):
                build(broken)
            misses += sum(not catches(check, broken) for check in mutant.checks)
            shutil.rmtree(broken)
    sys.exit(f"Misses: {misses}." if misses else 0)


def copy_sources(to):
    for directory in ("tbwatch", "tests"):
        shutil.copytree(
            ROOT / directory, to / directory, ignore=shutil.ignore_patterns("*.so", "__pycache__")
        )
    for file in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, to)


def build(copy):
    for core in copy.glob("tbwatch/**/*.so"):
        core.unlink()
    command = [sys.executable, "setup.py", "build_ext", "--inplace", "--force"]
    output = execute(command, copy, CFLAGS="-O0").stdout
    if not any(
        copy.glob("tbwatch/events/decode/*.so")
    ):  # setup.py goes on without it, and so would the checks.
        sys.exit(f"{output}\nThe compiled decoder did not build.")


def catches(check, copy):
    result = run(check, copy)
    verdict = result.returncode and re.search(check.verdict, result.stdout, re.MULTILINE)
    if verdict:
        print(f"    {check.name}: caught ({verdict[0]})", flush=True)
    else:
        print(
            f"{result.stdout[-3000:]}\n    {check.name}: MISSED, with status {result.returncode}", flush=True
        )
    return bool(verdict)


def run(check, copy):
    return execute([sys.executable, "-m", *check.arguments], copy, TBWATCH_DECODER=check.decoder)


def execute(command, copy, **variables):
    variables = os.environ | variables | {"PYTHONPATH": str(copy)}  # Before the installed tbwatch.
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=copy, env=variables, text=True, errors="replace", **output)


main()
