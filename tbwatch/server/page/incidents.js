// The sentences of the incidents that are marked on a chart.

import { element, tinted } from "./dom.js";
import { formatName } from "./format.js";

const FIRST = 3; // The others are folded away.

export const KINDS = {
  nonfinite: "nonfinite",
  diverged: "diverged",
  overfit: "overfit",
  slowdown: "slowdown",
  restart_loop: "restart loop",
};

export const sentence = (incident) => formatName(incident.message, 1000);

export class IncidentList {
  #first = element("ul");
  #rest = element("ul");
  #summary = element("summary");
  #fold = element("details", {}, this.#summary, this.#rest);
  #shown = "";
  element = element("div", { className: "note incidents", hidden: true }, this.#first, this.#fold);

  show(curves) {
    const lines = curves.flatMap(({ name, color, incidents }) =>
      incidents.map((each) => [color, `${curves.length > 1 ? `${name}: ` : ""}${sentence(each)}`]),
    );
    if (JSON.stringify(lines) === this.#shown) return; // Leaves a selection alone.
    this.#shown = JSON.stringify(lines);
    const items = lines.map(([color, text]) => element("li", {}, flag(color), text));
    this.#first.replaceChildren(...items.slice(0, FIRST));
    this.#rest.replaceChildren(...items.slice(FIRST));
    this.#summary.textContent = `${items.length - FIRST} more`;
    this.#fold.hidden = items.length <= FIRST;
    this.element.hidden = !items.length;
  }
}

/** Like the mark on the chart. */
export const flag = (color) => tinted(element("span", { className: "swatch flag" }), color);
