// The list of runs, with their states.

import { countSources, getRuns } from "./api.js";
import { byId, element, say, setChildren, tinted } from "./dom.js";
import { refreshEmpty } from "./empty.js";
import {
  DAY, MINUTE, counted, formatCount, formatDuration, formatName, formatStep, fullName, runName,
} from "./format.js";
import { KINDS } from "./incidents.js";
import { STATES, changeView, runKey, toggleRun, view } from "./view.js";

const PAGE = 100;
const MOST = 10_000; // The server's limit.
const PRESELECTED = 4;
const LIVE_SECONDS = 5 * MINUTE;
// For a run that no watcher has judged.
const GUESSES = {
  live: "Wrote in the last 5 minutes.",
  stalled: "Last wrote 5 minutes to a day ago. No watcher has said whether it finished or hangs.",
  idle: "Has not written for a day or more.",
};
const WORDING = {
  state: { all: "All states", ...Object.fromEntries(STATES.map((state) => [state, state])) },
  incident: { all: "Incidents or none", any: "any incident", ...KINDS, nan: "latest is NaN" },
};

const list = byId("runs");
const filters = [...document.querySelectorAll(".filters select")];
let rows = new Map(); // By `runKey`, in the order shown.
let limit = PAGE;
let listed = null; // The question that the rows answer.

for (const filter of filters) {
  filter.append(...Object.keys(WORDING[filter.name]).map((value) => element("option", { value })));
  showCounts(filter);
}

export function showFirstRuns() {
  limit = PAGE;
  list.parentElement.scrollTop = 0;
}

export function showMoreRuns() {
  limit = Math.min(limit + PAGE, MOST);
}

export async function refreshRuns(signal) {
  const { state, incident, order } = view;
  const search = view.search.replaceAll("*", " ").trim();
  const ask = (more) => getRuns({ search, ...filterOf(state, incident), ...more }, signal);
  const { runs, total, now, states, incidents } = await ask({ order, limit });
  const sources = await countSources(signal);
  await refreshEmpty(sources === 0, signal);

  const question = JSON.stringify([search, state, incident, order, limit]);
  showRows(order === "last_write" ? steadied(runs, now) : runs, now, sources > 1, question === listed);
  listed = question;
  const left = total - runs.length;
  say(byId("more-runs"), left > 0 && limit < MOST && `Show more (${formatCount(left)} left)`);
  const none = search || state !== "all" || incident !== "all" ? "No run matches." : "No runs.";
  say(byId("runs-message"), total ? limit === MOST && left > 0 && "Search to find the rest." : none);

  if (!view.runs && total) {
    const recent = await ask({ order: "last_write", limit: PRESELECTED });
    const chosen = recent.runs.map(({ source, run }, color) => ({ source, run, color }));
    if (!view.runs) changeView({ runs: chosen }, { replace: true });
  }

  // Each question has the server go through all runs, so this one is asked only if need be.
  const kinds = incident === "nan" ? (await ask({ nonfinite: false, limit: 1 })).incidents : incidents;
  for (const filter of filters) showCounts(filter, filter.name === "state" ? states : kinds);
}

function filterOf(state, incident) {
  return {
    guess: true,
    ...(state !== "all" && { state }),
    ...(incident === "nan" ? { nonfinite: true } : incident !== "all" && { incident }),
  };
}

function showCounts(filter, counts) {
  for (const option of filter.options) {
    const words = WORDING[filter.name][option.value].replace(/^./, (first) => first.toUpperCase());
    const isCounted = counts && !["all", "nan"].includes(option.value);
    say(option, isCounted ? `${words} (${formatCount(counts[option.value] ?? 0)})` : words);
  }
}

export function showSelection() {
  const colors = new Map(view.runs?.map((run) => [runKey(run), run.color]));
  for (const [key, row] of rows) row.select(colors.get(key));
}

function stateOf({ state, last_write }, now) {
  if (state) return state;
  const age = now - (last_write ?? -Infinity);
  return age < LIVE_SECONDS ? "live" : age < DAY ? "stalled" : "idle";
}

function meaningOf({ reason, host }, state) {
  if (reason === null) return GUESSES[state];
  return formatName(reason, 1000) + (host && `\nOn ${formatName(host)}`);
}

/** Live runs overtake each other with every write, so among themselves they go by name. */
function steadied(runs, now) {
  const isLive = (run) => ["running", "live"].includes(stateOf(run, now));
  const byName = (a, b) => runKey(a).localeCompare(runKey(b), "en", { numeric: true });
  return [...runs.filter(isLive).sort(byName), ...runs.filter((run) => !isLive(run))];
}

function showRows(runs, now, withSources, isRepeat) {
  const found = new Map(runs.map((run) => [runKey(run), run]));
  // Under the pointer nothing moves: new rows go last, and those that no longer match only fade.
  const held = isRepeat && list.matches(":hover") ? rows.keys() : [];
  const keys = [...new Set([...held, ...found.keys()])].slice(0, limit);
  rows = new Map(keys.map((key) => [key, rows.get(key) ?? new Row(found.get(key))]));

  for (const [key, row] of rows) {
    row.element.classList.toggle("gone", !found.has(key));
    if (found.has(key)) row.show(found.get(key), now, withSources);
  }
  setChildren(list, [...rows.values()].map((row) => row.element));
  showSelection();
}

class Row {
  #box = element("input", { type: "checkbox" });
  #state = element("span");
  #nan = element("span", { className: "badge nan" });
  #incidents = Object.keys(KINDS).map((kind) => [kind, element("span", { className: `badge ${kind}` })]);
  #troubles = element("span", { className: "detail badges" }, ...this.#incidents.map(([, badge]) => badge));
  #source = element("span", { className: "detail source" });
  #progress = element("span", { className: "detail" });
  #labels = element("span", { className: "detail labels" });

  constructor(run) {
    const name = element("span", { className: "name", title: fullName(run) }, formatName(runName(run), 100));
    const badges = element("span", { className: "badges" }, this.#nan, this.#state);
    const details = [this.#source, this.#progress, this.#labels, this.#troubles];
    this.element = element("li", {}, element("label", {}, this.#box, name, badges, ...details));
    this.#box.addEventListener("change", () => toggleRun(run));
  }

  show(run, now, withSource) {
    const state = stateOf(run, now);
    Object.assign(this.#state, { className: `badge ${state}`, title: meaningOf(run, state) });
    say(this.#state, state);
    for (const [kind, badge] of this.#incidents) {
      const count = run.incidents[kind];
      say(badge, count && KINDS[kind] + (count > 1 ? ` ×${count}` : ""));
    }
    this.#troubles.hidden = !Object.keys(run.incidents).length;
    // A watcher knows which NaN is by design, and has the badge `nonfinite` for the others.
    say(this.#nan, !run.state && run.nonfinite_tags > 0 && "NaN");
    this.#nan.title = `${counted(run.nonfinite_tags, "tag")} with a latest value that is NaN or infinite.`;
    say(this.#source, withSource && run.run !== "." && formatName(run.source, 44));

    const age = Math.max(Math.floor(now - run.last_write), 0);
    const progress = [
      run.last_step !== null && `step ${formatStep(run.last_step)}`,
      run.last_write !== null && `${formatDuration(age, 1)} ago`,
    ];
    say(this.#progress, progress.filter(Boolean).join(" · "));
    const labels = Object.entries(run.labels).map((pair) => formatName(pair.join("=")));
    say(this.#labels, labels.join("  "));
    this.#labels.title = labels.join("\n");
  }

  select(color) {
    this.#box.checked = color !== undefined;
    if (this.#box.checked) tinted(this.#box, color);
  }
}
