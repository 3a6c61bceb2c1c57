// What is being looked at. The link's fragment holds all of it, as in #source=logs&run=a&run=b&log=true.

import { KINDS } from "./incidents.js";

export const STATES = ["running", "stalled", "failed", "finished", "ended", "silent"];

const CHOICES = {
  state: ["all", ...STATES],
  incident: ["all", "any", ...Object.keys(KINDS), "nan"],
  order: ["last_write", "name"],
  axis: ["step", "time", "elapsed"],
  points: ["curves", "scalars"],
};
const DEFAULTS = {
  search: "", state: "all", incident: "all", order: "last_write",
  tags: "", axis: "step", points: "curves", log: false, smoothing: 0.6, zoom: null,
};
const GRADUAL = ["search", "tags", "smoothing"];

export const runKey = ({ source, run }) => JSON.stringify([source, run]);

/** `runs` is a list of {source, run, color}, or null until something is chosen. */
export let view = parse(location.hash);

let listener = () => {};
let lastChanged = null;

/** The callback gets a function that tells whether any of the settings named to it has changed. */
export function onViewChange(callback) {
  listener = callback;
  addEventListener("hashchange", () => {
    lastChanged = null;
    adopt(parse(location.hash));
  });
}

export function changeView(changes, { replace = false } = {}) {
  const changed = Object.keys(changes).join();
  const next = { ...view, ...changes };
  if (spell(next) === spell(view)) return;
  // Typing a word or dragging the slider makes one entry in the history.
  const continues = changed === lastChanged && GRADUAL.includes(changed);
  history[replace || continues ? "replaceState" : "pushState"](null, "", `#${spell(next)}`);
  lastChanged = changed;
  adopt(next);
}

/** A run keeps its color while others come and go. */
export function toggleRun({ source, run }) {
  const runs = view.runs ?? [];
  const others = runs.filter((each) => runKey(each) !== runKey({ source, run }));
  let color = 0;
  while (runs.some((each) => each.color === color)) color++;
  changeView({ runs: others.length < runs.length ? others : [...runs, { source, run, color }] });
}

function adopt(next) {
  const before = view;
  view = next;
  listener((...names) => names.some((name) => JSON.stringify(before[name]) !== JSON.stringify(view[name])));
}

function spell({ runs, ...settings }) {
  const link = new URLSearchParams();
  runs?.forEach(({ source, run, color }, i) => {
    if (source !== runs[i - 1]?.source) link.append("source", source);
    link.append("run", run);
    if (color !== i) link.append("color", color);
  });
  if (runs?.length === 0) link.set("runs", "none");
  for (const [name, usual] of Object.entries(DEFAULTS)) {
    if (settings[name] !== usual) link.set(name, settings[name]);
  }
  return link.toString().replaceAll("%2F", "/").replaceAll("%2C", ",");
}

/** Whatever makes no sense keeps its default. */
function parse(fragment) {
  const link = new URLSearchParams(fragment.slice(1));
  const parsed = { ...DEFAULTS, runs: parseRuns(link), log: link.get("log") === "true" };
  for (const name of ["search", "tags"]) parsed[name] = link.get(name) ?? "";
  for (const [name, choices] of Object.entries(CHOICES)) {
    if (choices.includes(link.get(name))) parsed[name] = link.get(name);
  }
  // As earlier releases spelt them.
  if (link.get("state") === "live") parsed.state = "running";
  if (link.get("state") === "nan") parsed.incident = "nan";
  const smoothing = parseFloat(link.get("smoothing"));
  if (smoothing >= 0 && smoothing < 1) parsed.smoothing = smoothing;
  const zoom = (link.get("zoom") ?? "").split(",").map(parseFloat);
  if (zoom.length === 2 && zoom.every(Number.isFinite) && zoom[0] < zoom[1]) parsed.zoom = zoom;
  return parsed;
}

/** A `source` holds for the runs after it, and a `color` for the run before it. */
function parseRuns(link) {
  const runs = new Map();
  let source, last;
  for (const [name, value] of link) {
    if (name === "source") source = value;
    if (name === "color" && last && /^\d{1,4}$/.test(value)) last.color = Number(value);
    if (name === "run" && source !== undefined) {
      last = { source, run: value, color: runs.size };
      runs.set(runKey(last), last);
    }
  }
  return runs.size || link.get("runs") === "none" ? [...runs.values()] : null;
}
