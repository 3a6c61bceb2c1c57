// Starts the page, keeps it fresh, and says when the server is away or wants a token.

import { ApiError, setToken } from "./api.js";
import { refreshCharts, showCharts } from "./charts.js";
import { showControls } from "./controls.js";
import { byId, say } from "./dom.js";
import { poller } from "./poll.js";
import { refreshRuns, showFirstRuns, showMoreRuns, showSelection } from "./runs.js";
import { onViewChange, view } from "./view.js";

const faults = new Map();
const runs = poller(refreshRuns, (error) => showFault("runs", error));
const charts = poller(refreshCharts, (error) => showFault("charts", error));

function showFault(part, error) {
  if (error && !(error instanceof ApiError)) reportError(error);
  if (error?.status === 401) return askForToken(error.message);
  faults.set(part, error);
  byId("runs").classList.toggle("stale", Boolean(faults.get("runs")));
  say(byId("notice"), [...faults.values()].find(Boolean)?.message);
}

function askForToken(refusal) {
  runs.stop();
  charts.stop();
  say(byId("notice"), "");
  say(byId("refusal"), refusal);
  byId("app").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function start() {
  byId("sign-in").hidden = true;
  byId("app").hidden = false;
  runs.restart();
  charts.restart();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  event.target.reset();
  start();
});

byId("more-runs").addEventListener("click", () => {
  showMoreRuns();
  runs.restart();
});

onViewChange((hasChanged) => {
  showControls();
  showSelection();
  showCharts();
  if (hasChanged("runs")) charts.restart();
  if (hasChanged("search", "state", "incident", "order") || !view.runs) {
    showFirstRuns();
    runs.restart();
  }
});

byId("no-script").remove();
showControls();
start();
