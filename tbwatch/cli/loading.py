"""Keeps the garbage collector out of a command's start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """What imports make lasts as long as the process, so no collection need walk it, even at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
