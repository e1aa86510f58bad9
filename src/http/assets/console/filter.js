// The view of one filter.

import { clearResults } from "./actions.js";
import { call, filterPath } from "./api.js";
import { element, instantiate, setText, setTone, syncChildren } from "./dom.js";
import { count, duration, percent, plural, quoted, rate, size, timeLeft } from "./format.js";
import { fillOf, fillTone, healthOf } from "./health.js";
import { setUpItems } from "./items.js";
import { allows, kindLabel, limitsOf, PURPOSES } from "./kinds.js";
import { listLink } from "./list.js";
import { setUpLoad } from "./load.js";
import { setUpManage } from "./manage.js";
import { freeMemory } from "./server.js";
import { may } from "./session.js";

function settingsOf(filter) {
  const { kind, expansion, window_seconds: span } = filter;
  const settings = {
    "Kind": PURPOSES[kind] ?? kind,
    "Window": span && `Keeps an item for ${duration(span)}, and forgets it within ${duration(Math.ceil(1.3 * span))}`,
    "Renewal": span && `Adding an item again ${filter.renew ? "starts its time again" : "changes nothing"}`,
    "Copies": kind === "cuckoo" && (filter.counting ? "Counted: each remove takes one" : "Not counted: it is a set"),
    "Removed": kind === "cuckoo" && plural(filter.removed, "item"),
    "Sized for": plural(filter.item_count, "item"),
    "Target rate": rate(filter.false_positive_rate),
    "When full": kind !== "frozen" && (expansion === 0 ? "Refuses new items" : `Grows, with expansion ${count(expansion)}`),
    "Memory": size(filter.size_bytes),
    "Seed": filter.seed,
    "Id": filter.id,
  };
  return new Map(Object.entries(settings).filter(([, value]) => value));
}

function showFigures(ui, filter) {
  const health = healthOf(filter, freeMemory());
  const isFrozen = filter.kind === "frozen";
  const canGrow = !isFrozen && filter.expansion !== 0;
  const held = filter.counting ? `${count(filter.inserted)} copies, in room for ${plural(filter.capacity, "distinct item")}` : `${count(filter.inserted)} of ${plural(filter.capacity, "item")}`;
  const texts = {
    kind: kindLabel(filter),
    verdict: `${health.word}.`,
    advice: health.advice,
    fill: percent(fillOf(filter)),
    fillNote: isFrozen ? `Built to fit its ${plural(filter.inserted, "item")}.` : `${held}. When full, it ${canGrow ? "grows" : "refuses new ones"}.`,
    rate: rate(filter.current_false_positive_rate),
    rateNote: `How often an item that was never added is “probably present”. The target is ${rate(filter.false_positive_rate)}.`,
    layers: count(filter.layers),
    layersNote: canGrow ? "It adds a layer when it needs room. Each makes checks a little slower." : "Other filters grow by adding layers. This one never does.",
    timeLeft: filter.ttl_seconds === null ? "No expiry" : timeLeft(filter.ttl_seconds),
    timeNote: filter.ttl_seconds === null ? "It stays until it is deleted." : "Then the server deletes the whole filter.",
  };
  for (const [part, text] of Object.entries(texts)) setText(ui[part], text);
  setTone(ui.health, health.tone);
  setTone(ui.fillBar, fillTone(health)).value = fillOf(filter);
  const makeRow = (term) => element("div", {}, element("dt", {}, term), element("dd"));
  syncChildren(ui.settings, settingsOf(filter), makeRow, (row, text) => setText(row.lastChild, text));
}

export function filterView(name) {
  const ui = instantiate("filter-view");
  // Only the name is known to a token that may not read.
  let filter = { name };
  // Counts this view's own actions, whose results a description from before them cannot outdate.
  let actions = 0;
  let describedAfter = 0;
  const context = {
    name,
    current: () => filter,
    // Runs a call that may change the filter, which puts every earlier result out of date.
    async change(work) {
      clearResults();
      actions++;
      try {
        return await work();
      } finally {
        actions++;
      }
    },
  };
  const items = setUpItems(ui, context);
  const manage = setUpManage(ui, context);
  setUpLoad(ui, context);

  function show() {
    ui.missing.hidden = true;
    ui.body.hidden = false;
    ui.kind.hidden = ui.health.hidden = ui.figures.hidden = ui.about.hidden = !filter.kind;
    if (filter.kind) showFigures(ui, filter);
    ui.load.hidden = !allows(filter, "load");
    items.show();
    manage.show();
    setText(ui.limits, limitsOf(filter));
  }

  async function refresh() {
    if (!may("read")) return;
    const [before, actionsBefore] = [filter, actions];
    try {
      filter = await call("GET", filterPath(name));
    } catch (error) {
      if (error.status === 0) throw error;
      if (!ui.body.isConnected) return;
      ui.body.hidden = ui.kind.hidden = true;
      ui.missing.hidden = false;
      clearResults();
      return setText(ui.missing, error.status === 404 ? `There is no filter named ${quoted(name)}. It may have been deleted or renamed, or have expired.` : error.message);
    }
    if (!ui.body.isConnected) return;
    const wasEmptied = filter.id !== before.id || (filter.inserted === 0 && before.inserted > 0);
    if (wasEmptied && describedAfter === actions) clearResults();
    describedAfter = actionsBefore;
    show();
    await items.dropIfOutdated();
  }

  ui.name.textContent = name;
  ui.back.href = listLink;
  if (!may("read")) show();
  return { root: ui.root, title: name, refresh };
}
