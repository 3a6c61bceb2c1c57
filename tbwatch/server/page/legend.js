// The selected runs or groups. It keeps to a few lines and scrolls, until it is asked to show all.

import { byId, element, setChildren, swatch } from "./dom.js";
import { counted, fullName } from "./format.js";
import { runKey, toggleRun } from "./view.js";

const list = byId("legend");
const toggle = byId("whole-legend");
let chips = new Map();

toggle.addEventListener("click", () => {
  list.classList.toggle("whole");
  showToggle();
});
new ResizeObserver(showToggle).observe(list.parentNode);

/** `onPoint` gets the `runKey` of the run under the pointer, or null. */
export function showLegend(runs, onPoint) {
  const looks = (run) =>
    JSON.stringify([runKey(run), run.name, run.color, run.group?.size, run.versions?.size === 0]);
  chips = new Map(runs.map((run) => [looks(run), chips.get(looks(run)) ?? newChip(run, onPoint)]));
  setChildren(list, [...chips.values()]);
  showToggle();
}

function showToggle() {
  const isWhole = list.classList.contains("whole");
  toggle.ariaExpanded = isWhole;
  toggle.textContent = isWhole ? "Fewer" : `All ${chips.size}`;
  toggle.hidden = !chips.size || (!isWhole && list.scrollHeight <= list.clientHeight);
}

function newChip(run, onPoint) {
  const name = element("span", { className: "name", title: run.group ? "" : fullName(run) }, run.name);
  const remove = element("button", { className: "quiet", ariaLabel: `Remove ${run.name}` }, "×");
  remove.addEventListener("click", () => toggleRun(run));
  const chip = element("li", {}, swatch(run.color), name, remove);
  chip.addEventListener("pointerenter", () => onPoint(runKey(run)));
  chip.addEventListener("pointerleave", () => onPoint(null));
  if (run.group) name.after(element("small", {}, counted(run.group.size, "run")));
  if (run.versions?.size === 0) {
    name.after(element("em", { title: "It has written none yet, or it was pruned." }, "no points"));
  }
  return chip;
}
