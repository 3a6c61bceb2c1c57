"""The process under the sanitizers: answers pickled calls. All else runs outside, where it is faster."""

import ctypes
import importlib.util
import pickle
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.long.fuzz.calls import outcome

_CONTENT_AT = bytes.__basicsize__ - 1  # In a bytes object, after its cached hash.
_HUNG_AFTER = 60
_asan = ctypes.CDLL(None)


def serve(directory):
    decoder, speller = _load(directory, "decode"), _load(directory, "rows")
    while sys.stdin.buffer.peek(1):
        function, arguments = pickle.load(sys.stdin.buffer)
        signal.alarm(_HUNG_AFTER)
        with _fenced(arguments[0]):
            result = outcome(decoder, speller, function, arguments)
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()


@contextmanager
def _fenced(data):
    """A bytes object's header and trailing NUL lie in its allocation, and would hide a stray read."""
    start = id(data) + _CONTENT_AT
    is_own = isinstance(data, bytes) and len(data) > 1  # Python shares the shorter ones.
    fences = [(start - 8, 8), (start + len(data), 1)] if is_own else []
    for address, size in fences:
        _asan.__asan_poison_memory_region(ctypes.c_void_p(address), ctypes.c_size_t(size))
        assert _asan.__asan_address_is_poisoned(ctypes.c_void_p(address)), "the sanitizer misses this edge"
    yield
    for address, size in fences:
        _asan.__asan_unpoison_memory_region(ctypes.c_void_p(address), ctypes.c_size_t(size))


def _load(directory, package):
    spec = importlib.util.spec_from_file_location(f"tbwatch.{package}._core", directory / f"{package}.so")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
