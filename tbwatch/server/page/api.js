// The stats API. Addresses are relative, so that the page works under a proxy's path prefix.

import { runName } from "./format.js";

const TOKEN = `tbwatch token ${location.pathname}`;
const PATIENCE_MS = 60_000;
const UNREACHABLE = "The server cannot be reached. Trying again…";

/** `status` is undefined if no reply came. */
export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

const groupSizes = new Map(); // By name.
const groupReplies = new WeakMap(); // By the signal of a poll, and then by name.

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

export const forgetToken = () => sessionStorage.removeItem(TOKEN);

/** A list repeats its parameter, and what is null or undefined is left out. */
function address(route, query) {
  const url = new URL(`api/v1/${route}`, location.href);
  for (const [name, value] of Object.entries(query)) {
    for (const each of [value ?? []].flat()) url.searchParams.append(name, each);
  }
  return url;
}

async function request(url, signal) {
  const token = sessionStorage.getItem(TOKEN);
  let reply, text;
  try {
    reply = await fetch(url, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      // It tells whether the server is there, so it must not wait behind a screen of charts.
      priority: url.pathname.endsWith("/table") ? "high" : "low",
      signal: AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...(signal ? [signal] : [])]),
    });
    text = await reply.text();
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(UNREACHABLE);
  }
  signal?.throwIfAborted();
  if (!reply.ok) throw new ApiError(detailIn(text) ?? `The server answered ${reply.status}.`, reply.status);
  return { text, headers: reply.headers };
}

/** A proxy's refusal has none. */
function detailIn(text) {
  try {
    return JSON.parse(text).detail;
  } catch {
    return undefined;
  }
}

export const get = async (route, query, signal) =>
  JSON.parse((await request(address(route, query), signal)).text);

/** The database's path or address if this server had to make it, or else null. */
export const getCreated = async (signal) => (await get("store", {}, signal)).created;

/** As of the last poll of the charts. */
export const sizeOfGroup = (name) => groupSizes.get(name) ?? 0;

/** Once for each poll. */
async function getGroup({ query }, signal) {
  const replies = groupReplies.get(signal) ?? groupReplies.set(signal, new Map()).get(signal);
  if (!replies.has(query.group)) replies.set(query.group, get("group", query, signal));
  const reply = await replies.get(query.group);
  groupSizes.set(query.group, reply.size);
  return reply;
}

/** Each tag of a run or a group, with a text that changes whenever its series does. */
export async function getVersions({ source, run, group }, signal) {
  if (group) return new Map(Object.entries((await getGroup(group, signal)).versions));
  const versions = new Map();
  for (let offset = 0; offset !== null; ) {
    const page = await get("latest", { source, run, offset, limit: 10_000 }, signal);
    // A run that is pruned and written again counts its revisions anew.
    for (const { tag, revision, wall_time } of page.latest) versions.set(tag, `${revision} ${wall_time}`);
    offset = page.next_offset;
  }
  return versions;
}

/** A run has at most 500. Those of a group each name their run. */
export async function getIncidents({ source, run, group }, signal) {
  if (!group) return (await get("incidents", { source, run }, signal)).incidents;
  const { incidents } = await getGroup(group, signal);
  return incidents.map((each) => ({ ...each, message: `${runName(each)}: ${each.message}` }));
}

/** No line may be drawn to a point that `begins` a stretch. One that `skips` has others left out before it. */
export async function getSample(query, signal) {
  const reply = await get("series/sampled", query, signal);
  const { total, hidden, breaks, step, wall_time, value, count, smoothed } = reply;
  const beginnings = new Set([0, ...breaks]);
  const points = step.map((_, i) => ({
    step: step[i],
    time: Number(wall_time[i]), // `Number` also reads "NaN" and "Infinity".
    value: Number(value[i]),
    smoothed: Number((smoothed ?? value)[i]),
    skips: count[i] > 1,
    begins: beginnings.has(i),
  }));
  return { points, total, hidden };
}

/** All pages of all these series, under one header row. */
export async function getCsv(queries) {
  const pages = [];
  for (const query of queries) {
    for (let url = address("series.csv", { ...query, limit: 50_000 }); url; ) {
      const { text, headers } = await request(url);
      pages.push(new Blob([pages.length ? text.slice(text.indexOf("\n") + 1) : text]));
      const next = headers.get("Link")?.match(/<([^>]*)>; rel="next"/);
      url = next && new URL(next[1], url);
    }
  }
  return new Blob(pages, { type: "text/csv" });
}
