// Fetches the points of one curve, in more detail when the view is zoomed.

import { getSample } from "./api.js";

const POINTS = 1500;
const MOST_POINTS = 10_000; // The server's limit.
const NARROWINGS = 3;
const MOST_RANGES = 4; // Each takes a request.
const LARGEST_STEP = 2n ** 63n - 1n;

/**
 * `points` are in the order of drawing, each with a number for each axis: `step`, `time` and `elapsed`.
 * `hidden` counts those that the view leaves out. `isStepless` says that there are several, all at step 0.
 */
export async function getCurve(series, { axis, zoom }, signal) {
  const ask = (more) => getSample({ ...series, points: POINTS, ...more }, signal);
  let whole = await ask({});
  const isStepless = whole.total + whole.hidden > 1 && whole.points.every((point) => point.step === 0);
  // One point per step means nothing if no step was given, and a time axis has room for them all.
  const view = isStepless && axis !== "step" ? "scalars" : series.view;
  if (view !== series.view) whole = await ask({ view });

  const start = Math.min(...whole.points.map((point) => point.time).filter(Number.isFinite));
  const timed = (points) => points.map((point) => ({ ...point, elapsed: point.time - start }));

  async function sample(ranges, points) {
    const steps = ([from, to]) => ({ min_step: asStep(Math.floor(from)), max_step: asStep(Math.ceil(to)) });
    const parts = await Promise.all(ranges.map((range) => ask({ view, points, ...steps(range) })));
    const total = parts.reduce((sum, part) => sum + part.total, 0);
    return { points: timed(parts.flatMap((part) => part.points)), total };
  }

  const overview = { points: timed(whole.points), total: whole.total };
  const { points } = zoom ? await narrowed(overview, axis, zoom, sample) : overview;
  return {
    points: view === "curves" && axis !== "step" ? byTime(points) : points,
    hidden: whole.hidden,
    isStepless,
  };
}

/** The server selects by step. A span of time is narrowed down to its steps, one sample after another. */
async function narrowed(found, axis, zoom, sample) {
  const lacksPoints = () => found.points.length < found.total;
  if (axis === "step") return lacksPoints() ? sample([widened(zoom)], POINTS) : found;

  for (let round = 0, isStuck = false; round < NARROWINGS && lacksPoints(); round++) {
    const ranges = stepsAround(found.points, axis, zoom);
    const shown = found.points.filter((point) => point[axis] >= zoom[0] && point[axis] <= zoom[1]);
    if (!ranges.length || (isStuck && shown.length > POINTS / 5)) break;
    // Where many stretches have the same steps, only a larger sample has more detail.
    if (isStuck) return sample(ranges, MOST_POINTS);
    const before = found.total;
    found = await sample(ranges, POINTS);
    isStuck = found.total > before / 2;
  }
  return found;
}

/** So that the lines run on to the edges, and smoothing has a start. */
function widened([from, to]) {
  const margin = to / 10 - from / 10;
  return [from - margin, to + margin];
}

/** The ranges of steps that reach into the zoom. Those on the two sides of a restart may be far apart. */
function stepsAround(points, axis, [from, to]) {
  const segments = points.map((point, i) => [point.begins ? point : points[i - 1], point]);
  const reachesIn = ([a, b]) => Math.max(a[axis], b[axis]) >= from && Math.min(a[axis], b[axis]) <= to;
  return joined(segments.filter(reachesIn).map(([a, b]) => [a.step, b.step]));
}

/** At most `MOST_RANGES` that cover these, parted at the widest gaps. */
function joined(ranges) {
  const apart = [];
  for (const [from, to] of ranges.sort(([a], [b]) => a - b)) {
    const last = apart.at(-1);
    if (last && from <= last[1] + 1) last[1] = Math.max(last[1], to);
    else apart.push([from, to]);
  }
  while (apart.length > MOST_RANGES) {
    const gaps = apart.slice(1).map(([from], i) => from - apart[i][1]);
    const i = gaps.indexOf(Math.min(...gaps));
    apart.splice(i, 2, [apart[i][0], apart[i + 1][1]]);
  }
  return apart;
}

/** In the order of steps, a late evaluation at step 0 would draw a line back across the whole run. */
function byTime(points) {
  const hasTime = (point) => Number.isFinite(point.time);
  const sorted = points.filter(hasTime).sort((a, b) => a.time - b.time);
  const parted = sorted.map((point, i) => ({ ...point, begins: i === 0 || point.step < sorted[i - 1].step }));
  return [...parted, ...points.filter((point) => !hasTime(point))];
}

function asStep(number) {
  return number >= LARGEST_STEP ? LARGEST_STEP : BigInt(Math.max(number, -(2 ** 63)));
}
