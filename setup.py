"""Builds the compiled decoder. Everything else is in pyproject.toml."""

import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

(core,) = cythonize(
    Extension(
        "tbwatch.decode._core",
        ["tbwatch/decode/_core.pyx"],
        include_dirs=["tbwatch/decode"],
        depends=["tbwatch/decode/crc32c.h"],
        # Packing a pair of pointers into a vector register stalls the parser's inner loop.
        extra_compile_args=[] if sys.platform == "win32" else ["-fno-tree-slp-vectorize"],
    ),
    build_dir="build",
)
core.optional = True  # With no compiler the install goes on, and the Python decoder does the work.

setup(ext_modules=[core])
