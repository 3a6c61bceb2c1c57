// The table of each run's value at the cursor.

import { element, swatch } from "./dom.js";
import { formatDuration, formatNumber, formatStep, formatTime } from "./format.js";
import { flag, sentence } from "./incidents.js";

const GAP = 14;
const REACH = 0.02; // Of the plot's width, around an incident's mark. The arrow keys move by as much.

/** Of the point nearest in x. Where a restart passes the same x again, the cursor's height decides. */
export function nearestIndex({ xs, ys }, cursor) {
  if (!cursor) return null;
  let nearest = null;
  let least = Infinity;
  xs.forEach((x, i) => {
    const distance = Math.abs(x - cursor.x) + Math.min(Math.abs((ys[i] ?? 1) - cursor.y), 1) / 1000;
    if (x >= 0 && x <= 1 && distance <= least) [nearest, least] = [i, distance];
  });
  return nearest;
}

export class Readout {
  #table = element("table", { className: "readout", hidden: true });

  constructor(area) {
    area.append(element("div", { ariaLive: "polite" }, this.#table));
  }

  hide() {
    this.#table.hidden = true;
  }

  show(lines, cursor, { axis, smoothing }, frame) {
    const found = lines.map((line) => [line, line.points[nearestIndex(line, cursor)]]).filter(([, at]) => at);
    if (!found.length) return this.hide();
    const columns = [
      ["Value", (point) => formatNumber(point.value)],
      smoothing > 0 && ["Smoothed", (point) => formatNumber(point.smoothed)],
      ["Step", (point) => formatStep(point.step)],
      axis === "time" && ["Time", (point) => formatTime(point.time)],
      axis === "elapsed" && ["Elapsed", (point) => formatDuration(point.elapsed, 3)],
    ].filter(Boolean);
    const row = (cell, ...contents) => element("tr", {}, ...contents.map((each) => element(cell, {}, each)));
    const name = (line) => element("span", { className: "name" }, swatch(line.color), line.name);
    const isNear = (mark) => Math.abs(mark.x - cursor.x) <= REACH;
    const cell = { className: "said", colSpan: columns.length + 1 };
    const said = ({ incident }, color) =>
      element("tr", {}, element("td", cell, element("p", {}, flag(color), sentence(incident))));
    this.#table.replaceChildren(
      row("th", "Run", ...columns.map(([heading]) => heading)),
      ...found.map(([line, point]) => row("td", name(line), ...columns.map(([, spell]) => spell(point)))),
      ...lines.flatMap(({ marks, color }) => marks.filter(isNear).slice(0, 3).map((mark) => said(mark, color))),
    );
    this.#table.hidden = false;
    this.#place(cursor, frame.getBoundingClientRect());
  }

  /** Under the plot, so that it hides no line; above it if the window ends there. */
  #place(cursor, frame) {
    const { offsetWidth: width, offsetHeight: height, style } = this.#table;
    const centred = frame.left + cursor.x * frame.width - width / 2;
    const below = frame.bottom + 2 * GAP;
    style.left = `${Math.max(Math.min(centred, document.documentElement.clientWidth - width - GAP), 0)}px`;
    style.top = `${below + height < innerHeight ? below : Math.max(frame.top - height - GAP, 0)}px`;
  }
}
