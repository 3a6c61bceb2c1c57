// Asks for the table of runs, and has the controls above it and the line below.

import { get } from "./api.js";
import { byId, element, say, sayName } from "./dom.js";
import { refreshEmpty } from "./empty.js";
import { counted, formatCount, formatName } from "./format.js";
import { KINDS } from "./incidents.js";
import { patternOf } from "./labels.js";
import { showMenus } from "./menus.js";
import { applyRule, isFigure, needsFirstRows, showRanking } from "./selection.js";
import { showTable } from "./table.js";
import { MOST_DRAWN, STATES, changeView, question, view } from "./view.js";

const PAGE = 100;
const REST_MS = 250; // Half a comparison is no mistake while it is being typed.
const WORDING = {
  state: { all: "All states", ...Object.fromEntries(STATES.map((state) => [state, state])) },
  incident: { all: "Incidents or none", any: "any incident", ...KINDS, nan: "latest is NaN" },
};

const filter = byId("filter");
const menus = [...document.querySelectorAll("#picker select")];
let shown = null; // The `reply` in the table, and what was `asked`.
let typing = null;
let mistake = "";

for (const menu of menus) {
  menu.append(...Object.keys(WORDING[menu.name]).map((value) => element("option", { value })));
  menu.addEventListener("input", () => changeView({ [menu.name]: menu.value }));
  showCounts(menu);
}
for (const [type, wait] of [["input", REST_MS], ["change", 0]]) {
  filter.addEventListener(type, () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      typing = null;
      changeView({ filter: filter.value });
    }, wait);
  });
}
for (const [button, turn] of [[byId("earlier"), -1], [byId("later"), 1]]) {
  button.addEventListener("click", () => {
    if (button.ariaDisabled !== "true") changeView({ page: Math.max(view.page + turn, 1) });
  });
}
byId("reset-table").addEventListener("click", () => changeView({ sort: "", columns: null, groupBy: [] }));

/** The tags that have a column. Their charts come first. */
export const tagsInTable = () => shown?.reply.columns.filter(isFigure).map(({ name }) => name) ?? [];

export function showRunControls() {
  if (!typing && filter.value !== view.filter) filter.value = view.filter;
  for (const menu of menus) menu.value = view[menu.name];
  showMenus();
}

export async function refreshRuns(signal) {
  const { sort, reverse, columns, page } = view;
  const column = columns?.length === 0 ? "" : columns;
  const query = { ...question(view), sort: sort || null, reverse, column };
  const ask = (page) => get("table", { ...query, limit: PAGE, offset: (page - 1) * PAGE }, signal);
  let reply;
  try {
    reply = await ask(page);
  } catch (error) {
    if (error.status !== 422) throw error;
    if (error.message === mistake) showAsOfThen(); // It lasts, and the rows grow old.
    return showMistake(error.message);
  }
  const first = page > 1 && needsFirstRows() ? await ask(1) : reply;
  await refreshEmpty(reply.stored === 0, signal);
  const pages = Math.max(Math.ceil(reply.total / PAGE), 1);
  if (page > pages) return changeView({ page: pages }, { isAutomatic: true });

  const asked = JSON.stringify([query, page]);
  const isRepeat = asked === shown?.asked;
  shown = { reply, asked };
  showMistake("");
  showTable(reply, { time: reply.now, isKnown: true }, isRepeat);
  if (!isRepeat) byId("scroller").scrollTop = 0;
  showRanking(reply);
  showMenus(reply);
  showSummary(reply, pages);
  for (const menu of menus) showCounts(menu, menu.name === "state" ? reply.states : reply.incidents);
  applyRule(first);
}

export function showOutOfTouch(isOut) {
  byId("runs").classList.toggle("stale", isOut);
  if (isOut) showAsOfThen();
}

/** What was true at the last reply stays. What passes with time goes. */
function showAsOfThen() {
  if (shown) showTable(shown.reply, { time: shown.reply.now, isKnown: false }, true);
}

/** The server's sentence begins with the parameter that is wrong. */
function showMistake(message) {
  mistake = message;
  const isInFilter = message.startsWith("filter: ");
  byId("mistake").hidden = !message;
  say(byId("mistake-text"), message && formatName(message.replace(/^\w+: /, ""), 1000));
  byId("reset-table").hidden = isInFilter;
  filter.ariaInvalid = isInFilter;
  byId("runs").classList.toggle("outdated", Boolean(message));
}

function showSummary({ runs, groups, total, matching, stored, more_keys }, pages) {
  const some = (matching < stored ? `${formatCount(matching)} of ` : "") + counted(stored, "run");
  const pattern = patternOf(runs.map(({ run }) => run));
  const parts = [
    groups.length ? `${some} in ${counted(total, "group")}` : some,
    view.top === "all" && total > MOST_DRAWN &&
      `The first ${MOST_DRAWN} are drawn${groups.length ? "" : ". Group them to draw all"}`,
    more_keys > 0 && `${counted(more_keys, "more hyperparameter")} differ`,
    pattern && `Named ${pattern}`,
  ];
  sayName(byId("summary"), total > 0 && parts.filter(Boolean).join(" · "));
  say(byId("runs-message"), stored > 0 && !total && "No run matches.");
  const start = (view.page - 1) * PAGE;
  byId("pages").hidden = pages === 1;
  say(byId("range"), `${formatCount(start + 1)}–${formatCount(Math.min(start + PAGE, total))}`);
  // Not `disabled`, which would drop the focus.
  byId("earlier").ariaDisabled = view.page === 1;
  byId("later").ariaDisabled = view.page === pages;
}

function showCounts(menu, counts) {
  for (const option of menu.options) {
    const words = WORDING[menu.name][option.value].replace(/^./, (first) => first.toUpperCase());
    const isCounted = counts && !["all", "nan"].includes(option.value);
    say(option, isCounted ? `${words} (${formatCount(counts[option.value] ?? 0)})` : words);
  }
}
