// Decides where each point of a chart goes, and what has to be said about those that cannot be drawn.

import { extent, logScale, xScale, yScale } from "./scale.js";
import { smooth } from "./smoothing.js";

const FAR = 1e4; // In widths of the plot. A canvas loses lines that end much further out.

/**
 * Each line has its `points` and their places from 0 to 1: `xs`, `rawYs` and `ys`. A gap is null.
 * Its `marks` are the incidents in view, each with an `x`.
 * Only neighbours with the same `stretch` may be joined.
 */
export function layOut(curves, { axis, log, smoothing, zoom }) {
  const lines = curves.map(({ name, color, points, incidents }) => {
    const smoothed = smooth(points, smoothing);
    let stretch = 0; // A number, because the point that begins it may have no place on this axis.
    const all = points.map((point, i) => {
      if (point.begins) stretch++;
      return { ...point, x: point[axis], smoothed: smoothed[i], stretch };
    });
    return { name, color, incidents, points: all.filter((point) => Number.isFinite(point.x)) };
  });
  const isShown = (point) => !zoom || (point.x >= zoom[0] && point.x <= zoom[1]);
  const isDrawable = (value) => Number.isFinite(value) && (!log || value > 0);
  const placeable = lines.flatMap((line) => line.points);
  const shown = placeable.filter(isShown);

  const values = (shown.length ? shown : placeable).flatMap((point) => [point.value, point.smoothed]);
  const drawable = values.filter(isDrawable);
  const x = xScale(axis, zoom ?? extent(shown.map((point) => point.x), [0, 1]));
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
  }

  const has = (test) => shown.some((point) => test(point.value));
  const hasPile = curves.some((curve) => curve.isStepless && !curve.hidden);
  const every = curves.every((curve) => curve.isStepless) ? "Every" : "In some runs, every";
  const pile = `${every} value was logged at step 0`;
  const notes = [
    hasPile && axis === "step" && `${pile}. Time or Elapsed tells them apart.`,
    hasPile && axis !== "step" && `${pile}, so all are drawn.`,
    has(Number.isNaN) && "× marks NaN.",
    has((value) => value === Infinity) && "▲ marks infinity.",
    has((value) => value === -Infinity) && "▼ marks minus infinity.",
    log && has((value) => value <= 0 && value > -Infinity) && "The log scale hides values ≤ 0.",
    placeable.length < curves.flatMap((curve) => curve.points).length && "Points with no time are hidden.",
    zoom && lines.length > 0 && !shown.length && "No points in this range.",
  ];
  return { x, y, lines, notes: notes.filter(Boolean) };
}

/** On a time axis, an incident with no time of its own is at the first point that has reached its step. */
function placeOf({ step, wall_time }, points, axis) {
  if (axis === "step") return step;
  if (wall_time === null) return points.find((point) => point.step >= step)?.x;
  return axis === "time" ? wall_time : wall_time - (points[0]?.time - points[0]?.elapsed);
}
