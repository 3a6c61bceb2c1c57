// The table of each line's value at the cursor. It lies outside the chart, and within the window.

import { element, swatch } from "./dom.js";
import { formatDuration, formatEstimate, formatNumber, formatStep, formatTime, formatValue } from "./format.js";
import { flag, sentence } from "./incidents.js";

const GAP = 6;
const NARROW = 700; // Half of such a window is too little for a row.
const REACH = 0.02; // Of the plot's width, around an incident's mark.
const MOST_INCIDENTS = 3;

export class Readout {
  #area;
  #table = element("table", { className: "readout", hidden: true });
  #chosen = {}; // A `room` stays while the `scene` does: trying each is slow, and the table would hop about.

  constructor(area) {
    this.#area = area;
    area.append(element("div", { ariaLive: "polite" }, this.#table));
  }

  hide() {
    this.#table.hidden = true;
  }

  show(reading, view, frame) {
    if (!reading || frame.bottom < 0 || frame.top > innerHeight) return this.hide();
    const { rows, marked, x } = reading;
    const columns = columnsOf(marked.line.group, view);
    const row = (cell, ...contents) => element("tr", {}, ...contents.map((each) => element(cell, {}, each)));
    const wide = (cell, className, content) =>
      element("tr", {}, element(cell, { className, colSpan: columns.length + 1 }, content));
    const lines = rows.map(({ line, point }) => {
      const name = element("span", { className: "label" }, swatch(line.color), element("span", {}, line.name));
      return row("td", name, ...columns.map(([, spell]) => spell(point, line)));
    });
    const centre = rows.indexOf(marked);
    if (rows.length > 1) lines[centre].ariaCurrent = "true";
    const said = [...new Set([marked, ...rows])].flatMap(({ line }) =>
      line.marks.filter((mark) => Math.abs(mark.x - x) <= REACH).map((mark) => [line.color, mark.incident]),
    );
    const rest = wide("th", "rest", "…");
    this.#table.replaceChildren(
      row("th", marked.line.group ? "Group" : "Run", ...columns.map(([heading]) => heading)),
      ...lines,
      rest,
      ...said.slice(0, MOST_INCIDENTS).map(([color, incident]) =>
        wide("td", "said", element("p", {}, flag(color), sentence(incident))),
      ),
    );
    this.#table.hidden = false;

    const { outside, over } = roomsAround(this.#area, frame, x);
    const scene = JSON.stringify([outside, lines.length, columns.length]);
    const fit = (rooms) => this.#bestFit(rooms, lines, centre, rest);
    const found = (scene === this.#chosen.scene && fit([this.#chosen.room])) || fit(outside);
    this.#chosen = found ? { scene, room: found.room } : {};
    const { room, from, to } = found ?? fit([over]) ?? { room: over, from: centre, to: centre + 1 };
    [...lines.slice(0, from), ...lines.slice(to)].forEach((line) => line.remove());
    const left = [from && `${from} higher`, to < lines.length && `${lines.length - to} lower`].filter(Boolean);
    if (left.length) rest.firstChild.textContent = `and ${left.join(", ")}`;
    else rest.remove();
    this.#place(room, frame.left + x * frame.width, frame.top);
  }

  /** The first room that holds the most lines around the centre, or null if none holds any. */
  #bestFit(rooms, lines, centre, rest) {
    const height = (node) => node.getBoundingClientRect().height;
    let best = null;
    const count = () => (best ? best.to - best.from : 0);
    for (const room of rooms) {
      if (count() === lines.length) break;
      this.#table.style.maxWidth = `${Math.max(room.right - room.left, 0)}px`;
      if (this.#table.offsetWidth > room.right - room.left + 1) continue;
      const heights = lines.map(height);
      let excess = height(this.#table) - (room.bottom - room.top);
      if (excess <= height(rest)) excess = 0;
      let [from, to] = [0, lines.length];
      while (excess > 0 && to - from > 1) excess -= heights[centre - from > to - 1 - centre ? from++ : --to];
      if (excess <= 0 && to - from > count()) best = { room, from, to };
    }
    return best;
  }

  #place({ left, right, top, bottom }, x, y) {
    const { style } = this.#table;
    style.maxWidth = `${right - left}px`;
    const { width, height } = this.#table.getBoundingClientRect();
    style.left = `${Math.max(Math.min(x - width / 2, right - width), left)}px`;
    style.top = `${Math.max(Math.min(y, bottom - height), top)}px`;
  }
}

/** `outside` are below the chart, right, left and above. Failing those, `over` is the far side of the cursor. */
function roomsAround(area, frame, x) {
  const chart = area.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const all = { left: GAP, right: clientWidth - GAP, top: GAP, bottom: clientHeight - GAP };
  const cursor = frame.left + x * frame.width;
  const edges = [{ top: chart.bottom }, { left: chart.right }, { right: chart.left }, { bottom: chart.top }];
  const away = cursor > clientWidth / 2 ? { right: cursor - 20 } : { left: cursor + 20 };
  const outside = edges.map((edge) => ({ ...all, ...edge }));
  return { outside, over: { ...all, ...(clientWidth > NARROW && away) } };
}

function columnsOf(group, { axis, smoothing }) {
  const mean = ({ value, spread }) => formatEstimate(value, spread);
  const own = ({ value }) => formatValue(value);
  const smoothed = (point) =>
    point.smoothed === point.value
      ? (group ? mean : own)(point)
      : formatEstimate(point.smoothed, point.smoothed - point.value);
  return [
    group ? ["Mean", mean] : ["Value", own],
    group && ["Spread", ({ spread }) => (Number.isNaN(spread) ? "" : `± ${formatNumber(spread, 3)}`)],
    smoothing > 0 && ["Smoothed", smoothed],
    group && ["Runs", ({ count, nonfinite }, line) => `${count - nonfinite} of ${line.group.size}`],
    ["Step", (point) => formatStep(point.step)],
    axis === "time" && ["Time", (point) => formatTime(point.time)],
    axis === "elapsed" && ["Elapsed", (point) => formatDuration(point.elapsed, 3)],
  ].filter(Boolean);
}
