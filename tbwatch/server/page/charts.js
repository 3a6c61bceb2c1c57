// A grid with one card for each tag of the selected runs.

import { getIncidents, getVersions } from "./api.js";
import { Card } from "./card.js";
import { byId, say, setChildren } from "./dom.js";
import { formatCount } from "./format.js";
import { labelsOf } from "./labels.js";
import { showLegend } from "./legend.js";
import { tagsInTable } from "./runs.js";
import { runKey, view } from "./view.js";

const PAGE = 200;

const collator = new Intl.Collator("en", { numeric: true });
const cardOf = new WeakMap(); // By element.
const nearViewport = new IntersectionObserver(
  (entries) => entries.forEach((entry) => cardOf.get(entry.target)?.setNear(entry.isIntersecting)),
  { rootMargin: "300px" },
);
let known = new Map(); // By `runKey`: its `versions` by tag, and its `incidents`.
let cards = new Map(); // By tag.
let limit = PAGE;
let wasFailing = false;

byId("more-charts").addEventListener("click", () => {
  limit += PAGE;
  showCharts();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => showCharts());

export async function refreshCharts(signal) {
  const runs = view.runs ?? [];
  const ask = async (run) => ({
    versions: await getVersions(run, signal),
    incidents: await getIncidents(run, signal),
  });
  const replies = await Promise.allSettled(runs.map(ask));
  signal.throwIfAborted();
  // A run that fails keeps what it had, and does not hold up the others.
  known = new Map(runs.map(runKey).map((key, i) => [key, replies[i].value ?? known.get(key)]));
  const failure = replies.find((reply) => reply.status === "rejected");
  if (wasFailing && !failure) cards.forEach((card) => card.forgetCsvFault());
  wasFailing = Boolean(failure);
  await showCharts();
  if (failure) throw failure.reason;
}

/** Draws what is at hand at once. The promise is for what had to be fetched. */
export function showCharts() {
  const runs = selectedRuns();
  showLegend(runs, (key) => cards.forEach((card) => card.raise(key)));

  const all = new Set(runs.flatMap((run) => [...(run.versions?.keys() ?? [])]));
  const first = tagsInTable().filter((tag) => all.has(tag));
  const tags = [...new Set([...first, ...[...all].sort(collator.compare)])].filter(tagTest(view.tags));
  showCards(tags.slice(0, limit));

  say(byId("more-charts"), tags.length > limit && `Show more (${formatCount(tags.length - limit)} left)`);
  say(byId("charts-message"), !tags.length && whyNoCharts(runs, all));
  const having = (tag) => runs.filter((run) => run.versions?.has(tag));
  return Promise.all([...cards].map(([tag, card]) => card.show(having(tag))));
}

/** A tag needs all the words on one side of a `|`. A `*` parts words as a space does. */
function tagTest(filter) {
  const sides = filter.toLowerCase().split("|").filter((side) => side.trim());
  const choices = sides.map((side) => side.split(/[\s*]+/));
  const has = (tag, words) => words.every((word) => tag.includes(word));
  return (tag) => !choices.length || choices.some((words) => has(tag.toLowerCase(), words));
}

function selectedRuns() {
  const runs = view.runs ?? [];
  const names = labelsOf(runs);
  return runs.map((run, i) => ({ ...run, name: names[i], ...known.get(runKey(run)) }));
}

function whyNoCharts(runs, tags) {
  if (tags.size) return "No tag matches the filter.";
  if (view.runs?.length === 0) return "Select runs to see their curves.";
  return runs.length > 0 && runs.every((run) => run.versions) && "The selected runs have no points.";
}

function showCards(tags) {
  const before = cards;
  cards = new Map(tags.map((tag) => [tag, before.get(tag) ?? newCard(tag)]));
  for (const [tag, card] of before) {
    if (cards.has(tag)) continue;
    nearViewport.unobserve(card.element);
    cardOf.delete(card.element);
    card.setNear(false);
  }
  setChildren(byId("charts"), [...cards.values()].map((card) => card.element));
}

function newCard(tag) {
  const card = new Card(tag);
  cardOf.set(card.element, card);
  nearViewport.observe(card.element);
  return card;
}
