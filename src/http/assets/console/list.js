// The list of filters, with search and paging.

import { onSubmit } from "./actions.js";
import { call, filterPath, send } from "./api.js";
import { badge, element, instantiate, setText, setTone, syncChildren } from "./dom.js";
import { brief, count, duration, percent, plural, quoted, rate, size } from "./format.js";
import { fillOf, fillTone, healthOf } from "./health.js";
import { kindLabel } from "./kinds.js";
import { filterLink, go, link, place, refreshNow } from "./route.js";
import { figures, freeMemory } from "./server.js";
import { access, may } from "./session.js";

const PAGE_SIZE = 50;
// A search or a count scans every name. Between scans, a search refreshes its rows by name, in turn.
const SCAN_INTERVAL_MS = 60000;
const ROWS_PER_REFRESH = 10;

// Where the list was last shown.
export let listLink = "#";

// The server pages only forwards, so this maps each page that has been reached to the one before.
const previousPages = new Map();

// Rows must not shift between a press and its release.
let isPressed = false;
addEventListener("pointerdown", ({ target }) => (isPressed = target.closest(".filters") !== null));
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(type, () => (isPressed = false));

function makeRow(name) {
  const anchor = element("a", { href: filterLink(name), className: "name" }, name);
  const cell = (className, ...children) => element("td", { className }, ...children);
  const onclick = ({ target }) => {
    if (target !== anchor && getSelection().isCollapsed) go(filterLink(name));
  };
  return element("tr", { onclick },
    cell("", anchor, element("small")),
    cell("", badge("")),
    cell("number wide"),
    cell("number", element("span"), element("progress", { ariaHidden: "true" })),
    ...["wide", "wider", "wide", "wider"].map((width) => cell(`number ${width}`)));
}

function updateRow(row, filter) {
  const [name, state, items, fill, ...rest] = row.cells;
  const health = healthOf(filter, freeMemory());
  setText(name.lastChild, kindLabel(filter) + (filter.ttl_seconds === null ? "" : `, ${duration(filter.ttl_seconds, 1)} left`));
  setText(setTone(state.firstChild, health.tone), health.word);
  state.title = health.advice;
  setText(items, count(filter.inserted));
  setText(fill.firstChild, percent(fillOf(filter)));
  setTone(fill.lastChild, fillTone(health)).value = fillOf(filter);
  const texts = [rate(filter.current_false_positive_rate), rate(filter.false_positive_rate), size(filter.size_bytes), count(filter.layers)];
  rest.forEach((cell, i) => setText(cell, texts[i]));
}

function showFigures(ui) {
  const { used, limit, requestRate, itemRates } = figures;
  ui.figures.hidden = limit === undefined;
  if (ui.figures.hidden) return;
  setText(ui.memory, `${size(used)} of ${size(limit)}`);
  setTone(ui.memoryBar, used >= 0.9 * limit && "warn").value = used / limit;
  if (itemRates.length === 0) return;
  setText(ui.requests, brief(requestRate));
  setText(ui.items, brief(itemRates[0]));
  const peak = Math.max(1, ...itemRates);
  const step = 240 / Math.max(itemRates.length - 1, 1);
  ui.history.setAttribute("points", itemRates.map((value, age) => `${240 - step * age},${31 - (29 * value) / peak}`).join(" "));
}

function openByName(ui) {
  ui.list.hidden = true;
  ui.open.hidden = false;
  ui.open.elements.filter.value = access.prefix;
  onSubmit(ui.open, () => go(filterLink(ui.open.elements.filter.value)));
  return { root: ui.root, title: "Filters" };
}

export function listView() {
  const ui = instantiate("list-view");
  if (!may("read")) return openByName(ui);
  // `skipped` counts the matches before this page. `found` has one more than a page if more follow.
  let page;
  let typingTimer;

  function move() {
    const fields = place();
    const [search, after] = [fields.get("search") ?? "", fields.get("after") ?? ""];
    page = { search, after, skipped: (after && parseInt(fields.get("skipped"))) || 0, found: [], total: 0, scannedAt: -Infinity, turn: 0 };
    listLink = link({ search, after, skipped: page.skipped });
    if (typingTimer === undefined && ui.search.value.trim() !== search) ui.search.value = search;
  }

  async function scan(target, query) {
    const reply = await send("GET", "filters", { query: { ...query, contains: target.search } });
    Object.assign(target, { found: JSON.parse(reply.responseText), total: Number(reply.getResponseHeader("X-Total-Count")), scannedAt: performance.now() });
  }

  async function refreshRows(target) {
    if (target.turn >= target.found.length) target.turn = 0;
    const due = target.found.slice(target.turn, (target.turn += ROWS_PER_REFRESH));
    await Promise.all(due.map(async (old) => {
      const filter = await call("GET", filterPath(old.name)).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
      if (filter) Object.assign(old, { full: false }, filter);
      else target.scannedAt = -Infinity;
    }));
  }

  async function read(target) {
    const query = { limit: PAGE_SIZE + 1, after: target.after };
    const isScanDue = () => performance.now() - target.scannedAt > SCAN_INTERVAL_MS;
    if (target.search !== "") {
      if (!isScanDue()) await refreshRows(target);
      if (isScanDue()) await scan(target, query);
      return;
    }
    target.found = await call("GET", "filters", { query });
    if (target.after === "" && target.found.length <= PAGE_SIZE) Object.assign(target, { total: target.found.length, scannedAt: -Infinity });
    else if (isScanDue()) await scan(target, query);
  }

  function show({ search, after, skipped, found, total }) {
    const filters = found.slice(0, PAGE_SIZE);
    const hasNext = found.length > PAGE_SIZE;
    syncChildren(ui.rows, new Map(filters.map((filter) => [filter.name, filter])), makeRow, updateRow);
    ui.table.hidden = ui.legend.hidden = filters.length === 0;
    ui.empty.hidden = filters.length > 0;
    if (after !== "") setText(ui.empty, "There are no more filters.");
    else if (search !== "") setText(ui.empty, `No filter has ${quoted(search)} in its name.`);
    else setText(ui.empty, `No filters yet${access.prefix && ` under ${quoted(access.prefix)}`}.${may("manage") ? " Choose New filter to make one." : ""}`);

    ui.pages.hidden = after === "" && !hasNext;
    const range = ui.pages.hidden || filters.length === 0 ? "" : `${count(skipped + 1)}–${count(skipped + filters.length)} of `;
    setText(ui.total, range + (search === "" ? plural(total, "filter") : `${count(total)} found`));
    const next = hasNext && link({ search, after: filters.at(-1).name, skipped: skipped + PAGE_SIZE });
    if (next) previousPages.set(next, listLink);
    for (const [anchor, href] of [[ui.first, after && link({ search })], [ui.previous, previousPages.get(listLink)], [ui.next, next]]) {
      anchor.hidden = !href;
      if (href) anchor.href = href;
    }
  }

  async function refresh() {
    const target = page;
    let failure = "";
    try {
      await read(target);
    } catch (error) {
      if (error.status === 0) throw error;
      failure = `The filters cannot be listed: ${error.message}`;
    }
    if (target !== page || !ui.list.isConnected) return;
    setText(setTone(ui.error, "bad"), failure);
    if (failure === "" && !isPressed) show(target);
  }

  function search() {
    clearTimeout(typingTimer);
    typingTimer = undefined;
    if (!ui.list.isConnected) return;
    // One search is one step back in the history, however many letters it has.
    go(link({ search: ui.search.value.trim() }), { replace: page.search !== "" });
  }

  ui.search.oninput = () => {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(search, 250);
  };
  ui.search.onkeydown = ({ key }) => {
    if (key !== "Enter") return;
    if (ui.search.value.trim() !== page.search) return search();
    page.scannedAt = -Infinity;
    refreshNow();
  };
  ui.pages.onclick = ({ target }) => target.href && scrollTo(0, 0);
  ui.create.hidden = !may("manage");
  move();
  showFigures(ui);
  return { root: ui.root, title: "Filters", move, refresh, showFigures: () => showFigures(ui) };
}
