// What each kind of filter is, and what it can do.

import { duration } from "./format.js";
import { may } from "./session.js";

const RIGHT_FOR = {
  check: "read", add: "write", remove: "write", load: "write", download: "export",
  restore: "manage", rename: "manage", expiry: "manage", clear: "manage", delete: "manage",
};

export const PURPOSES = {
  bloom: "Bloom: keeps its items for good",
  window: "Window: forgets items with age",
  cuckoo: "Cuckoo: can remove items",
  redisbloom: "A Bloom filter copied from RedisBloom",
  frozen: "Frozen: built once, and read-only",
};

export const isSource = ({ name }) => name.startsWith("source:");

// A filter whose kind is unknown, because the token may not read it, is offered everything.
function supports(filter, action) {
  if (isSource(filter)) return false;
  if (filter.kind === "frozen") return !["add", "remove", "load", "clear"].includes(action);
  return action !== "remove" || (filter.kind ?? "cuckoo") === "cuckoo";
}

export const allows = (filter, action) => supports(filter, action) && may(RIGHT_FOR[action]);

// Says why actions are missing.
export function limitsOf(filter) {
  if (isSource(filter)) return "The server keeps this filter in step with a database table, so it is read-only here.";
  const lacking = new Set(Object.keys(RIGHT_FOR).filter((action) => supports(filter, action) && !allows(filter, action)).map((action) => RIGHT_FOR[action]));
  return [
    filter.kind === "frozen" ? "A frozen filter takes no changes to its items. Build a new one with bloomsrv freeze." : "",
    lacking.size > 0 ? `Some actions are hidden, because this token lacks the ${new Intl.ListFormat("en").format(lacking)} right${lacking.size > 1 ? "s" : ""}.` : "",
  ].join(" ").trim();
}

export function kindLabel(filter) {
  return [
    filter.window_seconds ? `window of ${duration(filter.window_seconds)}` : filter.kind,
    filter.counting && "counting",
    filter.renew === false && "no renewal",
    filter.expansion === 0 && filter.kind !== "frozen" && "fixed size",
  ].filter(Boolean).join(", ");
}
