// Fetches the points of one curve or one group, in more detail where they are looked at closely.

import { getSample } from "./api.js";
import { compare } from "./cursor.js";
import { getBand } from "./groups.js";
import { extent, isLogX } from "./scale.js";

const POINTS = 1500;
const MOST_POINTS = 10_000; // The server's limit.
const NARROWINGS = 3;
const MOST_RANGES = 4; // Each takes a request.
const LARGEST_STEP = 2n ** 63n - 1n;

/**
 * `points` are in the order of drawing, each with a number for each axis: `step`, `time` and `elapsed`.
 * One that `skips` may have others just before it, which `between(fromStep, toStep)` fetches.
 * `whole` is the range of them all on the axis, whatever the zoom.
 * `hidden` counts those that the view leaves out. `isStepless` says that there are several, all at step 0.
 */
export async function getCurve(series, settings, signal) {
  const { axis, zoom, smoothing } = settings;
  const density = isLogX(settings) ? { points: 2 * POINTS, spacing: "log" } : { points: POINTS };
  const ask = (more) => getSample({ ...series, smoothing, ...density, ...more }, signal);
  let whole = await ask({});
  const isStepless = whole.total + whole.hidden > 1 && whole.points.every((point) => point.step === 0);
  // One point per step means nothing if no step was given, and a time axis has room for them all.
  const view = isStepless && axis !== "step" ? "scalars" : series.view;
  if (view !== series.view) whole = await ask({ view });

  const start = Math.min(...whole.points.map((point) => point.time).filter(Number.isFinite));
  const timed = (points) => points.map((point) => ({ ...point, elapsed: point.time - start }));

  async function sample(ranges, more) {
    const parts = await Promise.all(ranges.map((range) => ask({ view, ...steps(range), ...more })));
    const total = parts.reduce((sum, part) => sum + part.total, 0);
    return { points: timed(parts.flatMap((part) => part.points)), total };
  }

  const overview = { points: timed(whole.points), total: whole.total };
  const { points } = zoom ? await narrowed(overview, axis, zoom, sample) : overview;
  return {
    points: view === "curves" && axis !== "step" ? byTime(points) : points,
    between: async (...range) => (await sample([range])).points,
    whole: rangeOf(overview.points, axis),
    hidden: whole.hidden,
    isStepless,
  };
}

/** The same for a group, by step. Its points also have a `spread` and a `count` of runs. */
export async function getGroupCurve(group, tag, settings, signal) {
  const { zoom, smoothing } = settings;
  async function ask(range) {
    const band = await getBand(group, { tag, smoothing, points: POINTS, ...(range && steps(range)) }, signal);
    const skips = lacksPoints(band);
    return { ...band, points: band.points.map((point) => ({ ...point, skips })) };
  }

  const whole = await ask();
  let found = zoom && lacksPoints(whole) ? await ask(widened(zoom)) : whole;
  let { points } = found;
  // A log axis gives most of its room to the first steps.
  for (let round = 0; isLogX(settings) && round < NARROWINGS && lacksPoints(found); round++) {
    const [first, last] = rangeOf(found.points, "step");
    const end = points.find((point) => point.step >= last / 20)?.step;
    if (!(end > first)) break;
    found = await ask([first, end]);
    points = [...found.points, ...points.filter((point) => point.step > end)];
  }
  const between = async (...range) => (await ask(range)).points;
  return { points, between, whole: rangeOf(whole.points, "step"), notes: whole.notes };
}

/** Its points, with none left out on either side of `at`, which is an `x` and a `step`. */
export async function filledAround({ points, between }, axis, at) {
  const side = (point) => compare({ x: point[axis], step: point.step }, at);
  const isGap = (point, i) => i && point.skips && side(points[i - 1]) <= 0 && side(point) >= 0;
  for (let i; (i = points.findIndex(isGap)) >= 0; ) {
    const ends = points.slice(i - 1, i + 1);
    const found = ends[0].step <= ends[1].step ? await between(...ends.map((end) => end.step)) : [];
    const [from, to] = ends.map((end) =>
      found.findIndex((point) => point.step === end.step && Object.is(point.time, end.time)),
    );
    const filling = from >= 0 && to > from + 1 ? found.slice(from + 1, to + 1) : [{ ...ends[1], skips: false }];
    points = points.toSpliced(i, 1, ...filling);
  }
  return points;
}

const lacksPoints = ({ points, total }) => points.length < total;

const rangeOf = (points, axis) => extent(points.map((point) => point[axis]).filter(Number.isFinite), []);

const steps = ([from, to]) => ({ min_step: asStep(Math.floor(from)), max_step: asStep(Math.ceil(to)) });

/** The server selects by step. A span of time is narrowed down to its steps, one sample after another. */
async function narrowed(found, axis, zoom, sample) {
  if (axis === "step") return lacksPoints(found) ? sample([widened(zoom)]) : found;

  for (let round = 0, isStuck = false; round < NARROWINGS && lacksPoints(found); round++) {
    const ranges = stepsAround(found.points, axis, zoom);
    const shown = found.points.filter((point) => point[axis] >= zoom[0] && point[axis] <= zoom[1]);
    if (!ranges.length || (isStuck && shown.length > POINTS / 5)) break;
    // Where many stretches have the same steps, only a larger sample has more detail.
    if (isStuck) return sample(ranges, { points: MOST_POINTS });
    const before = found.total;
    found = await sample(ranges);
    isStuck = found.total > before / 2;
  }
  return found;
}

/** So that the lines run on to the edges. */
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
