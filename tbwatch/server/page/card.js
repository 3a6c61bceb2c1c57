// One tag's card. It fetches and draws only while it is near the viewport.

import { getCsv } from "./api.js";
import { getCurve } from "./curve.js";
import { element, say } from "./dom.js";
import { formatName } from "./format.js";
import { HiddenNote } from "./hidden.js";
import { IncidentList } from "./incidents.js";
import { Plot } from "./plot.js";
import { changeView, runKey, view } from "./view.js";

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

  constructor(tag) {
    this.#tag = tag;
    const name = formatName(tag);
    const heading = element("h2", { title: formatName(tag, 2000) }, name);
    this.#area.ariaLabel = `Chart of ${name}. The arrow keys read its values.`;
    this.#csv.ariaLabel = `CSV of ${name}`;
    this.#csv.addEventListener("click", () => this.#download());
    const notes = [this.#incidents.element, this.#hidden.element, this.#note, this.#csvFault];
    const parts = [element("header", {}, heading, this.#csv), this.#area, ...notes];
    this.element = element("article", { className: "card" }, ...parts);
  }

  setNear(isNear) {
    if (isNear) {
      this.#plot ??= new Plot(this.#area, (zoom) => changeView({ zoom }));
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
    const loads = runs.map((run) => this.#load(run));
    this.#draw();
    await Promise.all(loads);
    this.#draw();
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
  #csvQuery(run) {
    const hasAll = this.#curves.get(runKey(run))?.isStepless && view.axis !== "step";
    return { ...this.#query(run), ...(hasAll && { view: "scalars" }) };
  }

  /** Asks only if the series or the question has changed. The old points stay until the new ones come. */
  #load(run) {
    const zoom = view.zoom && [view.axis, view.zoom];
    const asked = JSON.stringify([run.versions.get(this.#tag), view.points, view.axis === "step", zoom]);
    const old = this.#curves.get(runKey(run));
    if (old?.asked === asked) return old.loaded;
    old?.controller.abort();
    const curve = { ...old, asked, controller: new AbortController() };
    this.#curves.set(runKey(run), curve);
    curve.loaded = getCurve(this.#query(run), view, curve.controller.signal).then(
      (found) => Object.assign(curve, found, { fault: undefined }),
      (error) => Object.assign(curve, { asked: null, fault: error.message }), // The next poll asks again.
    );
    return curve.loaded;
  }

  #draw() {
    if (!this.#plot) return;
    const curves = this.#runs.map((run) => ({
      ...run,
      ...this.#curves.get(runKey(run)),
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
    this.#note.title = this.#note.textContent = [...faults, ...notes].join(" ");
  }

  async #download() {
    if (this.#csv.ariaBusy) return;
    this.#csv.ariaBusy = "true";
    this.forgetCsvFault();
    try {
      const href = URL.createObjectURL(await getCsv(this.#runs.map((run) => this.#csvQuery(run))));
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
