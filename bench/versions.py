"""The versions of tbwatch that are measured: this one, and the source tree that `BENCH_PEER` names."""

import compileall
import os
import sys
from pathlib import Path
from typing import NamedTuple

from bench.measure import measure, require

_PYTHON = (sys.executable, "-P")  # Else the current directory's tbwatch comes before that of PYTHONPATH.


class Version(NamedTuple):
    name: str
    tree: Path
    module: str = "tbwatch"

    @property
    def command(self) -> list[str]:
        return [*_PYTHON, "-m", self.module]

    @property
    def variables(self) -> dict[str, str]:
        return {"PYTHONPATH": str(self.tree)}


THIS = Version("this", Path(__file__).resolve().parents[1])
PEER = Version("peer", Path(_tree).resolve()) if (_tree := os.environ.get("BENCH_PEER")) else None
VERSIONS = [THIS, PEER] if PEER else [THIS]


def prepare(version: Version) -> None:
    """Caches its byte-code, and makes sure that its own code is what runs."""
    package = version.tree / "tbwatch"
    ask = [*_PYTHON, "-c", "import tbwatch; print(tbwatch.__path__[0])"]
    _, found = measure(ask, variables=version.variables)
    require(Path(found.strip()) == package, f"{version.tree} is not a source tree of tbwatch.")
    require(bool(compileall.compile_dir(package, quiet=1)), f"The byte-code of {package} cannot be cached.")
    _, said = measure([*version.command, "--version"], variables=version.variables)
    require("decoder: compiled" in said, f"{version.tree} lacks its compiled cores. Build them in place.")
