// Draws a chart with uPlot (a global), in its mode 2: each line has its own x, in any order.
// It also keeps the cursor, which pointer.js and keys.js move.

import { readAtKeys, readAtPointer } from "./cursor.js";
import { colorVariable, dash } from "./dom.js";
import { followKeys } from "./keys.js";
import { layOut } from "./layout.js";
import { Overlay } from "./overlay.js";
import { dotsOf, paintBand, paintIncidents, paintNonfinite, paintSpikes, strokeOf } from "./paths.js";
import { followPointers } from "./pointer.js";
import { Readout } from "./readout.js";
import { extent } from "./scale.js";

const FONT = "11px system-ui, sans-serif";
const CHARACTER_WIDTH = 6.5;
const RIGHT_PADDING = 22;
const UNIT_SCALE = { time: false, range: () => [0, 1] };
const FACETS = [{ scale: "x", auto: false }, { scale: "y", auto: false }];

export class Plot {
  #area;
  #owner;
  #readout;
  #overlay = new Overlay();
  #uplot = null;
  #curves = [];
  #view = null;
  #layout = null;
  #preview = null; // The `zoom` that a pinch has reached.
  #pointer = null;
  #keys = null; // Where the keyboard is. It outlasts new points and a new zoom.
  #raised = null; // The key of a line that is pointed at elsewhere.
  #listening = new AbortController();
  #resizing = new ResizeObserver(() => this.#uplot?.setSize(this.#size()));

  /** The owner's `zoom(range)` changes the view, and its `fill()` draws all points around `keys()`. */
  constructor(area, owner) {
    this.#area = area;
    this.#owner = owner;
    this.#readout = new Readout(area);
    this.#resizing.observe(area);
    const { signal } = this.#listening;
    followPointers(area, this, signal);
    followKeys(area, this, signal);
    const onScroll = ({ target }) => target.contains(area) && this.stopPointing();
    addEventListener("scroll", onScroll, { signal, capture: true });
  }

  destroy() {
    this.#listening.abort();
    this.#resizing.disconnect();
    this.#uplot?.destroy();
    this.#uplot = null;
    this.#area.replaceChildren();
  }

  /** Returns the notes for under the chart. */
  draw(curves, view) {
    if (view.axis !== this.#view?.axis) this.#keys = null;
    [this.#curves, this.#view] = [curves, view];
    const { lines, notes } = (this.#layout = layOut(curves, { ...view, ...this.#preview }));
    // All the faint raw lines lie behind all the smoothed ones.
    const data = [null, ...lines.map(({ xs, rawYs }) => [xs, rawYs]), ...lines.map(({ xs, ys }) => [xs, ys])];
    if (this.#uplot?.series.length === data.length) {
      this.#uplot.setData(data);
      this.#uplot.redraw(false, true);
    } else {
      this.#uplot?.destroy();
      this.#readout.hide();
      this.#uplot = lines.length ? new uPlot(this.#options(), data, this.#area) : null;
      this.#uplot?.over.append(this.#overlay.element);
    }
    // uPlot takes no function for a dash. It draws only after this task.
    lines.forEach(({ color }, i) => {
      this.#uplot.series[1 + lines.length + i].dash = dash(color).map((length) => length * uPlot.pxRatio);
    });
    return notes;
  }

  frame = () => this.#uplot?.over.getBoundingClientRect();
  scale = () => this.#layout.x;
  lines = () => this.#layout.lines;
  keys = () => this.#keys;
  position = () => this.#keys ?? this.reading()?.marked.point;
  whole = () => extent(this.#curves.flatMap((curve) => curve.whole), []);
  filled = () => this.#owner.fill();
  select = (span) => this.#overlay.select(span);

  reading() {
    if (this.#pointer) return readAtPointer(this.lines(), this.#pointer, this.frame());
    const place = this.scale().place(this.#keys?.x);
    return place >= 0 && place <= 1 ? readAtKeys(this.lines(), this.#keys, place) : null;
  }

  pointAt(pointer) {
    [this.#pointer, this.#keys] = [pointer, null];
    this.#showCursor();
  }

  stopPointing() {
    if (!this.#pointer && !this.#keys) return;
    this.#pointer = null;
    this.#showCursor();
  }

  async goTo(point, key = this.reading()?.marked.line.key) {
    if (!point) return;
    [this.#pointer, this.#keys] = [null, { x: point.x, step: point.step, key }];
    await this.filled();
    this.#showCursor();
  }

  raise(key) {
    this.#raised = key;
    this.#showCursor();
  }

  preview(range) {
    if (!range && !this.#preview) return;
    this.#preview = range && { zoom: this.#within(range) };
    this.draw(this.#curves, this.#view);
  }

  zoomTo(range) {
    const zoom = range && this.#within(range);
    if (!zoom || zoom[0] < zoom[1]) this.#owner.zoom(zoom);
  }

  /** The part of the range that has points, or null if that is all of them. */
  #within([from, to]) {
    const [first, last] = this.whole();
    if (this.#view.axis === "step") [from, to] = [from, to].map(Math.round);
    if (from <= first && to >= last) return null;
    return from < last && to > first ? [Math.max(from, first), Math.min(to, last)] : [from, to];
  }

  #showCursor() {
    if (!this.#uplot) return;
    const [reading, frame, lines] = [this.reading(), this.frame(), this.lines()];
    const raised = reading?.marked.line ?? lines.find((line) => line.key === this.#raised);
    this.#overlay.show(reading, lines.length > 1 && raised, frame);
    this.#readout.show(reading, this.#view, frame);
  }

  #size() {
    return { width: this.#area.clientWidth, height: this.#area.clientHeight };
  }

  #css(variable) {
    return getComputedStyle(document.documentElement).getPropertyValue(variable);
  }

  /** uPlot may draw once more after `destroy`, so its callbacks keep the last layout that fits its series. */
  #options() {
    let own = this.#layout;
    const count = own.lines.length;
    const layout = () => (own = this.#layout.lines.length === count ? this.#layout : own);
    const line = (series) => layout().lines[(series - 1) % count];
    const color = (_, series) => this.#css(colorVariable(line(series).color));
    const series = (ys, looks) => {
      const paths = (u, series) => ({ stroke: strokeOf(u, line(series), line(series)[ys]) });
      const dots = (u, series) => dotsOf(u, line(series), line(series)[ys]);
      const points = { show: false, filter: dots, size: 5, width: 0, fill: color, stroke: color };
      return own.lines.map(() => ({ facets: FACETS, paths, pxAlign: 0, stroke: color, points, ...looks }));
    };
    const alpha = count > 8 ? 0.15 : 0.3; // Many faint lines would add up to a fog.
    const forEachLine = (paint) => (u) =>
      layout().lines.forEach((each, i) => {
        u.ctx.save();
        u.ctx.setLineDash([]);
        paint(u, each, color(u, i + 1));
        u.ctx.restore();
      });
    return {
      ...this.#size(),
      mode: 2,
      padding: [12, RIGHT_PADDING, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: UNIT_SCALE, y: UNIT_SCALE },
      series: [{}, ...series("rawYs", { width: 1, alpha }), ...series("ys", { width: 1.75 })],
      axes: [
        this.#axis("x", (u) => xTicks(layout().x, u.width - 70), 26),
        this.#axis("y", (u) => layout().y.ticks(u.height / 34), (_, labels) => widest(labels) + 14),
      ],
      hooks: {
        drawAxes: [forEachLine(paintBand)],
        draw: [...[paintSpikes, paintIncidents, paintNonfinite].map(forEachLine), () => this.#showCursor()],
      },
    };
  }

  #axis(scale, ticks, size) {
    return {
      scale,
      size,
      font: FONT,
      gap: 6,
      space: 10,
      stroke: () => this.#css("--muted"),
      grid: { width: 1, stroke: () => this.#css("--grid") },
      ticks: { show: false },
      splits: (u) => ticks(u).map((tick) => tick.place),
      values: (u) => ticks(u).map((tick) => tick.label),
    };
  }
}

const widest = (labels) => CHARACTER_WIDTH * Math.max(4, ...(labels ?? []).map((label) => label.length));

/** As many as fit without touching each other or the edge. */
function xTicks(scale, width) {
  const ticks = scale.ticks(Math.max(width / 55, 2));
  const needed = (widest(ticks.map((tick) => tick.label)) + 12) / width;
  const fits = ({ place, label }) => widest([label]) / 2 <= (1 - place) * width + RIGHT_PADDING;
  const kept = [];
  for (const tick of ticks.filter(fits)) if (!(tick.place - kept.at(-1)?.place < needed)) kept.push(tick);
  return kept;
}
