"""Keeps a command's imports cheap."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """What imports make lasts as long as the process, so no collection need walk it, even at exit."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Else numpy starts an idle thread for each core.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
