// Signing in and out, and what the token may do.

import { act, dismissNotice, onSubmit, showResult } from "./actions.js";
import { call, storedToken, storeToken } from "./api.js";
import { badge, byId, element } from "./dom.js";
import { quoted } from "./format.js";

const RIGHTS = {
  read: "List filters, see their figures, and check items",
  write: "Add, load and remove items",
  export: "Download filters and backups",
  manage: "Create, clear, delete, rename and restore filters, and set their expiry",
};
const login = byId("login");
const loginForm = login.firstElementChild;
const rights = byId("rights");

// The reply to GET /access. It is null when signed out, and undefined until the server has answered.
export let access;

export const may = (right) => access?.rights.includes(right) ?? false;

function setAccess(next) {
  if (JSON.stringify(next) === JSON.stringify(access)) return;
  access = next;
  byId("account").hidden = access?.tokens_required === false;
  byId("account").textContent = access ? (access.name ?? "Signed in") : "Sign in";
  byId("account").title = access ? "See what this token may do, or sign out" : "";
  dispatchEvent(new Event("accesschange"));
}

export function askForToken(reason = "") {
  rights.close();
  if (login.open) return;
  showResult(loginForm, reason, "bad");
  login.showModal();
}

function showRights() {
  rights.querySelector("h2").textContent = access.name ? `Signed in as ${quoted(access.name)}` : "Signed in";
  rights.querySelector("p").textContent = `On ${access.prefix ? `filters whose names start with ${quoted(access.prefix)}` : "every filter"}, this token may:`;
  const rows = Object.entries(RIGHTS).map(([right, text]) => element("li", {}, may(right) ? badge("Yes", "good") : badge("No"), text));
  rights.querySelector("ul").replaceChildren(...rows);
  rights.showModal();
}

// Called at each refresh, because the server can reload its tokens.
export async function refreshAccess() {
  const token = storedToken();
  // Each call would only add to the server's count of refusals.
  if (access === null && token === null) return;
  try {
    const reply = await call("GET", "access");
    if (token === storedToken()) setAccess(reply);
  } catch (error) {
    if (error.status !== 401) throw error;
    if (token !== storedToken()) return;
    storeToken(null);
    setAccess(null);
    askForToken(token === null ? "" : "The server no longer accepts your token.");
  }
}

// A token replaces the one in use only once the server has accepted it.
onSubmit(loginForm, () => act(loginForm, async () => {
  const token = loginForm.elements.token.value.trim();
  if (!/^[!-~]+$/.test(token)) throw new Error("A token has only ASCII letters, digits and signs, and no spaces.");
  const reply = await call("GET", "access", { token }).catch((error) => {
    throw error.status === 401 ? new Error("The server refused that token.") : error;
  });
  if (!login.open) return;
  storeToken(token);
  login.close();
  setAccess(reply);
  showRights();
}));

login.onclose = () => loginForm.reset();
loginForm.elements.cancel.onclick = () => login.close();
byId("account").onclick = () => (access ? showRights() : askForToken());
rights.querySelector("[name=close]").onclick = () => rights.close();
rights.querySelector("[name=other]").onclick = () => askForToken();
rights.querySelector("[name=out]").onclick = () => {
  rights.close();
  dismissNotice();
  storeToken(null);
  setAccess(null);
};
