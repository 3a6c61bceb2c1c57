// Which point of each line the cursor reads, and which line it is on.
// A reading has `rows` of {line, index, point}, the highest first, the `marked` one, and an `x` from 0 to 1.

/** The order in which the keys pass the points. A coarse clock gives many steps one time. */
export const compare = (a, b) => a.x - b.x || a.step - b.step;

export const isInView = (line, index) => line.xs[index] >= 0 && line.xs[index] <= 1;

/** The pointer has a place, and takes what lies within `reach` pixels of it on a plot of that size. */
export function readAtPointer(lines, { x, y, reach }, { width, height }) {
  const pixels = (placeX, placeY) => [(placeX - x) * width, ((placeY ?? Infinity) - y) * height];
  const away = (line, i, ys) => Math.hypot(...pixels(line.xs[i], ys[i]));
  // Where a restart passes the same x again, the pointer's height decides.
  const beside = (at) => (line, i) =>
    Math.abs(line.xs[i] - at) + Math.min(Math.abs((line.ys[i] ?? 1) - y), 1) / 1e6;

  const inView = lines.filter((line) => line.xs.some((_, i) => isInView(line, i)));
  const marked = least(inView, (line) => {
    const toTips = line.tips.map((i) => away(line, i, line.tipYs));
    return Math.min(distanceToLine(line, pixels), ...toTips);
  });
  if (!marked) return null;
  const toPoint = (line, i) => Math.min(...[line.ys, line.rawYs, line.tipYs].map((ys) => away(line, i, ys)));
  const touched = nearest(marked, toPoint);
  const isTouched = toPoint(marked, touched.index) <= reach;
  const at = isTouched ? marked.xs[touched.index] : x;
  const rows = inView.map((line) => (isTouched && line === marked ? touched : nearest(line, beside(at))));
  return reading(rows, marked.key, at);
}

/** The keys are at an `x` and a `step`, which has that `place`. They mark the line with that `key`. */
export function readAtKeys(lines, { x, step, key }, place) {
  const distance = ({ points }, i) => Math.abs(points[i].x - x) || -1 / (1 + Math.abs(points[i].step - step));
  return reading(lines.flatMap((line) => nearest(line, distance) ?? []), key, place);
}

function reading(rows, key, x) {
  const level = ({ point }) => (Number.isNaN(point.smoothed) ? Infinity : point.smoothed);
  rows.sort((a, b) => level(b) - level(a) || 0);
  return rows.length ? { rows, x, marked: rows.find((row) => row.line.key === key) ?? rows[0] } : null;
}

function nearest(line, distance) {
  const indexes = [...line.xs.keys()].filter((i) => isInView(line, i));
  const index = least(indexes, (i) => distance(line, i));
  return index === undefined ? null : { line, index, point: line.points[index] };
}

/** Of equals, the last, which is drawn on top. */
function least(items, measure) {
  let [found, lowest] = [undefined, Infinity];
  for (const item of items) {
    const size = measure(item);
    if (size <= lowest) [found, lowest] = [item, size];
  }
  return found;
}

function distanceToLine({ xs, ys, points }, pixels) {
  let lowest = Infinity;
  ys.forEach((y, i) => {
    if (y === null) return;
    const before = i && ys[i - 1] !== null && points[i - 1].stretch === points[i].stretch ? i - 1 : i;
    const [[ax, ay], [bx, by]] = [pixels(xs[before], ys[before]), pixels(xs[i], y)];
    const [dx, dy] = [bx - ax, by - ay];
    const along = Math.min(Math.max(-(ax * dx + ay * dy) / (dx * dx + dy * dy) || 0, 0), 1);
    lowest = Math.min(lowest, Math.hypot(ax + along * dx, ay + along * dy));
  });
  return lowest;
}
