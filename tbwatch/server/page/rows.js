// One row of the table: a run, or a group of runs.

import { element, say, sayName, setChildren, tinted } from "./dom.js";
import {
  DAY, MINUTE, counted, formatCount, formatDuration, formatName, formatNumber, formatStep, formatTime, fullName,
} from "./format.js";
import { KINDS } from "./incidents.js";
import { entriesOf, isFigure } from "./selection.js";
import { changeView, toggleRun, view } from "./view.js";

const LIVE_SECONDS = 5 * MINUTE;
// For a run that no watcher has judged.
const GUESSES = {
  live: "Wrote in the last 5 minutes.",
  stalled: "Last wrote 5 minutes to a day ago. No watcher has said whether it finished or hangs.",
  idle: "Has not written for a day or more.",
};
const NAN = { kind: "nan", text: "NaN", title: "A latest value is NaN or infinite." };
const UNKNOWN = { kind: "unknown", text: "unknown", title: "It was running when the server last answered." };

class Row {
  box = element("input", { type: "checkbox", tabIndex: -1 });
  element = element("tr");
  #cells = new Map(); // By name. They last, and so does a selection of their text.
  #badges = "";

  constructor(row) {
    this.box.addEventListener("change", () => toggleRun(...entriesOf(row)));
    this.element.addEventListener("click", ({ target }) => {
      if (!target.closest("input, button") && getSelection().isCollapsed) this.box.click();
    });
  }

  select(color) {
    this.box.checked = color !== undefined;
    if (this.box.checked) tinted(this.box, color);
  }

  cell(name, className, make = () => element("td")) {
    if (!this.#cells.has(name)) this.#cells.set(name, make());
    return Object.assign(this.#cells.get(name), { className });
  }

  text(name, className, text, title = "") {
    const cell = this.cell(name, className);
    if (cell.textContent !== text) cell.textContent = text;
    return Object.assign(cell, { title });
  }

  head(label) {
    const make = () => element("th", { scope: "row" }, element("div", {}, this.box, label));
    return this.cell("head", "head", make);
  }

  badges(badges) {
    const cell = this.cell("state", "badges");
    if (this.#badges === (this.#badges = JSON.stringify(badges))) return cell;
    const badge = ({ kind, text, title = "" }) => element("span", { className: `badge ${kind}`, title }, text);
    cell.replaceChildren(...badges.filter(Boolean).map(badge));
    return cell;
  }

  setting({ id }, { settings }) {
    const text = Object.hasOwn(settings, id) ? formatName(settings[id], Infinity) : "";
    return this.text(`setting ${id}`, "setting", text.length > 32 ? formatName(text, 30) : text, text);
  }
}

export class RunRow extends Row {
  #name = element("span", { className: "name" });
  #source = element("span", { className: "source" });
  #label = element("span", {}, this.#name, this.#source);

  /** `now` has the server's `time`, which `isKnown` unless the page has lost touch. */
  show(run, columns, { name, place }, now) {
    sayName(this.#name, name);
    sayName(this.#source, place);
    this.#name.title = fullName(run);
    this.box.ariaLabel = place ? `${name} in ${place}` : name;
    const written = run.last_write === null ? "" : formatTime(run.last_write);
    const age = Math.max(Math.floor(now.time - run.last_write), 0);
    const cell = (column) => (isFigure(column) ? this.#figure(column, run) : this.setting(column, run));
    setChildren(this.element, [
      this.head(this.#label),
      this.badges(badgesOf(run, now)),
      this.text("step", "number", run.step === null ? "" : formatStep(run.step)),
      ...columns.map(cell),
      this.text("written", "written", written && now.isKnown ? `${formatDuration(age, 1)} ago` : written, written),
    ]);
  }

  #figure(column, { figures }) {
    const value = Object.hasOwn(figures, column.id) ? Number(figures[column.id]) : null;
    const text = value === null ? "" : formatNumber(value);
    return this.text(`figure ${column.id}`, figureClass(column, value), text);
  }
}

export class GroupRow extends Row {
  #size = element("button", { className: "link", tabIndex: -1, title: "List these runs" });

  constructor(group) {
    super(group);
    this.#size.disabled = /[…\\]/.test(group.group); // Else its name is a filter that finds its runs.
    this.#size.addEventListener("click", () => {
      changeView({ filter: `${view.filter} ${group.group}`.trim(), groupBy: [], top: "all" });
    });
  }

  show(group, columns, _label, now) {
    say(this.#size, counted(group.size, "run"));
    this.box.ariaLabel = formatName(group.group);
    const states = Object.entries(group.states).filter(([state]) => state !== "none");
    const badge = ([kind, count]) =>
      kind === "running" && !now.isKnown ? UNKNOWN : { kind, text: `${formatCount(count)} ${kind}` };
    const diverged = { ...badge(["diverged", group.diverged]), title: "Or turned NaN." };
    setChildren(this.element, [
      this.head(this.#size),
      ...columns.filter((column) => !isFigure(column)).map((column) => this.setting(column, group)),
      ...columns.filter(isFigure).map((column) => this.#figure(column, group.figures[column.id], group.size)),
      this.text("step", "number", group.step.runs ? formatStep(Math.round(group.step.mean)) : "", "The mean."),
      this.badges([...states.map(badge), group.diverged > 0 && diverged]),
    ]);
  }

  #figure(column, { mean, spread, runs, nonfinite }, size) {
    const parts = () => ["mean", "spread", "lost"].map((className) => element("span", { className }));
    const kind = `${figureClass(column, runs ? Number(mean) : null)} summary`;
    const cell = this.cell(`figure ${column.id}`, kind, () => element("td", {}, ...parts()));
    const [middle, around, lost] = cell.children;
    const losses = [nonfinite > 0 && `${nonfinite} NaN`, runs > 0 && runs < size && `${size - runs} missing`];
    say(middle, runs > 0 && formatNumber(Number(mean)));
    say(around, Number.isFinite(spread) && ` ± ${formatNumber(spread, 2)}`);
    say(lost, losses.some(Boolean) && ` (${losses.filter(Boolean).join(", ")})`);
    cell.title = `The mean and the standard deviation of ${counted(runs - nonfinite, "run")}.`;
    return cell;
  }
}

function figureClass({ best }, value) {
  if (value === null) return "number";
  return `number${!Number.isFinite(value) ? " lost" : value === best ? " best" : ""}`;
}

function badgesOf(run, now) {
  const age = now.time - (run.last_write ?? -Infinity);
  const state = run.state ?? (age < LIVE_SECONDS ? "live" : age < DAY ? "stalled" : "idle");
  const host = run.host ? `\nOn ${formatName(run.host)}` : "";
  const title = run.state ? formatName(run.reason, 1000) + host : GUESSES[state];
  const times = (count) => (count > 1 ? ` ×${count}` : "");
  const incidents = Object.entries(KINDS).filter(([kind]) => run.incidents[kind]);
  return [
    ["running", "live"].includes(state) && !now.isKnown ? UNKNOWN : { kind: state, text: state, title },
    // A watcher knows which NaN is by design, and has the badge `nonfinite` for the others.
    !run.state && run.has_nonfinite && NAN,
    ...incidents.map(([kind, text]) => ({ kind, text: text + times(run.incidents[kind]) })),
  ];
}
