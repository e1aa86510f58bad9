// Shows the view that the URL names, and keeps it fresh.
//
// A view has a `root` and a `title`. It may have an element to `focus`, and these functions:
// `refresh` fetches its data, `showFigures` follows the server's, and `move` follows the URL.

import { leaveView } from "./actions.js";
import { backupView } from "./backup.js";
import { createView } from "./create.js";
import { byId, instantiate } from "./dom.js";
import { filterView } from "./filter.js";
import { listView } from "./list.js";
import { place } from "./route.js";
import { refreshServer, showOutage } from "./server.js";
import { access, askForToken, may, refreshAccess } from "./session.js";

const REFRESH_MS = 2000;
const main = document.querySelector("main");
const mayBackUp = () => may("export") || may("manage");

let view, viewName;
let timer;
let isRefreshing = false;
let isWantedAgain = false;

function signedOutView() {
  const ui = instantiate("signed-out-view");
  ui.signIn.onclick = () => askForToken();
  return { root: ui.root, title: "Signed out" };
}

function chooseView() {
  const fields = place();
  if (access === null) return ["signed-out", signedOutView];
  if (fields.get("filter")) return ["filter", () => filterView(fields.get("filter"))];
  if (fields.has("create") && may("manage")) return ["create", createView];
  if (fields.has("backup") && mayBackUp()) return ["backup", backupView];
  return ["list", listView];
}

function showView({ type }) {
  if (access === undefined) return;
  const [name, make] = chooseView();
  if (type === "hashchange" && name === viewName && view.move) {
    view.move();
  } else {
    leaveView();
    [view, viewName] = [make(), name];
    main.replaceChildren(view.root);
    document.title = `${view.title} · bloomsrv`;
    scrollTo(0, 0);
    if (type === "hashchange") (view.focus ?? main).focus({ preventScroll: true });
  }
  byId("to-create").hidden = !may("manage");
  byId("to-backup").hidden = !mayBackUp();
  for (const page of ["list", "create", "backup"]) {
    byId(`to-${page}`).ariaCurrent = page === (name === "filter" ? "list" : name) ? "page" : null;
  }
  refresh();
}

// Refreshes never overlap, so an old reply cannot overwrite a newer one.
async function refresh() {
  isWantedAgain = isRefreshing;
  if (isRefreshing) return;
  clearTimeout(timer);
  isRefreshing = true;
  try {
    await refreshAccess();
    isWantedAgain = false;
    const outcomes = await Promise.allSettled([refreshServer().then(() => view?.showFigures?.()), view?.refresh?.()]);
    for (const { reason } of outcomes) if (reason) throw reason;
  } catch (error) {
    if (error.status === undefined) reportError(error);
    else showOutage(error);
  }
  isRefreshing = false;
  timer = setTimeout(() => document.hidden || refresh(), isWantedAgain ? 0 : REFRESH_MS);
}

addEventListener("hashchange", showView);
addEventListener("accesschange", showView);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
