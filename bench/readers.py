"""The programs that are timed: `python -m bench.readers READER LOGDIR`.

Each prints the number of scalars that it read, and the CPU and wall seconds that took, imports aside.
"""

import glob
import importlib
import sys
import time
from collections.abc import Callable
from typing import Any


def tbwatch_read() -> Callable[[str], int]:
    import tbwatch

    return lambda logdir: sum(len(batch) for batch in tbwatch.read(logdir))


def tensorboard_python() -> Callable[[str], int]:
    # The cheapest of TensorBoard's loaders: it neither converts scalars to tensors nor keeps them.
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    def read(logdir: str) -> int:
        paths = glob.glob(f"{glob.escape(logdir)}/**/*tfevents*", recursive=True)
        events = (event for path in paths for event in LegacyEventFileLoader(path).Load())
        return sum(value.HasField("simple_value") for event in events for value in event.summary.value)

    return read


def one_by_one() -> Callable[[str], int]:
    """The least that a reader without concurrency does: one listing, then one request per file."""
    import fsspec

    from tbwatch.events.decode import load_decoder

    def read(logdir: str) -> int:
        fs, root = fsspec.url_to_fs(logdir)
        files = (
            fs.cat_file(path, start=0, end=info["size"]) for path, info in fs.find(root, detail=True).items()
        )
        return sum(len(load_decoder().decode(data, 0, 0, len(data), set()).columns["step"]) for data in files)

    return read


def tbwatch_curves() -> Callable[[str], int]:
    import tbwatch
    import tbwatch.library.points

    return lambda logdir: len(tbwatch.curves(logdir))


def tbparse_scalars() -> Callable[[str], int]:
    parse = _tbparse()
    return lambda logdir: len(parse(logdir))


def both_frames() -> Callable[[str], int]:
    """Untimed. It gives 0 unless they have the same rows."""
    import tbwatch

    def read(logdir: str) -> int:
        theirs = _tbparse()(logdir).rename(columns={"dir_name": "run"})
        ours = tbwatch.curves(logdir)
        rows = [sorted(each[list(ours)].itertuples(index=False, name=None)) for each in (ours, theirs)]
        return len(ours) * (rows[0] == rows[1])

    return read


def _tbparse() -> Callable[[str], Any]:
    reader, columns = importlib.import_module("tbparse").SummaryReader, {"dir_name", "wall_time"}
    return lambda logdir: reader(logdir, extra_columns=columns, event_types={"scalars"}).scalars


_READERS = {
    "tbwatch": tbwatch_read, "tensorboard": tensorboard_python, "one-by-one": one_by_one,
    "curves": tbwatch_curves, "tbparse": tbparse_scalars, "both-frames": both_frames,
}  # fmt: skip

if __name__ == "__main__":
    read = _READERS[sys.argv[1]]()
    cpu, wall = time.process_time(), time.perf_counter()
    print(read(sys.argv[2]), time.process_time() - cpu, time.perf_counter() - wall)
