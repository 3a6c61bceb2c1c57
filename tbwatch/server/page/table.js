// Shows one page of the table. Rows last from reply to reply, so that focus and scrolling stay where they are.

import { byId, element, setChildren } from "./dom.js";
import { formatName } from "./format.js";
import { shortened } from "./labels.js";
import { GroupRow, RunRow } from "./rows.js";
import { colorsByKey, entryOf, isFigure, showRule } from "./selection.js";
import { changeView, runKey, view } from "./view.js";

const FIXED = {
  run: { id: "run", name: "Run", descends: false },
  size: { id: "run", name: "Runs", descends: true },
  state: { id: "state", name: "State", descends: false },
  states: { id: "incidents", name: "States", descends: true },
  step: { id: "step", name: "Step", descends: true, className: "number" },
  written: { id: "last_write", name: "Last write", descends: true },
};
const MOVES = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

const table = byId("runs");
const [body] = table.tBodies;
const [heads] = table.tHead.rows;
const corner = heads.firstElementChild;
let headings = new Map();
let rows = new Map(); // By `runKey`, in the order shown: its `row`, and the `data` that it shows.
let stop = null; // The one box that the Tab key stops at.

body.addEventListener("focusin", ({ target }) => target.matches("input") && setStop(target));
body.addEventListener("keydown", (event) => {
  const at = event.target.closest("tr").sectionRowIndex;
  if (!Object.hasOwn(MOVES, event.key)) return;
  event.preventDefault();
  body.rows[Math.min(Math.max(at + MOVES[event.key], 0), body.rows.length - 1)].querySelector("input").focus();
});

/** `isRepeat` says that the question is the same as last time. */
export function showTable(reply, now, isRepeat) {
  const { columns } = reply;
  const isGrouped = reply.groups.length > 0;
  const found = new Map([...reply.runs, ...reply.groups].map((data) => [runKey(entryOf(data)), data]));
  const keys = isRepeat ? held([...found.keys()]) : [...found.keys()];
  const make = (data) => new (isGrouped ? GroupRow : RunRow)(data);
  const entry = (key, data = rows.get(key).data) => ({ row: rows.get(key)?.row ?? make(data), data });
  rows = new Map(keys.map((key) => [key, entry(key, found.get(key))]));

  const labelOf = isGrouped ? () => null : labeller([...rows.values()].map(({ data }) => data));
  for (const [key, { row, data }] of rows) {
    row.element.classList.toggle("gone", !found.has(key));
    row.show(data, columns, labelOf(data), now);
  }
  const [figures, settings] = [columns.filter(isFigure), columns.filter((column) => !isFigure(column))];
  showHeadings(
    isGrouped
      ? [FIXED.size, ...settings, ...figures, FIXED.step, FIXED.states]
      : [FIXED.run, FIXED.state, FIXED.step, ...columns, FIXED.written],
    reply.sort,
  );
  setChildren(body, [...rows.values()].map(({ row }) => row.element));
  if (!stop?.isConnected) setStop(body.querySelector("input"));
  table.hidden = !rows.size;
  showSelection();
}

/** Under the pointer nothing moves: new rows go last, and those that leave only fade, as a focused one does. */
function held(keys) {
  if (matchMedia("(hover: hover)").matches && body.matches(":hover")) {
    return [...new Set([...rows.keys(), ...keys])].slice(0, Math.max(rows.size, keys.length));
  }
  const focused = [...rows.keys()].findIndex((key) => rows.get(key).row.element.matches(":focus-within"));
  const key = [...rows.keys()][focused];
  return focused < 0 || keys.includes(key) ? keys : keys.toSpliced(focused, 0, key);
}

function labeller(runs) {
  const names = shortened(runs.map(({ run }) => run).filter((run) => run !== "."));
  const places = shortened(runs.map(({ place }) => place).filter(Boolean));
  return ({ run, place }) =>
    run === "." ? { name: places.get(place) ?? "." } : { name: names.get(run), place: places.get(place) };
}

function showHeadings(columns, sort) {
  const key = (column) => JSON.stringify([column.id, column.name, column.kind]);
  headings = new Map(columns.map((each, i) => [key(each), headings.get(key(each)) ?? newHeading(each, i)]));
  const [first, ...others] = headings.values();
  setChildren(corner.firstElementChild, [byId("select-all"), first]);
  setChildren(heads, [corner, ...others]);
  columns.forEach((column, i) => {
    const direction = column.descends === view.reverse ? "ascending" : "descending";
    heads.cells[i].ariaSort = column.id === sort?.id ? direction : null;
  });
}

/** The first shares the corner with a box. */
function newHeading(column, place) {
  const { id, name, kind, className = isFigure(column) ? "number" : "" } = column;
  const button = element("button", { title: `Sort by ${formatName(id, 2000)}` }, formatName(name, 40));
  if (isFigure(column)) button.append(" ", element("small", {}, kind));
  button.addEventListener("click", () => {
    changeView({ sort: id, reverse: Boolean(button.closest("th").ariaSort) && !view.reverse });
  });
  return place ? element("th", { scope: "col", className }, button) : button;
}

function setStop(box) {
  const controls = (each) => each?.closest("tr").querySelectorAll("input, button") ?? [];
  for (const control of controls(stop)) control.tabIndex = -1;
  for (const control of controls((stop = box))) control.tabIndex = 0;
}

export function showSelection() {
  const colors = colorsByKey();
  for (const [key, { row }] of rows) row.select(colors.get(key));
  showRule();
}
