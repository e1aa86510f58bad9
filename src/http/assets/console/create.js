// The form for a new filter, with the size of what it would make.

import { act, notify, onSubmit, readField, showResult } from "./actions.js";
import { call } from "./api.js";
import { element, instantiate } from "./dom.js";
import { duration, odds, plural, quoted, rate, size } from "./format.js";
import { describeExpiry } from "./manage.js";
import { filterLink, go } from "./route.js";
import { freeMemory } from "./server.js";
import { access } from "./session.js";
import { parseCount, parseDuration, parseExpiry, parseName, parseRate } from "./values.js";

// The highest rate of a cuckoo filter that does not count copies.
const SET_RATE = 1e-8;
const DEFAULT_SET_RATE = 1e-15;

export function createView() {
  const ui = instantiate("create-view");
  const { form } = ui;
  const fields = form.elements;
  const isSet = () => fields.kind.value === "cuckoo" && !fields.counting.checked;
  const readName = () => readField(fields.name, (text) => parseName(text, access.prefix));
  const readExpiry = () => readField(fields.ttl_seconds, parseExpiry, describeExpiry);
  // The settings whose size is on show or on its way, as JSON, and that size.
  let planned, plannedBytes;
  let planTimer;

  function describeRate(value) {
    if (isSet() && value > SET_RATE) return `Lowered to ${rate(DEFAULT_SET_RATE)}, so that a remove does not take another item.`;
    return `At most ${odds(value)} checks of an absent item will say “probably present”.`;
  }

  // Gives the settings that decide the size, or undefined if one is refused. Hidden fields play no part.
  function readShape() {
    const kind = fields.kind.value;
    ui.window.hidden = ui.renew.hidden = kind !== "window";
    ui.counting.hidden = kind !== "cuckoo";
    ui.fixed.hidden = kind === "window";
    ui.countLabel.textContent = kind === "window" ? "Items expected in one window" : "Items expected";
    const shape = {
      kind,
      item_count: readField(fields.item_count, parseCount, (value) => plural(value, "distinct item")),
      false_positive_rate: readField(fields.false_positive_rate, parseRate, describeRate),
    };
    if (kind === "window") shape.window_seconds = readField(fields.window_seconds, parseDuration, (value) => `${duration(value)}, and up to 30% longer`);
    else if (fields.fixed.checked) shape.expansion = 0;
    if (kind === "cuckoo") shape.counting = fields.counting.checked;
    return Object.values(shape).includes(undefined) ? undefined : shape;
  }

  function showSize(bytes, note) {
    plannedBytes = bytes;
    ui.size.textContent = bytes === undefined ? "–" : size(bytes);
    ui.sizeNote.textContent = note;
    if (bytes === undefined) ui.rates.hidden = true;
    showWarning();
  }

  function showWarning() {
    ui.warning.hidden = !(plannedBytes > freeMemory());
    if (!ui.warning.hidden) ui.warning.textContent = `This does not fit: the server has ${size(freeMemory())} free. Expect fewer items, or allow a higher rate.`;
  }

  async function plan(shape) {
    const rates = isSet() ? [SET_RATE, 1e-10, 1e-12, DEFAULT_SET_RATE] : [1e-2, 1e-3, 1e-4, 1e-6];
    const planAt = (value) => call("GET", "plan", { query: { ...shape, false_positive_rate: value } });
    const isCurrent = () => planned === JSON.stringify(shape);
    try {
      const chosen = await planAt(shape.false_positive_rate);
      if (!isCurrent()) return;
      const later = shape.expansion === 0 ? "It never grows." : "It grows if it gets more.";
      showSize(chosen.size_bytes, `${chosen.bits_per_item.toFixed(1)} bits for each of ${plural(shape.item_count, "item")}. ${later}`);
    } catch (error) {
      if (isCurrent()) showSize(undefined, `The size is unknown: ${error.message}`);
      return;
    }
    const others = await Promise.all(rates.map(planAt)).catch(() => []);
    if (!isCurrent()) return;
    ui.rates.hidden = others.length === 0;
    ui.rateRows.replaceChildren(...others.map(({ size_bytes: bytes }, i) => element("tr", {},
      element("td", {}, rate(rates[i])),
      element("td", {}, element("progress", { value: bytes / others.at(-1).size_bytes, ariaHidden: "true" })),
      element("td", { className: "number" }, size(bytes)))));
  }

  function update() {
    const shape = readShape();
    readExpiry();
    if (shape && JSON.stringify(shape) === planned) return;
    planned = JSON.stringify(shape);
    clearTimeout(planTimer);
    if (!shape) return showSize(undefined, "Complete the marked fields to see the size.");
    ui.size.textContent = "…";
    planTimer = setTimeout(() => plan(shape), 120);
  }

  form.oninput = ({ target }) => {
    showResult(form);
    if (target === fields.name) readName();
    update();
  };
  onSubmit(form, () => {
    const [name, shape, expiry] = [readName(), readShape(), readExpiry()];
    if ([name, shape, expiry].includes(undefined)) return form.querySelector("label:not([hidden]) [aria-invalid=true]").focus();
    act(form, async () => {
      const renewal = shape.kind === "window" ? { renew: fields.renew.checked } : {};
      await call("POST", "filters", { json: { name, ...shape, ...renewal, ttl_seconds: expiry } });
      if (form.isConnected) go(filterLink(name));
      notify(`Created ${quoted(name)}.`);
    }, `Cannot create ${quoted(name)}: `);
  });

  fields.name.value = access.prefix;
  update();
  return { root: ui.root, title: "New filter", focus: fields.name, showFigures: showWarning };
}
