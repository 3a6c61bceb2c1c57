"""A downsampled curve takes about as long at any length and zoom, and loses no spike."""

from collections.abc import Mapping
from typing import NamedTuple

from bench.compare import in_turns, judge_by_peer, show, show_heading
from bench.database.planted import Curve
from bench.measure import ROUNDS, require, verdict
from bench.server import Server
from bench.versions import THIS, Version

ZOOMS = {2: "a half", 10: "a tenth", 50: "a fiftieth"}
DEFAULT_POINTS = 1000
GROWTH_TARGET, PEER_TARGET = 3, 1 / 25


class Case(NamedTuple):
    name: str
    curve: Curve
    zoom: int = 1
    view: str = "curves"


def measure(
    engine: str, servers: Mapping[Version, Server], short: Curve, medium: Curve, long: Curve, resumed: Curve
) -> bool:
    base, between, whole = (Case(f"{curve.length:,} points", curve) for curve in (short, medium, long))
    judged = [whole, *(Case(f"  {name} of them", long, zoom) for zoom, name in ZOOMS.items())]
    others = [
        Case("  resumed once (not judged)", resumed),
        Case("  view=scalars (not judged)", long, view="scalars"),
    ]
    times = in_turns([base, between, *judged, *others], lambda case, each: _time(servers[each], case), ROUNDS)
    show_heading(f"{engine}: a downsampled curve, ms")
    for case, figures in times.items():
        show(case.name, figures)
    slowest = max(times[case][THIS] for case in judged)
    growth = slowest / times[base][THIS]
    what = f"{engine}: the slowest of {long.length:,} points (whole or zoomed)"
    claim = f"{what} takes {growth:.2f} times as long as {base.name}; target at most {GROWTH_TARGET}"
    # The target's figure is that of the peer's whole curve. The table compares zoom with zoom.
    against_whole = {**times[whole], THIS: slowest}
    return verdict(claim, growth <= GROWTH_TARGET) & judge_by_peer(what, against_whole, PEER_TARGET)


def _time(server: Server, case: Case) -> float:
    curve, steps = case.curve, case.curve.zoom(case.zoom)
    bounds = {"min_step": steps[0], "max_step": steps[-1]} if case.zoom > 1 else {}
    milliseconds, reply = server.ask("series/sampled", **curve.address, view=case.view, **bounds)
    what, kept = f"The sample of {curve.run} over {steps}", reply["step"]
    require(reply["total"] == sum(reply["count"]) == len(steps), f"{what} does not stand for every point")
    require(len(kept) <= DEFAULT_POINTS, f"{what} has {len(kept)} points")
    require((kept[0], kept[-1]) == (steps[0], steps[-1]), f"{what} lacks an end")
    lost = [step for step in curve.planted if step in steps and step not in kept]
    require(not lost, f"{what} lacks the spike or NaN at {lost}")
    for step, value in zip(kept, reply["value"], strict=True):
        curve.require_point(step, value)
    return milliseconds
