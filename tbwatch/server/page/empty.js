// What the page says while the store has no runs.

import { getCreated } from "./api.js";
import { byId, say } from "./dom.js";
import { formatName } from "./format.js";

byId("address").textContent = new URL(".", location.href).href.replace(/\/$/, "");

/** Asks each time, since the server may have been started again on another database. */
export async function refreshEmpty(isEmpty, signal) {
  const created = isEmpty && (await getCreated(signal));
  byId("empty").hidden = !isEmpty;
  byId("created").hidden = !created;
  say(byId("created-path"), created && formatName(created, 4096));
}
