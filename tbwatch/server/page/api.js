// The stats API. Addresses are relative, so that the page works under a proxy's path prefix.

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

export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

const address = (route, query) => new URL(`api/v1/${route}?${new URLSearchParams(query)}`, location.href);

async function request(url, signal) {
  const token = sessionStorage.getItem(TOKEN);
  let reply, text;
  try {
    reply = await fetch(url, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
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

const get = async (route, query, signal) => JSON.parse((await request(address(route, query), signal)).text);

/** Up to 2: the page only tells none from one from several. */
export const countSources = async (signal) => (await get("sources", { limit: 2 }, signal)).sources.length;

/** The database's path or address if this server had to make it, or else null. */
export const getCreated = async (signal) => (await get("store", {}, signal)).created;

/** The first `limit` runs, which may take several replies. */
export async function getRuns({ limit, ...query }, signal) {
  for (let runs = [], offset = 0; ; ) {
    const page = await get("runs", { ...query, offset, limit: limit - runs.length }, signal);
    runs = runs.concat(page.runs);
    offset = page.next_offset;
    if (offset === null || runs.length >= limit) return { ...page, runs };
  }
}

/** Each tag of a run, with a text that changes whenever its series does. */
export async function getVersions({ source, run }, signal) {
  const versions = new Map();
  for (let offset = 0; offset !== null; ) {
    const page = await get("latest", { source, run, offset, limit: 10_000 }, signal);
    // A run that is pruned and written again counts its revisions anew.
    for (const { tag, revision, wall_time } of page.latest) versions.set(tag, `${revision} ${wall_time}`);
    offset = page.next_offset;
  }
  return versions;
}

/** A run has at most 500. */
export const getIncidents = async ({ source, run }, signal) =>
  (await get("incidents", { source, run }, signal)).incidents;

/** No line may be drawn to a point that `begins` a stretch. */
export async function getSample(query, signal) {
  const reply = await get("series/sampled", query, signal);
  const { total, hidden, breaks, step, wall_time, value, count, mean } = reply;
  const beginnings = new Set([0, ...breaks]);
  const points = step.map((_, i) => ({
    step: step[i],
    time: Number(wall_time[i]), // `Number` also reads "NaN" and "Infinity".
    value: Number(value[i]),
    count: count[i],
    mean: Number(mean[i]),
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
