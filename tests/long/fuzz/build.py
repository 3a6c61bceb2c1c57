"""Compiles the cores with sanitizers and line counters, and reads the counters."""

import gzip
import json
import os
import re
import subprocess
import sys
import sysconfig
from collections import defaultdict

from tests.support import ROOT

PACKAGES = {"decode": "events/decode", "rows": "sinks/rows"}

_FLAGS = (
    "-shared", "-fPIC", "-O0", "-g1", "--coverage", "-fsanitize=address,undefined,float-cast-overflow",
    "-fno-sanitize-recover=all",
    "-fno-builtin",  # An inlined memcpy is not checked byte by byte.
)  # fmt: skip
_ORIGIN = re.compile(r' */\* "(tbwatch/[^"]+)":(\d+)')
_OUR_FUNCTIONS = ("__pyx_f_7tbwatch", "__pyx_pf_7tbwatch")


def build(directory):
    for package in PACKAGES:
        sources = ROOT / "tbwatch" / PACKAGES[package]
        cython = [sys.executable, "-m", "cython", sources / "_core.pyx"]
        subprocess.run([*cython, "-o", directory / f"{package}.c"], cwd=ROOT, check=True)
        includes = [f"-I{sources}", f"-I{sysconfig.get_path('include')}"]
        gcc = ["gcc", *_FLAGS, *includes, f"{package}.c", "-o", f"{package}.so"]
        subprocess.run(gcc, cwd=directory, check=True)


def sanitized_environment():
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    return os.environ | {
        "LD_PRELOAD": runtime,
        "PYTHONMALLOC": "malloc",  # Python's own allocator packs small objects with no gap between.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=2:quarantine_size_mb=32",
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }


def line_coverage(directory):
    """For each of our source files, whether each of its lines ran."""
    subprocess.run(
        ["gcov", "--json-format", *directory.glob("*.gcda")], cwd=directory, check=True, capture_output=True
    )
    files = defaultdict(lambda: defaultdict(bool))
    for report in directory.glob("*.gcov.json.gz"):
        for file in json.loads(gzip.decompress(report.read_bytes()))["files"]:
            for (path, number), count in _counts_by_source_line(directory / file["file"], file["lines"]):
                files[path][number] |= count > 0
    return files


def _counts_by_source_line(path, lines):
    if path.is_relative_to(ROOT / "tbwatch"):
        return [((str(path.relative_to(ROOT)), line["line_number"]), line["count"]) for line in lines]
    if path.suffix != ".c":
        return []
    origins = [None]  # By line of the C that Cython wrote.
    for text in path.read_text().split("\n"):
        origins.append((found[1], int(found[2])) if (found := _ORIGIN.match(text)) else origins[-1])
    ours = (line for line in lines if line.get("function_name", "").startswith(_OUR_FUNCTIONS))
    return [(origin, line["count"]) for line in ours if (origin := origins[line["line_number"]])]
