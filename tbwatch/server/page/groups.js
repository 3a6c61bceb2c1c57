// The mean and the spread of a group's curves, and the runs that it has.

import { get } from "./api.js";

// The server makes one band at a time. More requests than these would only take the table's connection.
const lanes = [Promise.resolve(), Promise.resolve()];

function inTurn(task) {
  const turn = lanes.shift().then(task);
  lanes.push(turn.catch(() => {}));
  return turn;
}

/** No line may be drawn to a point that `begins`: from there the mean is of other runs. */
export async function getBand({ group }, query, signal) {
  const band = await inTurn(() => get("group/band", { ...group.query, ...query }, signal));
  const beginnings = new Set([0, ...band.breaks]);
  const points = band.step.map((step, i) => ({
    step,
    value: Number(band.mean[i]),
    spread: Number(band.spread[i]),
    smoothed: Number(band.smoothed_mean[i]),
    smoothedSpread: Number(band.smoothed_spread[i]),
    count: band.count[i],
    nonfinite: band.nonfinite[i],
    begins: beginnings.has(i),
  }));
  const notes = band.notes.length ? [`${group.name}: ${band.notes.join(" ")}`] : [];
  return { points, total: band.total, notes };
}

/** Those that have the tag. A run is its own only member. */
export async function membersOf(run, signal, tag) {
  if (!run.group) return [run];
  let members = [];
  for (let offset = 0; offset !== null; ) {
    const page = await get("group/runs", { ...run.group.query, tag, offset, limit: 10_000 }, signal);
    members = members.concat(page.runs);
    offset = page.next_offset;
  }
  return members;
}
