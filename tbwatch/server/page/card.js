// One tag's card. It fetches and draws only while it is near the viewport.

import { getCsv } from "./api.js";
import { filledAround, getCurve, getGroupCurve } from "./curve.js";
import { element, say } from "./dom.js";
import { counted, formatName } from "./format.js";
import { membersOf } from "./groups.js";
import { HiddenNote } from "./hidden.js";
import { IncidentList } from "./incidents.js";
import { KEYS_HELP } from "./keys.js";
import { Plot } from "./plot.js";
import { isLogX } from "./scale.js";
import { changeView, runKey, view } from "./view.js";

const PATIENCE_MS = 500; // Then the curves that have come are drawn without the others.

export class Card {
  #tag;
  #runs = [];
  #curves = new Map(); // By `runKey`.
  #plot = null;
  #drawn = []; // What the plot was last drawn from.
  #area = element("div", { className: "plot", tabIndex: 0, role: "group" });
  #note = element("p", { className: "note" });
  #hidden = new HiddenNote(this.#area);
  #incidents = new IncidentList();
  #csvFault = element("p", { className: "note fault", role: "alert", hidden: true });
  #csv = element("button", { className: "quiet", title: "Download these runs' points, unsampled" }, "CSV");
  #unzoom = element("button", { className: "quiet unzoom", hidden: true }, "Zoom out");

  constructor(tag) {
    this.#tag = tag;
    const name = formatName(tag);
    const heading = element("h2", { title: formatName(tag, 2000) }, name);
    this.#area.ariaLabel = `Chart of ${name}. ${KEYS_HELP}`;
    this.#csv.ariaLabel = `CSV of ${name}`;
    this.#csv.addEventListener("click", () => this.#download());
    this.#unzoom.addEventListener("click", () => changeView({ zoom: null }));
    const notes = [this.#incidents.element, this.#hidden.element, this.#note, this.#csvFault];
    const parts = [element("header", {}, heading, this.#unzoom, this.#csv), this.#area, ...notes];
    this.element = element("article", { className: "card" }, ...parts);
  }

  setNear(isNear) {
    if (isNear) {
      this.#plot ??= new Plot(this.#area, { zoom: (zoom) => changeView({ zoom }), fill: () => this.#fill() });
      this.show(this.#runs);
    } else {
      this.#plot?.destroy();
      this.#plot = null;
      this.#drawn = [];
      this.#keepOnly([]);
    }
  }

  async show(runs) {
    this.#runs = runs;
    if (!this.#plot) return;
    this.#keepOnly(runs.map(runKey));
    this.#unzoom.hidden = !view.zoom;
    runs.forEach((run) => this.#load(run));
    this.#draw();
    const timer = setInterval(() => this.#draw(), PATIENCE_MS);
    await this.#fill().finally(() => clearInterval(timer));
  }

  raise(key) {
    this.#plot?.raise(key);
  }

  forgetCsvFault() {
    say(this.#csvFault, "");
  }

  #keepOnly(keys) {
    for (const [key, curve] of this.#curves) {
      if (keys.includes(key)) continue;
      curve.controller.abort();
      this.#curves.delete(key);
    }
  }

  #query({ source, run }) {
    return { source, run, tag: this.#tag, view: view.points };
  }

  /** The CSV has what the chart has. */
  async #csvQueries(run) {
    const hasAll = this.#curves.get(runKey(run))?.isStepless && view.axis !== "step";
    const members = await membersOf(run, undefined, this.#tag);
    return members.map((member) => ({
      ...this.#query(member),
      tag: member.tag ?? this.#tag,
      ...(hasAll && { view: "scalars" }),
    }));
  }

  /** Asks only if the series or the question has changed. The old points stay until the new ones come. */
  #load(run) {
    const question = [view.points, view.axis, view.zoom, view.smoothing, isLogX(view), run.group?.query];
    const asked = JSON.stringify([run.versions.get(this.#tag), question]);
    const old = this.#curves.get(runKey(run));
    if (old?.asked === asked) return;
    old?.controller.abort();
    const curve = { ...old, asked, controller: new AbortController() };
    this.#curves.set(runKey(run), curve);
    const { signal } = curve.controller;
    const getting = run.group
      ? getGroupCurve(run, this.#tag, view, signal)
      : getCurve(this.#query(run), view, signal);
    curve.loaded = settle(curve, getting);
  }

  /** Draws once all has come. A sample lacks steps, so those at the keyboard's cursor are fetched too. */
  async #fill() {
    const fill = async (curve) => {
      await curve.loaded;
      const at = this.#plot?.keys();
      if (!at || curve.fault) return;
      const filling = () => filledAround(curve, view.axis, at).then((points) => ({ points }));
      await (curve.loaded = curve.loaded.then(() => settle(curve, filling())));
    };
    const curves = [...this.#curves.values()];
    await Promise.all(curves.map(fill));
    if (curves.some((curve) => curve.controller.signal.aborted)) await this.#fill();
    else this.#draw();
  }

  #draw() {
    if (!this.#plot) return;
    const curves = this.#runs.map((run) => ({
      ...run,
      ...this.#curves.get(runKey(run)),
      key: runKey(run),
      // One whose tag has no chart, such as a restart loop, is on all of its run's.
      incidents: run.incidents.filter(({ tag }) => tag === this.#tag || !run.versions.has(tag)),
    }));
    const theme = getComputedStyle(this.element).color;
    const parts = (each) => [each.name, each.points, each.fault, JSON.stringify(each.incidents)];
    const inputs = [view, theme, ...curves.flatMap(parts)];
    if (inputs.length === this.#drawn.length && inputs.every((each, i) => each === this.#drawn[i])) return;
    this.#drawn = inputs;

    const notes = this.#plot.draw(curves.filter((curve) => curve.points), view);
    this.#hidden.show(curves);
    this.#incidents.show(curves);
    const faults = new Set(curves.flatMap((curve) => curve.fault ?? []));
    const awaited = curves.filter((curve) => !curve.points && !curve.fault).length;
    if (awaited) notes.unshift(`Loading ${counted(awaited, "curve")}…`);
    this.#note.title = this.#note.textContent = [...faults, ...notes].join(" ");
  }

  async #download() {
    if (this.#csv.ariaBusy) return;
    this.#csv.ariaBusy = "true";
    this.forgetCsvFault();
    try {
      const queries = await Promise.all(this.#runs.map((run) => this.#csvQueries(run)));
      const href = URL.createObjectURL(await getCsv(queries.flat()));
      const name = this.#tag.replace(/[^\p{L}\p{N}_-]+/gu, "_").slice(0, 60) || "scalars";
      element("a", { href, download: `${name}.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      say(this.#csvFault, `No CSV: ${error.status ? error.message : "the server could not be reached."}`);
    } finally {
      this.#csv.ariaBusy = null;
    }
  }
}

function settle(curve, finding) {
  return finding.then(
    (found) => Object.assign(curve, found, { fault: undefined }),
    (error) => Object.assign(curve, { asked: null, fault: error.message }), // The next poll asks again.
  );
}
