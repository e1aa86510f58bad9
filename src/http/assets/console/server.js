// The server's own health and figures.

import { send } from "./api.js";
import { byId, setText, setTone } from "./dom.js";
import { size } from "./format.js";
import { may } from "./session.js";

// A figure is undefined until it is known, or if the token may not see it. Rates are newest first.
export const figures = { used: undefined, limit: undefined, requestRate: undefined, itemRates: [] };
export const freeMemory = () => (figures.limit ? Math.max(0, figures.limit - figures.used) : Infinity);

// The metrics walk every filter, so a server with very many is asked less often.
const MANY_FILTERS = 100000;
const SLOW_INTERVAL_MS = 15000;

let lastReading;
let lastContact;

async function readMetrics() {
  if (lastReading?.filters > MANY_FILTERS && performance.now() - lastReading.time < SLOW_INTERVAL_MS) return;
  const lines = may("read") ? (await send("GET", "metrics")).responseText.split("\n") : [];
  const total = (name) => {
    const samples = lines.filter((line) => line.startsWith(`bloomsrv_${name} `) || line.startsWith(`bloomsrv_${name}{`));
    return samples.length > 0 ? samples.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0) : undefined;
  };
  Object.assign(figures, { used: total("memory_used_bytes"), limit: total("memory_limit_bytes") });
  const reading = { time: performance.now(), requests: total("requests_total"), items: total("items_total"), filters: total("filters") };
  if (reading.requests === undefined) return;
  if (lastReading) {
    const seconds = (reading.time - lastReading.time) / 1000;
    if (seconds < 1) return;
    const perSecond = (field) => Math.round(Math.max(0, reading[field] - lastReading[field]) / seconds);
    figures.requestRate = perSecond("requests");
    figures.itemRates = [perSecond("items"), ...figures.itemRates.slice(0, 60)];
  }
  lastReading = reading;
}

function show(tone, word, headline = "", advice = "") {
  setText(setTone(byId("server-health"), tone), word);
  const banner = setTone(byId("trouble"), tone);
  banner.hidden = headline === "";
  setText(banner.firstElementChild, headline);
  setText(banner.lastElementChild, advice);
}

export function showOutage(error) {
  document.body.classList.add("stale");
  const age = lastContact ? ` What you see is from ${lastContact.toLocaleTimeString("en")}.` : "";
  if (error.status === 0) show("bad", "Unreachable", "The server cannot be reached.", `Check that it is running, and your network.${age} This page keeps trying.`);
  else show("bad", "Error", "The server refuses this page’s calls.", `${error.message}.${age}`);
}

export async function refreshServer() {
  const [reason] = await Promise.all([
    send("GET", "readyz").then(() => "", (error) => (error.status === 503 ? error.message : Promise.reject(error))),
    readMetrics().catch((error) => error.status === 0 && Promise.reject(error)),
  ]);
  lastContact = new Date();
  document.body.classList.remove("stale");
  if (reason.includes("is stopping")) {
    show("bad", "Stopping", "The server is stopping.", "This page carries on when it is back.");
  } else if (reason.includes("with a token")) {
    show("bad", "Not ready", "The server is not ready.", "Sign in to see why.");
  } else if (reason.startsWith("This replica")) {
    show("bad", "Not ready", "The server is not ready, and may refuse calls.", `${reason}. Check the database, and the network to it.`);
  } else if (reason !== "") {
    show("bad", "Refusing writes", "The server is refusing writes.", `${reason.replace(/^Writes are refused:/, "Cause:")}. Check the server’s disk and its log.`);
  } else if (figures.used >= 0.9 * figures.limit) {
    const advice = `Filters use ${size(figures.used)} of ${size(figures.limit)}. When it is gone, none can be created or grow. Delete some, or raise --max-memory.`;
    show("warn", "Low on memory", "Memory is nearly used up.", advice);
  } else {
    show("good", "Server healthy");
  }
}
