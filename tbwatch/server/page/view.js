// What is being looked at. The link's fragment holds all of it, as in #source=logs&run=a&run=b&log=true.

import { sizeOfGroup } from "./api.js";
import { formatName } from "./format.js";
import { KINDS } from "./incidents.js";

export const STATES = ["running", "stalled", "failed", "finished", "ended", "silent"];
export const MOST_DRAWN = 60; // Of those that `top` selects.

const CHOICES = {
  state: ["all", ...STATES],
  incident: ["all", "any", ...Object.keys(KINDS), "nan"],
  axis: ["step", "time", "elapsed"],
  points: ["curves", "scalars"],
};
const DEFAULTS = {
  filter: "", state: "all", incident: "all", sort: "", reverse: false, top: null, page: 1,
  tags: "", axis: "step", points: "curves", log: false, logx: false, smoothing: 0.6, zoom: null,
};
const GRADUAL = ["filter", "tags", "smoothing"];
export const ORDERING = ["filter", "state", "incident", "groupBy", "sort", "reverse"];

export const runKey = ({ source, run }) => JSON.stringify([source, run]);

/** Which runs the table has, and how they are grouped, as the API takes it. */
export const question = ({ filter, state, incident, groupBy }) => ({
  filter,
  state: state === "all" ? null : state,
  incident: incident === "all" ? null : incident,
  group_by: groupBy,
});

class Group {
  constructor(name, settings) {
    this.name = formatName(name, Infinity);
    this.query = { ...question(settings), group: name };
  }

  get size() {
    return sizeOfGroup(this.query.group);
  }
}

/**
 * `runs` is what is drawn: a list of {source, run, color}, or null until something is chosen.
 * With `groupBy`, each has a `group`, whose name is its `run`.
 * `top` is "all" or a number if they are the table's first rows. The link then has only that rule.
 */
export let view = completed(parse(location.hash));

let fragment = location.hash; // The one that `view` goes with.
let listener = () => {};
let lastChanged = null;
let zoomedOn = view.runs;

/** The callback gets a function that tells whether any of the settings named to it has changed. */
export function onViewChange(callback) {
  listener = callback;
  addEventListener("hashchange", () => {
    fragment = location.hash;
    const next = completed(parse(fragment));
    [lastChanged, zoomedOn] = [null, next.runs];
    adopt(next);
  });
}

/** A change that `isAutomatic` has no entry in the history, and ends no rule. */
export function changeView(changes, { isAutomatic = false } = {}) {
  if (location.hash !== fragment) return; // A link was followed, and its event is still on the way.
  const next = completed({ ...view, ...(!isAutomatic && consequences(changes)), ...changes });
  if ("zoom" in changes || !zoomedOn) zoomedOn = next.runs;
  // A zoom lasts while any of the runs that it was made on is drawn.
  const drawn = new Set(next.runs?.map(runKey));
  if (zoomedOn && !zoomedOn.some((run) => drawn.has(runKey(run)))) next.zoom = null;
  if (JSON.stringify(next) === JSON.stringify(view)) return;

  // Typing a word or dragging the slider makes one entry in the history.
  const changed = Object.keys(changes).join();
  const continues = changed === lastChanged && GRADUAL.includes(changed);
  if (spell(next) !== spell(view)) {
    history[isAutomatic || continues ? "replaceState" : "pushState"](null, "", `#${spell(next)}`);
    fragment = location.hash;
  }
  if (!isAutomatic) lastChanged = changed;
  adopt(next);
}

/** The parts come and go with it. */
export function toggleRun(run, ...parts) {
  const runs = view.runs ?? [];
  const keys = new Set([run, ...parts].map(runKey));
  const others = runs.filter((each) => !keys.has(runKey(each)));
  const isDrawn = runs.some((each) => runKey(each) === runKey(run));
  changeView({ runs: isDrawn ? others : withColors([...others, run, ...parts]) });
}

/** A run keeps its color while others come and go. */
export function withColors(runs) {
  const had = new Map(view.runs?.map((run) => [runKey(run), run.color]));
  const taken = new Set(runs.map((run) => had.get(runKey(run))));
  let free = -1;
  return runs.map(({ source, run }) => {
    if (had.has(runKey({ source, run }))) return { source, run, color: had.get(runKey({ source, run })) };
    while (taken.has(++free));
    return { source, run, color: free };
  });
}

function consequences(changes) {
  const has = (...names) => names.some((name) => name in changes && differs(name, changes, view));
  const follows = {};
  if (has(...ORDERING)) follows.page = 1;
  // The best stay selected, by name, when the table is put in another order.
  if ("runs" in changes || (has("sort", "reverse") && view.top !== "all")) follows.top = null;
  if (has("top")) Object.assign(follows, { zoom: null, page: 1 });
  if (has("groupBy")) {
    const top = view.top ?? (changes.groupBy.length ? "all" : null);
    Object.assign(follows, { runs: null, zoom: null, top });
  }
  return follows;
}

/** A group's runs have steps in common, but no times and no restarts. */
function completed(settings) {
  if (!settings.groupBy.length) return settings;
  const runs = settings.runs?.map((each) => ({ ...each, group: new Group(each.run, settings) })) ?? null;
  const zoom = settings.axis === "step" ? settings.zoom : null;
  return { ...settings, runs, axis: "step", points: "curves", zoom };
}

const differs = (name, a, b) => JSON.stringify(a[name]) !== JSON.stringify(b[name]);

function adopt(next) {
  const before = view;
  view = next;
  listener((...names) => names.some((name) => differs(name, before, next)));
}

function spell({ runs, groupBy, columns, ...settings }) {
  const link = new URLSearchParams();
  const named = settings.top === null ? runs : null;
  named?.forEach(({ source, run, color, group }, i) => {
    if (!group && source !== runs[i - 1]?.source) link.append("source", source);
    link.append(group ? "group" : "run", run);
    if (color !== i) link.append("color", color);
  });
  if (named?.length === 0) link.set("runs", "none");
  for (const key of groupBy) link.append("by", key);
  for (const column of columns?.length === 0 ? [""] : (columns ?? [])) link.append("column", column);
  for (const [name, usual] of Object.entries(DEFAULTS)) {
    if (settings[name] !== usual) link.set(name, settings[name]);
  }
  return link.toString().replaceAll("%2F", "/").replaceAll("%2C", ",").replaceAll("%3D", "=");
}

/** Whatever makes no sense keeps its default. */
function parse(hash) {
  const link = new URLSearchParams(hash.slice(1));
  const groupBy = link.getAll("by");
  const columns = link.has("column") ? link.getAll("column").filter(Boolean) : null;
  const parsed = { ...DEFAULTS, groupBy, columns, runs: parseRuns(link, groupBy.length > 0) };
  for (const name of ["log", "logx", "reverse"]) parsed[name] = link.get(name) === "true";
  for (const name of ["filter", "sort", "tags"]) parsed[name] = link.get(name) ?? "";
  for (const [name, choices] of Object.entries(CHOICES)) {
    if (choices.includes(link.get(name))) parsed[name] = link.get(name);
  }
  const [top, page] = ["top", "page"].map((name) => Number(link.get(name)?.match(/^\d{1,9}$/)));
  if (page) parsed.page = page;
  if (top) parsed.top = Math.min(top, MOST_DRAWN);
  else if (link.get("top") === "all" || (groupBy.length && !parsed.runs)) parsed.top = "all";
  const smoothing = parseFloat(link.get("smoothing"));
  if (smoothing >= 0 && smoothing < 1) parsed.smoothing = smoothing;
  const zoom = (link.get("zoom") ?? "").split(",").map(parseFloat);
  if (zoom.length === 2 && zoom.every(Number.isFinite) && zoom[0] < zoom[1]) parsed.zoom = zoom;

  // As earlier releases spelt them.
  if (link.get("state") === "live") parsed.state = "running";
  if (link.get("state") === "nan") parsed.incident = "nan";
  if (link.get("order") === "name") parsed.sort ||= "run";
  const words = link.get("search")?.match(/[^\s*]+/g) ?? [];
  parsed.filter ||= words.map((word) => (/[<>=]/.test(word) ? `"${word}"` : word)).join(" ");
  return parsed;
}

/** A `source` holds for the runs after it, and a `color` for the run or group before it. */
function parseRuns(link, isGrouped) {
  const runs = new Map();
  let source = isGrouped ? "" : undefined;
  let last;
  for (const [name, value] of link) {
    if (name === "source" && !isGrouped) source = value;
    if (name === "color" && last && /^\d{1,4}$/.test(value)) last.color = Number(value);
    if (name === (isGrouped ? "group" : "run") && source !== undefined) {
      last = { source, run: value, color: runs.size };
      runs.set(runKey(last), last);
    }
  }
  return runs.size || link.get("runs") === "none" ? [...runs.values()] : null;
}
