// What lies over a plot and changes with the cursor, so that the lines need not be drawn again.

import { dash, tinted } from "./dom.js";
import { piecesOf } from "./paths.js";

function shape(name, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return made;
}

export class Overlay {
  #cursor = shape("g", {});
  #selection = shape("rect", { class: "selected", height: "100%" });
  element = shape("svg", { class: "overlay", "aria-hidden": true });

  constructor() {
    this.element.append(this.#selection, this.#cursor);
  }

  select(span) {
    const [from, to] = span ?? [0, 0];
    this.#selection.setAttribute("x", `${100 * from}%`);
    this.#selection.setAttribute("width", `${100 * (to - from)}%`);
  }

  /** `raised` is the line to bring to the front, if any. */
  show(reading, raised, { width, height }) {
    const pixel = (x, y) => [x * width, (1 - y) * height];
    const dot = ({ line, index }, ys, r) => {
      if ((ys[index] ?? null) === null) return [];
      const [cx, cy] = pixel(line.xs[index], ys[index]);
      return tinted(shape("circle", { cx, cy, r }), line.color);
    };
    const shapes = raised ? [shape("rect", { class: "veil" }), outline(raised, pixel)] : [];
    if (reading) {
      const { x, rows, marked } = reading;
      shapes.push(shape("path", { class: "rule", d: `M${x * width} 0v${height}` }));
      shapes.push(...rows.flatMap((row) => dot(row, row.line.ys, 3.5)));
      shapes.push(...[marked.line.tipYs, marked.line.ys].flatMap((ys) => dot(marked, ys, 5)));
    }
    this.#cursor.replaceChildren(...shapes);
  }
}

function outline(line, pixel) {
  const edge = (piece, ys) => piece.map((i) => pixel(line.xs[i], ys[i])).join("L");
  const stroke = piecesOf(line, line.ys).map((piece) => `M${edge(piece, line.ys)}`);
  const band = piecesOf(line, line.highYs).map(
    (piece) => `M${edge(piece, line.highYs)}L${edge(piece.toReversed(), line.lowYs)}`,
  );
  const clipped = shape("svg", { class: "raised" });
  clipped.append(
    shape("path", { class: "band", d: band.join("") }),
    shape("path", { class: "line", d: stroke.join(""), "stroke-dasharray": dash(line.color).join(" ") }),
  );
  return tinted(clipped, line.color);
}
