// Short labels that tell runs apart. Of long names they keep the words that differ.

import { formatName, ownPart } from "./format.js";

const SHORT = 32; // Names up to this long stay whole.
const LONG = 48;
const GAP = "…";
// A number stays with the word before it, as in version_6 and lr=1e-4. An endless word is taken in pieces.
const WORD = /(?:[^/_,\s-]|[_-](?=v?\d)){1,24}[/_,\s-]*|[/_,\s-]+/gu;

/** In the order of `runs`, which may also be groups. Different runs get different labels. */
export function labelsOf(runs) {
  if (runs[0]?.group) return runs.map(({ group }) => group.name);
  const sources = [...new Set(runs.map((run) => run.source))];
  const sourceLabels = shortened(sources.map((source) => ownPart(source, sources)));
  const names = shortened(runs.map(({ run }) => run).filter((run) => run !== "."));
  return runs.map(({ source, run }) => {
    const place = sourceLabels.get(ownPart(source, sources));
    return run === "." ? place : names.get(run) + (sources.length > 1 ? ` · ${place}` : "");
  });
}

/** Each name's label, in the shortest way that keeps them all apart. */
export function shortened(repeated) {
  const names = [...new Set(repeated)];
  for (const [way, longest] of [[byWords, 200], [byEnds, 200], [byEnds, Infinity], [() => names, Infinity]]) {
    const labels = way(names).map((label) => formatName(label, longest));
    if (new Set(labels).size === names.length) return new Map(names.map((name, i) => [name, labels[i]]));
  }
  return new Map(names.map((name) => [name, JSON.stringify(name)])); // One spells out another's escape.
}

/** What the labels of these names leave out, with a * for each part that differs. Empty if it is nothing. */
export function patternOf(names) {
  if (names.length < 2 || names.every((name) => name.length <= SHORT)) return "";
  const lists = names.map(wordsOf);
  const [own] = withoutShared(lists);
  if (own.length !== lists[0].length || !own.includes(GAP)) return "";
  const parts = lists[0].map((word, i) => (own[i] === GAP ? word : `*${word.slice(bare(word).length)}`));
  return formatName(parts.join("").replace(/\*([/_,\s-]*\*)+/g, "*"));
}

const wordsOf = (name) => name.match(WORD) ?? [];

const bare = (word) => word.replace(/[/_,\s-]+$/, "");

/** Several sweeps have little in common, so one that is still long drops what it shares, but for its start. */
function byWords(names) {
  if (names.every((name) => name.length <= SHORT)) return names;
  const own = withoutShared(names.map(wordsOf));
  const head = (words) => words.find((word) => word !== GAP);
  const shorter = new Map();
  for (const [first, family] of Map.groupBy(own, head)) {
    if (family.every((words) => spell(words).length <= LONG)) continue;
    withoutShared(family, first).forEach((words, i) => shorter.set(family[i], words));
  }
  return own.map((words, i) => spell(shorter.get(words) ?? words) || names[i]);
}

function withoutShared(lists, kept) {
  if (lists.length < 2) return lists;
  const sets = lists.map((words) => new Set(words.map(bare)));
  const isShared = (word) => word !== kept && sets.every((set) => set.has(bare(word)));
  return lists.map((words) => {
    const own = words.map((word) => (isShared(word) ? GAP : word));
    return own.every((word) => word === GAP) ? [GAP, ...words.slice(-1)] : own;
  });
}

const spell = (words) => words.join("").replace(/[/_,\s-]*…+/g, GAP).replace(/^…|…$/g, "");

/** Less the start and the end that all share, but for a few letters of each. */
function byEnds(names) {
  const shared = (texts) => {
    let length = 0;
    while (length < texts[0].length && texts.every((text) => text[length] === texts[0][length])) length++;
    return Math.max(length - 8, 0);
  };
  const start = shared(names);
  const end = shared(names.map((name) => name.slice(start).split("").reverse()));
  return names.map((name) => (start ? GAP : "") + name.slice(start, name.length - end) + (end ? GAP : ""));
}
