// Users' text reaches the page only as text nodes and properties, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

/** Shows the text, or hides the node if there is none. The same text again leaves a selection alone. */
export function say(node, text) {
  node.hidden = !text;
  if (text && node.textContent !== text) node.textContent = text;
}

/** As `say`, for a name. A narrow place breaks it between its words. */
export function sayName(node, name) {
  node.hidden = !name;
  if (!name || node.textContent === name) return;
  node.replaceChildren(...name.split(/(?<=[/_,])(?!\d)/).flatMap((word) => [word, element("wbr")]));
}

/** Like `replaceChildren`, but moves only what is out of place, and keeps the focus. */
export function setChildren(parent, children) {
  const focused = document.activeElement;
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

const COLORS = 10; // As many as style.css has.
const DASHES = [[], [8, 4], [2, 3]]; // One for each round of the colors: pixels drawn, and left out.

export const colorVariable = (color) => `--run-${color % COLORS}`;

export const dash = (color) => DASHES[Math.floor(color / COLORS) % DASHES.length];

export function tinted(node, color) {
  node.style.setProperty("--run", `var(${colorVariable(color)})`);
  return node;
}

export function swatch(color) {
  const [on, off] = dash(color);
  const node = element("span", { className: on ? "swatch dashed" : "swatch" });
  if (on) node.style.mask = `repeating-linear-gradient(90deg, #000 0 ${on}px, #0000 0 ${on + off}px)`;
  return tinted(node, color);
}
