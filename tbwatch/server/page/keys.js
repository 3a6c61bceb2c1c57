// The keyboard on a plot: read step by step, choose a line, and zoom.

import { compare, isInView } from "./cursor.js";

export const KEYS_HELP = "Arrow keys read its values, plus and minus zoom, and 0 shows all.";

const LEAP = 0.05; // Of the plot's width.

const ACTIONS = {
  ArrowLeft: (plot, { shiftKey }) => (shiftKey ? leap(plot, -1) : step(plot, -1)),
  ArrowRight: (plot, { shiftKey }) => (shiftKey ? leap(plot, 1) : step(plot, 1)),
  Home: (plot) => toEdge(plot, 0),
  End: (plot) => toEdge(plot, 1),
  ArrowUp: (plot) => chooseLine(plot, -1),
  ArrowDown: (plot) => chooseLine(plot, 1),
  "+": (plot) => zoom(plot, 0.5),
  "=": (plot) => zoom(plot, 0.5),
  "-": (plot) => zoom(plot, 2),
  0: (plot) => plot.zoomTo(null),
  Escape: (plot) => plot.pointAt(null),
};

/** A key may have to fetch points, so the next one waits for it. The area is busy meanwhile. */
export function followKeys(area, plot, signal) {
  let queue = Promise.resolve();
  function press(event) {
    if (!Object.hasOwn(ACTIONS, event.key) || event.altKey || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    if (event.repeat && area.ariaBusy) return; // Or the cursor would run on after the key is let go.
    const isWanted = () => !signal.aborted && plot.frame() && document.activeElement === area;
    area.ariaBusy = "true";
    const act = () => isWanted() && ACTIONS[event.key](plot, event);
    const own = (queue = queue.then(plot.filled).then(act).catch(reportError));
    own.then(() => own === queue && (area.ariaBusy = null));
  }
  area.addEventListener("keydown", press, { signal });
  area.addEventListener("blur", () => plot.pointAt(null), { signal });
}

/** In a zoom, the points at the edge may have to be fetched first. */
async function toEdge(plot, place) {
  const key = plot.reading()?.marked.line.key;
  await plot.goTo({ x: plot.scale().valueAt(place), step: 0 }, key);
  const inView = plot.lines().flatMap((line) => line.points.filter((_, i) => isInView(line, i)));
  await plot.goTo(inView.sort(compare).at(-place), key);
}

/** To the next point of any line. At the edge of a zoom, the zoom moves on. */
async function step(plot, direction) {
  const from = plot.position();
  if (!from) return ACTIONS.End(plot);
  await plot.goTo(from);
  const isAhead = (point) => direction * compare(point, from) > 0;
  const ahead = () => plot.lines().flatMap((line) => line.points.filter(isAhead));
  if (!ahead().length && plot.whole().some((x) => direction * (x - from.x) > 0)) {
    plot.zoomTo([direction / 2, 1 + direction / 2].map(plot.scale().valueAt)); // Those are yet to be fetched.
    await plot.filled();
  }
  await moveTo(plot, ahead().sort((a, b) => direction * compare(a, b))[0] ?? from);
}

async function leap(plot, direction) {
  const from = plot.position();
  if (!from) return ACTIONS.End(plot);
  const { place } = plot.scale();
  const all = plot.lines().flatMap((line) => line.points).sort((a, b) => direction * compare(a, b));
  await moveTo(plot, all.find(({ x }) => direction * (place(x) - place(from.x)) >= LEAP) ?? all.at(-1));
}

function moveTo(plot, point) {
  const { place, valueAt } = plot.scale();
  const at = place(point.x);
  if (at < 0 || at > 1) plot.zoomTo([at - 0.5, at + 0.5].map(valueAt));
  return plot.goTo(point);
}

function chooseLine(plot, direction) {
  const reading = plot.reading();
  if (!reading) return ACTIONS.End(plot);
  const { rows, marked } = reading;
  return plot.goTo(plot.position(), (rows[rows.indexOf(marked) + direction] ?? marked).line.key);
}

/** In around the cursor, which keeps its place. Out on both sides, since one may be at its end. */
async function zoom(plot, factor) {
  const { place, valueAt } = plot.scale();
  const from = plot.position();
  const centre = from && factor < 1 ? place(from.x) : 0.5;
  plot.zoomTo([centre - centre * factor, centre + (1 - centre) * factor].map(valueAt));
  await plot.goTo(from);
}
