"""Builds the compiled decoder. Everything else is in pyproject.toml."""

from Cython.Build import cythonize
from setuptools import Extension, setup

(core,) = cythonize(
    Extension(
        "tbwatch.decode._core",
        ["tbwatch/decode/_core.pyx"],
        include_dirs=["tbwatch/decode"],
        depends=["tbwatch/decode/crc32c.h"],
    ),
    build_dir="build",
)
core.optional = True  # With no compiler the install goes on, and the Python decoder does the work.

setup(ext_modules=[core])
