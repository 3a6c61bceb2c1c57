// Asks for the read token, and forgets it.

import { forgetToken, hasToken, setToken } from "./api.js";
import { byId, say } from "./dom.js";

const ONLY_WRITES = /its other one|may not read/;

const form = byId("sign-in");
const field = byId("token");

export function onSignIn(callback) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setToken(field.value.trim());
    form.reset();
    callback();
  });
}

export const needsToken = (error) => error?.status === 401 || (error?.status === 403 && ONLY_WRITES.test(error.message));

/** The server's own sentence is for programs. It tells a write token from a wrong one. */
export function askForToken(refusal) {
  const cause = ONLY_WRITES.test(refusal.message) ? "That token only writes." : "That token is wrong.";
  say(byId("refusal"), hasToken() && `${cause} Enter one that can read.`);
  field.ariaInvalid = hasToken();
  forgetToken();
  byId("app").hidden = true;
  form.hidden = false;
  field.focus();
}

export function showApp() {
  form.hidden = true;
  byId("app").hidden = false;
  byId("sign-out").hidden = !hasToken();
}

// A new page holds nothing of the runs, and neither does its address.
byId("sign-out").addEventListener("click", () => {
  forgetToken();
  history.replaceState(null, "", location.pathname);
  location.reload();
});
