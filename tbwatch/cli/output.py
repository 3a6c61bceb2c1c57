"""Standard output, for the commands that report."""

import json
import math
import os
import shutil
import sys
from collections.abc import Iterable

from tbwatch.errors import Failure, explain
from tbwatch.rows import NONFINITE


def terminal_width() -> int | None:
    """None for a pipe or a file, where nothing is cut, unless COLUMNS is set."""
    return shutil.get_terminal_size((0, 0)).columns or None


def as_json(document: object, indent: int | None = None) -> str:
    return json.dumps(_with_finite_numbers(document), indent=indent)


def print_lines(lines: Iterable[str]) -> None:
    """Ends early, and quietly, when the reader leaves."""
    encoding = sys.stdout.encoding if sys.stdout else "utf-8"
    for line in lines:
        data = f"{line}\n".encode(encoding, "backslashreplace")
        try:
            while data:
                data = data[os.write(1, data) :]
        except BrokenPipeError:
            return
        except OSError as error:
            raise Failure(f"Cannot write to standard output: {explain(error)}") from None


def _with_finite_numbers(part: object) -> object:
    if isinstance(part, dict):
        return {key: _with_finite_numbers(value) for key, value in part.items()}
    if isinstance(part, list):
        return list(map(_with_finite_numbers, part))
    return NONFINITE[str(part)] if isinstance(part, float) and not math.isfinite(part) else part
