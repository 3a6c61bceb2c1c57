"""What a backfill costs in CPU and in bytes, in either store."""

import statistics
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from bench.compare import judge_by_peer, show, show_heading
from bench.data import write_scalars
from bench.database.stores import NewStore, in_each_engine
from bench.measure import scaled
from bench.versions import VERSIONS

POINTS, RUNS, ROUNDS = scaled(2_000_000, unit=1000), 100, 3
CPU_TARGET, SIZE_TARGET = 1.25, 1


def run(scratch: Path) -> bool:
    write_scalars(scratch / "logs", POINTS, RUNS)

    def measure(engine: str, new_store: NewStore) -> bool:
        fills, sizes = defaultdict(list), defaultdict(list)
        for _ in range(ROUNDS):
            for version in VERSIONS:
                with closing(new_store(version)) as store:
                    fills[version].append(store.fill(scratch / "logs", POINTS))
                    sizes[version].append(store.size() / POINTS)
                    store.require_points(POINTS)
        middle = {each: sorted(fills[each], key=lambda fill: fill.cpu)[ROUNDS // 2] for each in VERSIONS}
        show_heading(f"{engine}: a backfill of {POINTS:,} points in {RUNS} runs")
        show("CPU seconds", cpu := {each: middle[each].cpu for each in VERSIONS}, 2)
        if any(fill.server_cpu for fill in middle.values()):
            show("  of tbwatch", {each: middle[each].own_cpu for each in VERSIONS}, 2)
            show("  of the database's processes", {each: middle[each].server_cpu for each in VERSIONS}, 2)
        show("wall seconds", {each: middle[each].wall for each in VERSIONS}, 2)
        show("bytes a point", size := {each: statistics.median(sizes[each]) for each in VERSIONS})
        cheap = judge_by_peer(f"{engine}: a backfill's CPU", cpu, CPU_TARGET)
        return judge_by_peer(f"{engine}: a point's size", size, SIZE_TARGET) and cheap

    return in_each_engine(scratch, measure)
