"""What commands print on standard output."""

import io
import json
import math
import os
import shutil
import sys
from collections.abc import Iterable

from tbwatch.errors import Failure, explain
from tbwatch.sinks.rows import NONFINITE


def terminal_width() -> int | None:
    """None for a pipe or a file, where nothing is cut, unless COLUMNS is set."""
    return shutil.get_terminal_size((0, 0)).columns or None


def as_json(document: object) -> str:
    return json.dumps(_with_finite_numbers(document), indent=2)


def print_lines(lines: Iterable[str]) -> bool:
    """False if the reader left before the end, as `head` does. What is printed after that is dropped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        for line in lines:
            print(line)
        print(end="", flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Else Python's own last flush fails aloud.
        if isinstance(error, BrokenPipeError):
            return False
        raise Failure(f"Cannot write to standard output: {explain(error)}") from None
    return True


def _with_finite_numbers(part: object) -> object:
    if isinstance(part, dict):
        return {key: _with_finite_numbers(value) for key, value in part.items()}
    if isinstance(part, list):
        return list(map(_with_finite_numbers, part))
    return NONFINITE[str(part)] if isinstance(part, float) and not math.isfinite(part) else part
