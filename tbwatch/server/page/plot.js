// Draws a chart with uPlot (a global), in its mode 2: each line has its own x, in any order.

import { colorVariable, dash } from "./dom.js";
import { layOut } from "./layout.js";
import { Readout, nearestIndex } from "./readout.js";

const FONT = "11px system-ui, sans-serif";
const CHARACTER_WIDTH = 6.5;
const RIGHT_PADDING = 22;
const SHORTEST_LINE = 3; // In pixels.
const UNIT_SCALE = { time: false, range: () => [0, 1] };
const FACETS = [{ scale: "x", auto: false }, { scale: "y", auto: false }];
const KEY_MOVES = { ArrowLeft: -0.02, ArrowRight: 0.02, Home: -1, End: 1 };

export class Plot {
  #area;
  #onZoom;
  #readout;
  #uplot = null;
  #layout = null;
  #view = null;
  #listening = new AbortController();
  #resizing = new ResizeObserver(() => this.#uplot?.setSize(this.#size()));

  constructor(area, onZoom) {
    this.#area = area;
    this.#onZoom = onZoom;
    this.#readout = new Readout(area);
    this.#resizing.observe(area);
    const { signal } = this.#listening;
    area.addEventListener("dblclick", () => onZoom(null), { signal });
    area.addEventListener("keydown", (event) => this.#moveCursor(event), { signal });
    area.addEventListener("blur", () => this.#uplot?.setCursor({ left: -10, top: -10 }), { signal });
  }

  destroy() {
    this.#listening.abort();
    this.#resizing.disconnect();
    this.#uplot?.destroy();
    this.#area.replaceChildren();
  }

  /** Returns the notes for under the chart. */
  draw(curves, view) {
    this.#view = view;
    const { lines, notes } = (this.#layout = layOut(curves, view));
    // All the faint raw lines lie behind all the smoothed ones.
    const data = [null, ...lines.map(({ xs, rawYs }) => [xs, rawYs]), ...lines.map(({ xs, ys }) => [xs, ys])];
    if (this.#uplot?.series.length === data.length) {
      this.#uplot.setData(data);
      this.#uplot.redraw(false, true);
    } else {
      this.#uplot?.destroy();
      this.#readout.hide();
      this.#uplot = lines.length ? new uPlot(this.#options(), data, this.#area) : null;
    }
    // uPlot takes no function for a dash. It draws only after this task.
    lines.forEach(({ color }, i) => {
      this.#uplot.series[1 + lines.length + i].dash = dash(color).map((length) => length * uPlot.pxRatio);
    });
    return notes;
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
    const pieces = (u, series) => piecesOf(u, series, line(series).points);
    const path = (u, series) => ({ stroke: strokeOf(pieces(u, series)) });
    const dots = (u, series) => dotsOf(pieces(u, series), line(series).points);
    const series = (looks) => {
      const points = { show: false, filter: dots, size: 5, width: 0, fill: color, stroke: color };
      const shared = { facets: FACETS, paths: path, pxAlign: 0, stroke: color, points };
      return own.lines.map(() => ({ ...shared, ...looks }));
    };
    return {
      ...this.#size(),
      mode: 2,
      padding: [12, RIGHT_PADDING, 0, 0],
      legend: { show: false },
      scales: { x: UNIT_SCALE, y: UNIT_SCALE },
      series: [{}, ...series({ width: 1, alpha: 0.3 }), ...series({ width: 1.75 })],
      axes: [
        this.#axis("x", (u) => xTicks(layout().x, u.width - 70), 26),
        this.#axis("y", (u) => layout().y.ticks(u.height / 34), (_, labels) => widest(labels) + 14),
      ],
      cursor: {
        y: false,
        drag: { x: true, y: false, dist: 6, setScale: false },
        points: { size: 7, width: 0, fill: color },
        dataIdx: (u, series) => (series > count ? nearestIndex(line(series), cursorPlace(u)) : null),
      },
      hooks: {
        draw: [markIncidents, markNonfinite].map(
          (mark) => (u) => layout().lines.forEach((each, i) => mark(u, each, color(u, i + 1))),
        ),
        setCursor: [(u) => this.#readout.show(layout().lines, cursorPlace(u), this.#view, u.over)],
        setSelect: [(u) => this.#zoomToSelection(u)],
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

  #zoomToSelection(u) {
    const { left, width } = u.select;
    const [from, to] = [left, left + width].map((pixel) => this.#layout.x.valueAt(u.posToVal(pixel, "x")));
    u.setSelect({ left: 0, width: 0 }, false);
    if (from < to) this.#onZoom([from, to]);
  }

  #moveCursor(event) {
    const move = KEY_MOVES[event.key];
    if (!move || !this.#uplot || event.altKey || event.metaKey) return;
    event.preventDefault();
    const place = Math.min(Math.max((cursorPlace(this.#uplot)?.x ?? 1) + move, 0), 1);
    this.#uplot.setCursor({ left: this.#uplot.valToPos(place, "x"), top: 0 });
  }
}

const widest = (labels) => CHARACTER_WIDTH * Math.max(4, ...(labels ?? []).map((label) => label.length));

/** As many as fit without touching each other or the edge. */
function xTicks(scale, width) {
  const ticks = scale.ticks(Math.max(width / 55, 2));
  const needed = widest(ticks.map((tick) => tick.label)) + 12;
  const every = ticks.length > 1 ? Math.ceil(needed / (width * (ticks[1].place - ticks[0].place))) : 1;
  const fits = ({ place, label }) => widest([label]) / 2 <= (1 - place) * width + RIGHT_PADDING;
  return ticks.filter((tick, i) => i % every === 0 && fits(tick));
}

function cursorPlace(u) {
  const { left, top } = u.cursor;
  return left >= 0 ? { x: u.posToVal(left, "x"), y: u.posToVal(top, "y") } : null;
}

/** The lists of points that one line joins, in the canvas's pixels. A gap or a new stretch ends one. */
function piecesOf(u, series, points) {
  const [xs, ys] = u.data[series];
  const pieces = [];
  ys.forEach((y, index) => {
    if (y === null) return;
    const followsGap = (ys[index - 1] ?? null) === null;
    if (followsGap || points[index - 1]?.stretch !== points[index]?.stretch) pieces.push([]);
    pieces.at(-1).push({ index, x: u.valToPos(xs[index], "x", true), y: u.valToPos(y, "y", true) });
  });
  return pieces;
}

/** uPlot's own paths take x to be sorted. */
function strokeOf(pieces) {
  const stroke = new Path2D();
  for (const piece of pieces) piece.forEach(({ x, y }, i) => stroke[i ? "lineTo" : "moveTo"](x, y));
  return stroke;
}

/** The last point of each stretch, and one for each piece that is too short to be seen as a line. */
function dotsOf(pieces, points) {
  const isNear = (a, b) => Math.hypot(a.x - b.x, a.y - b.y) < SHORTEST_LINE * uPlot.pxRatio;
  const isEnd = ({ index }) => points[index]?.stretch !== points[index + 1]?.stretch;
  const needsDot = (piece) => isEnd(piece.at(-1)) || piece.every((each) => isNear(each, piece[0]));
  return pieces.filter(needsDot).map((piece) => piece.at(-1).index);
}

/** A dashed line down the plot, from a diamond just under the marks of values that are not finite. */
function markIncidents(u, { marks }, color) {
  const { ctx, bbox } = u;
  const size = 5 * uPlot.pxRatio;
  ctx.save();
  Object.assign(ctx, { strokeStyle: color, fillStyle: color, lineWidth: uPlot.pxRatio });
  ctx.setLineDash([size * 0.8, size * 0.6]);
  for (const mark of marks) {
    const [x, top] = [Math.round(u.valToPos(mark.x, "x", true)) + 0.5, bbox.top + 1.5 * size];
    ctx.fill(new Path2D(`M${x} ${top}l${size} ${size}l${-size} ${size}l${-size} ${-size}z`));
    ctx.stroke(new Path2D(`M${x} ${top + 2 * size}V${bbox.top + bbox.height}`));
  }
  ctx.restore();
}

/** Along the top edge, or the bottom for minus infinity. Marks that would overlap are left out. */
function markNonfinite(u, { points, xs }, color) {
  const { ctx, bbox } = u;
  const size = 4 * uPlot.pxRatio;
  const marks = new Path2D();
  const last = new Map(); // By value.
  points.forEach(({ value }, i) => {
    const x = u.valToPos(xs[i], "x", true);
    if (Number.isFinite(value) || xs[i] < 0 || xs[i] > 1 || Math.abs(x - last.get(value)) < 3 * size) return;
    last.set(value, x);
    const y = value < 0 ? bbox.top + bbox.height : bbox.top;
    const tip = value < 0 ? size : -size;
    const outline = Number.isNaN(value)
      ? `M${x - size} ${y - size}l${2 * size} ${2 * size}m0 ${-2 * size}l${-2 * size} ${2 * size}`
      : `M${x - size} ${y - tip}h${2 * size}L${x} ${y + tip}z`;
    marks.addPath(new Path2D(outline));
  });
  ctx.save();
  Object.assign(ctx, { strokeStyle: color, fillStyle: color, lineWidth: size / 2, lineCap: "round" });
  ctx.setLineDash([]);
  ctx.fill(marks);
  ctx.stroke(marks);
  ctx.restore();
}
