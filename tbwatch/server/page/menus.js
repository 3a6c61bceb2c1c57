// The menus that choose the table's columns, and the keys that it is grouped by.

import { get } from "./api.js";
import { byId, element, say, setChildren } from "./dom.js";
import { formatName } from "./format.js";
import { isFigure } from "./selection.js";
import { changeView, question, view } from "./view.js";

const LISTED = 100;
const SEED = /seed|(^|[^a-z])(fold|rep|repeat|replicate|trial)$/i;

let figures = []; // The table's columns of tags.
let settings = []; // The hyperparameters that differ.

class Menu {
  #popover;
  #search;
  #items;
  #controller;
  #boxes = new Map(); // Each with a function that says whether it is ticked.

  /** `items(choices, box)` makes the list. */
  constructor(name, items, reset) {
    const popover = (this.#popover = byId(`${name}-menu`));
    this.#search = popover.querySelector("[type=search]");
    this.#items = items;
    this.#search.addEventListener("input", () => this.#fill());
    popover.querySelector(".link").addEventListener("click", () => changeView(reset));
    popover.addEventListener("beforetoggle", ({ newState }) => {
      if (newState !== "open") return;
      const { left, bottom } = byId(`${name}-button`).getBoundingClientRect();
      popover.style.setProperty("--left", `${left}px`);
      popover.style.top = `${scrollY + bottom + 4}px`;
      this.#search.value = "";
      this.#fill();
    });
  }

  show() {
    for (const [box, isTicked] of this.#boxes) box.checked = isTicked();
  }

  async #fill() {
    this.#controller?.abort();
    const { signal } = (this.#controller = new AbortController());
    const [list, note] = ["ul", "p"].map((name) => this.#popover.querySelector(name));
    try {
      const query = { ...question(view), search: this.#search.value, limit: LISTED + 1 };
      const choices = await get("table/choices", query, signal);
      this.#boxes.clear();
      const items = this.#items(choices, (...parts) => this.#box(...parts));
      setChildren(list, items.slice(0, LISTED));
      say(note, items.length > LISTED ? "Type to find the others." : !items.length && "None matches.");
      this.show();
    } catch (error) {
      if (!signal.aborted) say(note, error.message);
    }
  }

  #box(text, ariaLabel, isTicked, toggle) {
    const box = element("input", { type: "checkbox", ariaLabel });
    box.addEventListener("change", () => toggle(box.checked));
    this.#boxes.set(box, isTicked);
    return element("label", {}, box, text);
  }
}

function tagItems({ tags }, box) {
  return tags.map(({ tag, best }) => {
    const name = formatName(tag);
    const boxes = ["last", ...(best ? [best] : ["min", "max"])].map((kind) => {
      const isIt = (column) => column.kind === kind && column.name === tag;
      const word = kind === best ? "best" : kind;
      return box(word, `${word} ${name}`, () => figures.some(isIt), (isOn) => {
        const dropsSort = !isOn && figures.find(isIt)?.id === view.sort;
        figures = figures.filter((each) => !isIt(each));
        if (isOn) figures.push({ id: `${kind}(${tag})`, kind, name: tag });
        changeView({ columns: figures.map(({ id }) => id), ...(dropsSort && { sort: "", reverse: false }) });
      });
    });
    return element("li", {}, element("span", {}, name), ...boxes);
  });
}

function keyItems({ keys }, box) {
  if (!byId("group-menu").querySelector("[type=search]").value) {
    settings = keys.filter(({ kind }) => kind === "hparam").map(({ id }) => id);
    byId("over-seeds").hidden = !settings.some((id) => SEED.test(id));
  }
  // One that a filter has made the same in all runs must stay, to be unticked.
  return [...new Set([...keys.map(({ id }) => id), ...view.groupBy])].map((id) => {
    const others = () => view.groupBy.filter((each) => each !== id);
    const toggle = (isOn) => changeView({ groupBy: isOn ? [...others(), id] : others() });
    return element("li", {}, box(formatName(id), null, () => view.groupBy.includes(id), toggle));
  });
}

const menus = [new Menu("columns", tagItems, { columns: null }), new Menu("group", keyItems, { groupBy: [] })];

byId("over-seeds").addEventListener("click", () => {
  const others = settings.filter((id) => !SEED.test(id));
  changeView({ groupBy: others.length ? others : ["source"] });
  byId("group-menu").hidePopover();
});

/** `reply` is the table's, if it has just come. */
export function showMenus(reply) {
  if (reply) figures = reply.columns.filter(isFigure);
  const button = byId("group-button");
  say(button, view.groupBy.length ? `Grouped by ${formatName(view.groupBy.join(", "), 30)}` : "Group");
  button.classList.toggle("on", view.groupBy.length > 0);
  for (const menu of menus) menu.show();
}
