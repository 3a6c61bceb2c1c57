// The line under a chart that counts the points that are left out, and shows them on request.

import { element, say } from "./dom.js";
import { counted } from "./format.js";
import { changeView, view } from "./view.js";

export class HiddenNote {
  #text = element("span");
  #button = element("button", { className: "link" });
  #needsTime = false;
  element = element("p", { className: "note hidden-points", hidden: true }, this.#text, " ", this.#button);

  /** The button goes away once it is pressed, so it hands the focus to `chart`. */
  constructor(chart) {
    this.#button.addEventListener("click", () => {
      chart.focus({ preventScroll: true });
      const axis = this.#needsTime && view.axis === "step" ? { axis: "elapsed", zoom: null } : {};
      changeView({ points: "scalars", ...axis });
    });
  }

  show(curves) {
    const hiding = curves.filter((curve) => curve.hidden > 0);
    const count = hiding.reduce((sum, curve) => sum + curve.hidden, 0);
    this.element.hidden = !count;
    if (!count) return;
    this.#needsTime = hiding.some((curve) => curve.isStepless); // By step, they would lie on one another.

    const [are, them] = count === 1 ? ["is", "it"] : ["are", "them"];
    const where = view.zoom ? "In the whole range, " : "";
    const why = hiding.every((curve) => curve.isStepless)
      ? ": every value was logged at step 0"
      : " by a restart or a repeated step";
    say(this.#text, `${where}${counted(count, "point")} ${are} hidden${why}.`);
    say(this.#button, `Show ${them}${this.#needsTime && view.axis === "step" ? " by time" : ""}`);
    this.#text.title = hiding.map((curve) => `${curve.name}: ${counted(curve.hidden, "point")}`).join("\n");
  }
}
