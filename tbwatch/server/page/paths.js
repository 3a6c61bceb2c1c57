// The shapes on a plot's canvas. uPlot's own paths take x to be sorted.

const SHORTEST_LINE = 3; // In pixels.

/** The lists of indexes that one line joins. A gap or a new stretch ends one. */
export function piecesOf({ points }, ys) {
  const pieces = [];
  ys.forEach((y, i) => {
    if (y === null) return;
    if ((ys[i - 1] ?? null) === null || points[i - 1].stretch !== points[i].stretch) pieces.push([]);
    pieces.at(-1).push(i);
  });
  return pieces;
}

const pixel = (u, x, y) => [u.valToPos(x, "x", true), u.valToPos(y, "y", true)];

export function strokeOf(u, line, ys) {
  const stroke = new Path2D();
  for (const piece of piecesOf(line, ys)) {
    piece.forEach((index, i) => stroke[i ? "lineTo" : "moveTo"](...pixel(u, line.xs[index], ys[index])));
  }
  return stroke;
}

/** The last point of each stretch, and one for each piece that is too short to be seen as a line. */
export function dotsOf(u, line, ys) {
  const isNear = (...indexes) => {
    const [[ax, ay], [bx, by]] = indexes.map((i) => pixel(u, line.xs[i], ys[i]));
    return Math.hypot(ax - bx, ay - by) < SHORTEST_LINE * uPlot.pxRatio;
  };
  const isEnd = (i) => line.points[i].stretch !== line.points[i + 1]?.stretch;
  const needsDot = (piece) => isEnd(piece.at(-1)) || piece.every((each) => isNear(each, piece[0]));
  return piecesOf(line, ys).filter(needsDot).map((piece) => piece.at(-1));
}

/** A group's spread. At a lone point it is a bar. */
export function paintBand(u, line, color) {
  const { ctx, bbox } = u;
  const band = new Path2D();
  for (const piece of piecesOf(line, line.highYs)) {
    const edge = (ys) => piece.map((i) => pixel(u, line.xs[i], ys[i]));
    const [high, low] = [edge(line.highYs), edge(line.lowYs)];
    const half = 3 * uPlot.pxRatio;
    if (piece.length === 1) band.rect(high[0][0] - half, high[0][1], 2 * half, low[0][1] - high[0][1]);
    else [...high, ...low.reverse()].forEach((each, i) => band[i ? "lineTo" : "moveTo"](...each));
  }
  ctx.clip(new Path2D(`M${bbox.left} ${bbox.top}h${bbox.width}v${bbox.height}h${-bbox.width}z`));
  Object.assign(ctx, { fillStyle: color, globalAlpha: 0.18 });
  ctx.fill(band);
}

/** In full color from the smoothed line to a dot at the tip. */
export function paintSpikes(u, { spikes, xs, ys, rawYs }, color) {
  const { ctx } = u;
  Object.assign(ctx, { strokeStyle: color, fillStyle: color, lineWidth: 1.5 * uPlot.pxRatio });
  for (const i of spikes) {
    const [[x, tip], [, foot]] = [pixel(u, xs[i], rawYs[i]), pixel(u, xs[i], ys[i])];
    const dot = new Path2D();
    dot.arc(x, tip, 2.5 * uPlot.pxRatio, 0, 2 * Math.PI);
    ctx.fill(dot);
    ctx.stroke(new Path2D(`M${x} ${foot}V${tip}`));
  }
}

/** A dashed line down the plot, from a diamond just under the marks of values that are not finite. */
export function paintIncidents(u, { marks }, color) {
  const { ctx, bbox } = u;
  const size = 5 * uPlot.pxRatio;
  Object.assign(ctx, { strokeStyle: color, fillStyle: color, lineWidth: uPlot.pxRatio });
  ctx.setLineDash([size * 0.8, size * 0.6]);
  for (const mark of marks) {
    const [x, top] = [Math.round(u.valToPos(mark.x, "x", true)) + 0.5, bbox.top + 1.5 * size];
    ctx.fill(new Path2D(`M${x} ${top}l${size} ${size}l${-size} ${size}l${-size} ${-size}z`));
    ctx.stroke(new Path2D(`M${x} ${top + 2 * size}V${bbox.top + bbox.height}`));
  }
}

/** Along the top edge, or the bottom for minus infinity. Marks that would overlap are left out. */
export function paintNonfinite(u, { points, xs }, color) {
  const { ctx, bbox } = u;
  const size = 4 * uPlot.pxRatio;
  const marks = new Path2D();
  const last = new Map(); // By value.
  points.forEach(({ odd: value }, i) => {
    const x = u.valToPos(xs[i], "x", true);
    if (value === null || xs[i] < 0 || xs[i] > 1 || Math.abs(x - last.get(value)) < 3 * size) return;
    last.set(value, x);
    const y = value < 0 ? bbox.top + bbox.height : bbox.top;
    const tip = value < 0 ? size : -size;
    const outline = Number.isNaN(value)
      ? `M${x - size} ${y - size}l${2 * size} ${2 * size}m0 ${-2 * size}l${-2 * size} ${2 * size}`
      : `M${x - size} ${y - tip}h${2 * size}L${x} ${y + tip}z`;
    marks.addPath(new Path2D(outline));
  });
  Object.assign(ctx, { strokeStyle: color, fillStyle: color, lineWidth: size / 2, lineCap: "round" });
  ctx.fill(marks);
  ctx.stroke(marks);
}
