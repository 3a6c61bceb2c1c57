import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from tbwatch_per_run import PerRunSink

from tbwatch import Sink, SinkContext
from tbwatch.testing import SinkConformance, make_context


class TestPerRun(SinkConformance):
    columns = ("source", "run", "file", "tag", "step", "wall_time", "value", "byte_offset", "crc", "ordinal")

    @pytest.fixture
    def sink_context(self, tmp_path: Path) -> SinkContext:
        return make_context(str(tmp_path / "scalars"), state_dir=tmp_path)

    def make_sink(self, context: SinkContext) -> Sink:
        return PerRunSink(context)

    def read(self, context: SinkContext) -> Iterator[dict[str, Any]]:
        for path in Path(context.target).glob("*.db"):
            with closing(sqlite3.connect(path)) as db:
                for row in db.execute("SELECT * FROM scalars"):
                    cells = (math.nan if cell is None else cell for cell in row)  # SQLite's NaN is NULL.
                    yield dict(zip(self.columns, cells, strict=True))
