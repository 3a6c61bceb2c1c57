// Fetches the points of one curve, in more detail when the view is zoomed.

import { getSample } from "./api.js";

const POINTS = 1500;
const NARROWINGS = 3;
const LARGEST_STEP = 2n ** 63n - 1n;

/** Each point has a number for each axis: `step`, `time` and `elapsed`. */
export async function getCurve(series, { axis, zoom }, signal) {
  let start;

  async function sample(steps) {
    const found = await getSample({ ...series, ...steps, points: POINTS }, signal);
    start ??= found.points.find((point) => Number.isFinite(point.time))?.time;
    for (const point of found.points) point.elapsed = point.time - start;
    return found;
  }

  let found = await sample({});
  // The server selects by step. A span of time is narrowed down to its steps, one sample after another.
  const rounds = !zoom ? 0 : axis === "step" ? 1 : NARROWINGS;
  for (let round = 0; round < rounds && found.points.length < found.total; round++) {
    const steps = axis === "step" ? widened(zoom) : stepsAround(found.points, axis, zoom);
    if (!steps) break;
    const before = found.total;
    found = await sample({ min_step: asStep(Math.floor(steps[0])), max_step: asStep(Math.ceil(steps[1])) });
    if (found.total > before / 2) break;
  }
  return found.points;
}

/** So that the lines run on to the edges, and smoothing has a start. */
function widened([from, to]) {
  const margin = to / 10 - from / 10;
  return [from - margin, to + margin];
}

/** The range of steps of the segments that reach into the zoom. */
function stepsAround(points, axis, [from, to]) {
  const steps = points.slice(1).flatMap((point, i) => {
    const ends = [points[i][axis], point[axis]];
    return Math.max(...ends) >= from && Math.min(...ends) <= to ? [points[i].step, point.step] : [];
  });
  return steps.length ? [Math.min(...steps), Math.max(...steps)] : null;
}

function asStep(number) {
  return number >= LARGEST_STEP ? LARGEST_STEP : BigInt(Math.max(number, -(2 ** 63)));
}
