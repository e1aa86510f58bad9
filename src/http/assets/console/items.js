// Checking, adding and removing typed items.

import { act, ask, onSubmit, showResult } from "./actions.js";
import { call, filterPath } from "./api.js";
import { badge, element } from "./dom.js";
import { count, plural, quoted } from "./format.js";
import { allows } from "./kinds.js";

const MOST_SHOWN = 200;
const CALLS = {
  check: { field: "contains", no: "not present", yes: "probably present", summary: "probably in", failure: "Cannot check" },
  add: { field: "added", no: "already there", yes: "added", summary: "added to", failure: "Cannot add to" },
  remove: { field: "removed", no: "was not there", yes: "removed", summary: "removed from", failure: "Cannot remove from" },
};

const stateOf = (filter) => [filter.id, filter.inserted, filter.removed].join();

function describe(action, name, items, answers) {
  const words = CALLS[action];
  const rows = items.slice(0, MOST_SHOWN).map((item, i) =>
    element("li", {}, element("span", { className: "name" }, item === item.trim() ? item : quoted(item)), answers[i] ? badge(words.yes, "good") : badge(words.no)));
  const notes = [
    items.length > MOST_SHOWN ? `Only the first ${MOST_SHOWN} are listed.` : "",
    items.some((item) => item !== item.trim()) ? "White space around an item is part of it." : "",
  ];
  return element("div", {},
    element("strong", {}, `${count(answers.filter(Boolean).length)} of ${plural(items.length, "item")} ${words.summary} ${quoted(name)}`),
    element("ul", { className: "answers" }, ...rows),
    element("small", {}, notes.join(" ").trim()));
}

export function setUpItems(ui, { name, current, change }) {
  const form = ui.items;
  const { lines } = form.elements;
  // The result on show, what a check of its items should say, and the filter's state when it last did.
  let shown;

  async function run(action) {
    const typed = lines.value;
    const items = typed.split("\n").filter((line) => line !== "");
    if (items.length === 0) throw new Error("type at least one item.");
    if (action === "remove") {
      const what = items.length === 1 ? quoted(items[0].slice(0, 80)) : plural(items.length, "item");
      const text = current().counting ? "Each remove takes one copy. Removing an item that was never added can take another item." : "Checks will then say “not present”.";
      if (!(await ask({ title: `Remove ${what} from ${quoted(name)}?`, text, verb: "Remove", isDestructive: true }))) return;
    }
    const request = () => call("POST", filterPath(name, action), { json: items });
    const answers = (await (action === "check" ? request() : change(request)))[CALLS[action].field];
    if (action === "check" && lines.value !== typed) return;
    const node = describe(action, name, items, answers);
    const expected = answers.slice(0, MOST_SHOWN).map((answer) => (action === "check" ? answer : action === "add"));
    // After a remove, a counting filter may or may not hold another copy.
    shown = action === "remove" && current().counting ? undefined : { node, items: items.slice(0, MOST_SHOWN), expected, state: stateOf(current()) };
    return node;
  }

  onSubmit(form, (button) => act(form, () => run(button.name), `${CALLS[button.name].failure} ${quoted(name)}: `));
  lines.oninput = () => showResult(form);

  return {
    show() {
      for (const action of Object.keys(CALLS)) form.elements[action].hidden = !allows(current(), action);
      form.hidden = Object.keys(CALLS).every((action) => form.elements[action].hidden);
    },

    // A busy filter changes all the time, so a result goes only if its own answers have changed.
    async dropIfOutdated() {
      const result = shown;
      const state = stateOf(current());
      // A window can forget as many items as it gains, which leaves its figures as they were.
      if (!result?.node.isConnected || (result.state === state && current().kind !== "window")) return;
      const reply = await call("POST", filterPath(name, "check"), { json: result.items }).catch(() => null);
      if (!reply || !result.node.isConnected) return;
      result.state = state;
      if (reply.contains.some((answer, i) => answer !== result.expected[i])) showResult(form);
    },
  };
}
