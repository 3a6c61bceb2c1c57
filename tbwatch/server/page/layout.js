// Decides where each point of a chart goes, and what has to be said about those that cannot be drawn.

import { isInView } from "./cursor.js";
import { extent, isLogX, logScale, logXScale, xScale, yScale } from "./scale.js";

const FAR = 1e4; // In widths of the plot. A canvas loses lines that end much further out.
const NEIGHBOURS = 20; // On each side of a spike.
const LOWEST_SPIKE = 0.08; // Of the plot's height.

/**
 * Each line has its `points` and their places from 0 to 1: `xs`, `rawYs` and `ys`, and a group's `lowYs`
 * and `highYs`. A gap is null. Only neighbours with the same `stretch` may be joined.
 * Its `marks` are the incidents in view, each with an `x`. Its `spikes` are indexes, and so are its `tips`:
 * the spikes, and the points that are `odd`, which have a mark for not being finite. Those lie at `tipYs`.
 */
export function layOut(curves, view) {
  const { axis, log, smoothing, zoom } = view;
  const lines = curves.map(({ key, name, color, group, points, incidents }) => {
    let stretch = 0; // A number, because the point that begins it may have no place on this axis.
    const all = points.map((point) => {
      if (point.begins) stretch++;
      const { value, spread } = point;
      const [smoothed, around] = smoothing ? [point.smoothed ?? value, point.smoothedSpread] : [value];
      const [low, high] = [smoothed - (around ?? spread), smoothed + (around ?? spread)];
      const odd = Number.isFinite(value) ? (point.nonfinite ? NaN : null) : value;
      return { ...point, x: point[axis], smoothed, low, high, odd, stretch };
    });
    return { key, name, color, group, incidents, points: all.filter((point) => Number.isFinite(point.x)) };
  });
  const isShown = (point) => !zoom || (point.x >= zoom[0] && point.x <= zoom[1]);
  const isDrawable = (value) => Number.isFinite(value) && (!log || value > 0);
  const placeable = lines.flatMap((line) => line.points);
  const shown = placeable.filter(isShown);

  const values = ({ value, smoothed, low, high }) => [value, smoothed, low, high];
  const drawable = (shown.length ? shown : placeable).flatMap(values).filter(isDrawable);
  const xs = placeable.map((point) => point.x);
  const x = (isLogX(view) ? logXScale : xScale)(axis, zoom ?? extent(xs, [0, 1]), xs);
  const y = (log ? logScale : yScale)(extent(drawable, [1, 1]));
  if (!drawable.length) y.ticks = () => [];
  const near = (place) => Math.min(Math.max(place, -FAR), FAR);
  const placeY = (value) => (isDrawable(value) ? near(y.place(value)) : null);
  for (const line of lines) {
    line.xs = line.points.map((point) => near(x.place(point.x)));
    line.ys = line.points.map((point) => (isDrawable(point.value) ? placeY(point.smoothed) : null));
    line.marks = line.incidents
      .map((incident) => ({ incident, x: x.place(placeOf(incident, line.points, axis)) }))
      .filter((mark) => mark.x >= 0 && mark.x <= 1);
    line.rawYs = line.points.map((point) => (smoothing ? placeY(point.value) : null));
    line.highYs = line.points.map((point) => placeY(point.high));
    line.lowYs = line.points.map((point) => placeY(point.low) ?? 0);
    line.spikes = [...line.xs.keys()].filter((i) => isInView(line, i) && isSpike(line, i));
    line.tipYs = line.points.map(({ odd }) => (odd === null ? null : Number(odd !== -Infinity)));
    for (const i of line.spikes) line.tipYs[i] = line.rawYs[i];
    line.tips = [...line.xs.keys()].filter((i) => line.tipYs[i] !== null && isInView(line, i));
  }

  const has = (test) => shown.some((point) => test(point.value));
  const hasPile = curves.some((curve) => curve.isStepless && !curve.hidden);
  const every = curves.every((curve) => curve.isStepless) ? "Every" : "In some runs, every";
  const pile = `${every} value was logged at step 0`;
  const notes = [
    hasPile && axis === "step" && `${pile}. Time or Elapsed tells them apart.`,
    hasPile && axis !== "step" && `${pile}, so all are drawn.`,
    shown.some((point) => Number.isNaN(point.odd)) &&
      (lines[0].group ? "× marks a run that is NaN or infinite, and so not in the mean." : "× marks NaN."),
    has((value) => value === Infinity) && "▲ marks infinity.",
    has((value) => value === -Infinity) && "▼ marks minus infinity.",
    log && has((value) => value <= 0 && value > -Infinity) && "The log scale hides values ≤ 0.",
    placeable.length < curves.flatMap((curve) => curve.points).length && "Points with no time are hidden.",
    zoom && lines.length > 0 && !shown.length && "No points in this range.",
    ...curves.flatMap((curve) => curve.notes ?? []),
  ];
  return { x, y, lines, notes: notes.filter(Boolean) };
}

/** A peak or a dip that smoothing has cut short, and that stands well clear of the noise around it. */
function isSpike({ rawYs, ys }, i) {
  const tip = rawYs[i];
  if (tip === null || ys[i] === null || Math.abs(tip - ys[i]) < LOWEST_SPIKE / 4) return false;
  if ([rawYs[i - 1], rawYs[i + 1]].some((y) => ((y ?? tip) - tip) * (tip - ys[i]) > 0)) return false;
  const around = rawYs.slice(Math.max(i - NEIGHBOURS, 0), i + NEIGHBOURS + 1).filter((y) => y !== null);
  around.sort((a, b) => a - b);
  const [low, middle, high] = [0.2, 0.5, 0.8].map((share) => around[Math.floor(share * around.length)]);
  return Math.abs(tip - middle) > Math.max(LOWEST_SPIKE, 3 * (high - low));
}

/** On a time axis, an incident with no time of its own is at the first point that has reached its step. */
function placeOf({ step, wall_time }, points, axis) {
  if (axis === "step") return step;
  if (wall_time === null) return points.find((point) => point.step >= step)?.x;
  return axis === "time" ? wall_time : wall_time - (points[0]?.time - points[0]?.elapsed);
}
