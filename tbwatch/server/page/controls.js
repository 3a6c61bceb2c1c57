// Ties the controls to the view. A control's `name` is the setting that it holds.

import { byId } from "./dom.js";
import { changeView, view } from "./view.js";

const SMOOTHINGS = [0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999];
const REST_MS = 150; // Each weight is work for the server, so those that the slider only passes are not sent.

const controls = document.querySelectorAll("main [name]");
const slider = Object.assign(byId("smoothing"), { min: 0, max: SMOOTHINGS.length - 1 });

for (const control of controls) {
  control.addEventListener("input", () => {
    const changes = { [control.name]: control.type === "checkbox" ? control.checked : control.value };
    if (control.name === "axis") changes.zoom = null; // It is in the units of the old axis.
    changeView(changes);
  });
}
let resting;
for (const [type, wait] of [["input", REST_MS], ["change", 0]]) {
  slider.addEventListener(type, () => {
    const smoothing = SMOOTHINGS[slider.value];
    showSmoothing(smoothing);
    clearTimeout(resting);
    resting = setTimeout(() => changeView({ smoothing }), wait);
  });
}
byId("reset-zoom").addEventListener("click", () => changeView({ zoom: null }));
byId("clear").addEventListener("click", () => changeView({ runs: [] }));

export function showControls() {
  for (const control of controls) {
    const setting = view[control.name];
    if (control.type === "checkbox") control.checked = setting;
    else if (control.type === "radio") control.checked = control.value === setting;
    else if (control.value !== setting) control.value = setting;
    // A group's runs have steps in common, but no times.
    if (control.type === "radio") control.disabled = !control.checked && Boolean(view.runs?.[0]?.group);
    if (control.name === "logx") control.disabled = view.axis === "time";
  }
  slider.value = SMOOTHINGS.findLastIndex((stop) => stop <= view.smoothing);
  showSmoothing(view.smoothing);
  byId("reset-zoom").hidden = !view.zoom;
  byId("clear").hidden = !view.runs?.length;
}

function showSmoothing(weight) {
  slider.ariaValueText = byId("smoothing-value").value = weight || "off";
}
