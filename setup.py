"""Builds the compiled cores. Everything else is in pyproject.toml."""

import sys

from Cython.Build import cythonize
from setuptools import Extension, setup


def core(package: str, header: str) -> Extension:
    directory = f"tbwatch/{package.replace('.', '/')}"
    return Extension(
        f"tbwatch.{package}._core",
        [f"{directory}/_core.pyx"],
        include_dirs=[directory],
        depends=[f"{directory}/{header}"],
        # Packing a pair of pointers into a vector register stalls the inner loops.
        extra_compile_args=[] if sys.platform == "win32" else ["-fno-tree-slp-vectorize"],
    )


cores = cythonize([core("events.decode", "crc32c.h"), core("sinks.rows", "numbers.h")], build_dir="build")
for each in cores:
    each.optional = True  # With no compiler the install goes on, and Python does the work.

setup(ext_modules=cores)
