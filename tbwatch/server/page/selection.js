// The ways to select many rows at once: all that match, or the best few.

import { byId } from "./dom.js";
import { formatName } from "./format.js";
import { MOST_DRAWN, changeView, runKey, view, withColors } from "./view.js";

const PRESELECTED = 4;

const all = byId("select-all");
const best = byId("select-best");
const count = byId("best-count");
let ranking = null; // The order that puts the best first.

count.max = MOST_DRAWN;
all.addEventListener("change", () => changeView(all.checked ? { top: "all" } : { runs: [] }));
best.addEventListener("click", () => (best.ariaPressed === "true" ? changeView({ runs: [] }) : selectBest()));
count.addEventListener("change", selectBest);

function selectBest() {
  if (ranking && count.reportValidity()) changeView({ top: count.valueAsNumber, ...ranking });
}

/** As `view.runs` has it. */
export const entryOf = ({ source = "", run, group }) => ({ source, run: group ?? run });

/** Keras keeps a run's curves in its parts. */
export const entriesOf = (row) => [entryOf(row), ...(row.parts ?? []).map((run) => ({ source: row.source, run }))];

export const needsFirstRows = () => view.top !== null || !view.runs;

/** A rule holds as runs come and go. `table` is its first page. */
export function applyRule({ runs, groups, sort }) {
  let rows = [...runs, ...groups];
  if (view.top === null) {
    if (!view.runs && rows.length) resolve(rows.slice(0, PRESELECTED));
    return;
  }
  // One with no value, or with NaN, is not among the best however few there are.
  const figure = (row) => row.figures[sort.id]?.mean ?? row.figures[sort.id];
  if (view.top !== "all" && isFigure(sort)) rows = rows.filter((row) => Number.isFinite(figure(row)));
  resolve(rows.slice(0, view.top === "all" ? MOST_DRAWN : view.top));
}

function resolve(rows) {
  const entries = new Map(rows.flatMap(entriesOf).map((entry) => [runKey(entry), entry]));
  changeView({ runs: withColors([...entries.values()].slice(0, MOST_DRAWN)) }, { isAutomatic: true });
}

export const isFigure = (column) => ["last", "min", "max"].includes(column?.kind);

export function showRanking({ columns, sort }) {
  const column = isFigure(sort) ? sort : columns.find(isFigure);
  // Where a tag's name does not say which end is best, the order that the user chose does.
  const isOwnOrder = column === sort && columns.find(({ id }) => id === sort?.id)?.best === null;
  ranking = column && { sort: column.id, reverse: isOwnOrder && view.reverse };
  best.disabled = count.disabled = !column;
  best.title = column ? `Select the best by ${formatName(column.id)}` : "Add a tag's column first";
}

export function showRule() {
  all.checked = view.top === "all";
  all.indeterminate = !all.checked && view.runs?.length > 0;
  best.ariaPressed = typeof view.top === "number";
  if (typeof view.top === "number" && document.activeElement !== count) count.value = view.top;
}

export const colorsByKey = () => new Map(view.runs?.map((run) => [runKey(run), run.color]));
