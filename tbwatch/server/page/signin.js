// Asks for the read token, and forgets it.

import { forgetToken, hasToken, setToken } from "./api.js";
import { byId, say } from "./dom.js";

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

/** The server's own sentence is for programs. It tells a write token from a wrong one. */
export function askForToken(refusal) {
  const cause = refusal.includes("other one") ? "That is the write token." : "That token is wrong.";
  say(byId("refusal"), hasToken() && `${cause} Enter the server's read token.`);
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
