"""Paging through a curve costs the same for each point, however long the curve is."""

from collections.abc import Mapping

from bench.compare import in_turns, ratios, show, show_heading
from bench.database.planted import Curve
from bench.measure import require, scaled, verdict
from bench.server import Server
from bench.versions import THIS, Version

ROUNDS = 3
PAGE = scaled(10_000)  # The API's default.
GROWTH_TARGET = 1.5


def measure(engine: str, servers: Mapping[Version, Server], shorter: Curve, longer: Curve) -> bool:
    times = in_turns([shorter, longer], lambda curve, version: _time(servers[version], curve), ROUNDS)
    show_heading(f"{engine}: pages of {PAGE:,}, microseconds a point")
    for curve, figures in times.items():
        show(f"{curve.length:,} points", figures, 2)
    show("growth", growth := ratios(times[longer], times[shorter]), 2)
    claim = f"{engine}: a point of the longer curve takes {growth[THIS]:.2f} times as long"
    return verdict(f"{claim}; target at most {GROWTH_TARGET}", growth[THIS] <= GROWTH_TARGET)


def _time(server: Server, curve: Curve) -> float:
    total, seen = 0.0, 0
    place: dict[str, str] = {}
    while True:
        milliseconds, reply = server.ask("series", **curve.address, view="curves", limit=PAGE, **place)
        total += milliseconds
        points = reply["points"]
        steps = [point["step"] for point in points]
        require(steps == list(range(seen, seen + len(steps))), f"{curve.run} is not whole after step {seen}")
        for point in points[:1] + points[-1:]:
            curve.require_point(point["step"], point["value"])
        seen += len(steps)
        if not reply["next"]:
            require(seen == curve.length, f"The pages hold {seen} points, not {curve.length}")
            return 1000 * total / seen
        place = {"after": reply["next"]}
