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
    const shapes = raised ? [outline(raised, pixel)] : [];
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
  const path = (piece) => `M${piece.map((i) => pixel(line.xs[i], line.ys[i])).join("L")}`;
  const d = piecesOf(line, line.ys).map(path).join("");
  const clipped = shape("svg", { class: "raised" });
  const stroke = shape("path", { d, "stroke-dasharray": dash(line.color).join(" ") });
  clipped.append(shape("rect", { class: "veil", width: "100%", height: "100%" }), stroke);
  return tinted(clipped, line.color);
}
