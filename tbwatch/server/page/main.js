// Starts the page, keeps it fresh, and says when the server is away.

import { ApiError } from "./api.js";
import { refreshCharts, showCharts } from "./charts.js";
import { showControls } from "./controls.js";
import { byId, say } from "./dom.js";
import { SECONDS, formatTime } from "./format.js";
import { poller } from "./poll.js";
import { refreshRuns, showOutOfTouch, showRunControls, tagsInTable } from "./runs.js";
import { askForToken, needsToken, onSignIn, showApp } from "./signin.js";
import { showSelection } from "./table.js";
import { ORDERING, onViewChange, view } from "./view.js";

const faults = new Map();
const runs = poller(refreshTable, (error) => showFault("runs", error), showSilence);
// The table says what is wrong with a filter.
const charts = poller(refreshCharts, (error) => showFault("charts", error?.status === 422 ? null : error));
let heardAt = null;

async function refreshTable(signal) {
  const tags = JSON.stringify(tagsInTable());
  await refreshRuns(signal);
  heardAt = Date.now() / 1000;
  if (JSON.stringify(tagsInTable()) !== tags) showCharts();
}

function showFault(part, error) {
  if (error && !(error instanceof ApiError)) reportError(error);
  if (needsToken(error)) {
    runs.stop();
    charts.stop();
    faults.clear();
    askForToken(error);
  } else {
    faults.set(part, error);
  }
  showOutOfTouch(Boolean(faults.get("runs")));
  say(byId("notice"), (faults.get("runs") ?? faults.get("charts"))?.message);
}

function showSilence() {
  const since = heardAt && `Lost touch with the server. What you see is from ${formatTime(heardAt, SECONDS)}.`;
  showFault("runs", new ApiError(`${since ?? "The server has not answered yet."} Still trying…`));
}

function start() {
  showApp();
  runs.restart();
  charts.restart();
}

onSignIn(start);
onViewChange((hasChanged) => {
  showControls();
  showRunControls();
  showSelection();
  showCharts();
  if (byId("app").hidden) return;
  if (hasChanged("runs")) charts.restart();
  if (hasChanged(...ORDERING, "columns", "page") || (view.top !== null && hasChanged("top")) || !view.runs) {
    runs.restart();
  }
});

byId("no-script").remove();
showControls();
showRunControls();
start();
