// Actions on a whole filter.

import { act, ask, notify, withProgress } from "./actions.js";
import { call, filterPath } from "./api.js";
import { download, fileNameFor, shellCommand } from "./download.js";
import { dateAfter, duration, plural, quoted, timeLeft } from "./format.js";
import { allows } from "./kinds.js";
import { listLink } from "./list.js";
import { savedKind } from "./preview.js";
import { filterLink, go } from "./route.js";
import { access } from "./session.js";
import { parseExpiry, parseName } from "./values.js";

export const describeExpiry = (seconds) => (seconds === null ? "It stays until it is deleted." : `Deleted in ${duration(seconds)}, on ${dateAfter(seconds)}.`);

export function setUpManage(ui, { name, current, change }) {
  const box = ui.manage;
  const subject = quoted(name);
  const fileName = fileNameFor(name, "bloom");
  const contents = () => (current().inserted === undefined ? "its items" : `its ${plural(current().inserted, "item")}`);
  const leave = (fragment) => box.isConnected && go(fragment, { replace: true });
  let command;

  const actions = {
    download: () => download(box, { path: filterPath(name, "export"), fileName, subject, bytes: current().size_bytes }),

    async rename() {
      const parse = (text) => (text === name ? name : parseName(text, access.prefix));
      const text = "Clients that use the old name will no longer find it.";
      const answer = await ask({ title: `Rename ${subject}`, text, verb: "Rename", field: { label: "New name", value: name, parse } });
      if (!answer || answer.value === name) return;
      const to = answer.value;
      const rename = (replace) => call("POST", filterPath(name, "rename"), { json: { to, replace } });
      try {
        await rename(false);
      } catch (error) {
        if (error.status !== 409 || to.startsWith("source:")) throw error;
        const loss = `That name is in use. Replacing deletes the filter that has it, with all its items, and gives the name to ${subject}.`;
        if (!(await ask({ title: `Replace ${quoted(to)}?`, text: loss, verb: "Replace", isDestructive: true }))) return;
        await rename(true);
      }
      leave(filterLink(to));
      notify(`Renamed ${subject} to ${quoted(to)}.`);
    },

    async expiry() {
      const left = current().ttl_seconds;
      const text = `When the time is up, the server deletes the whole filter.${left ? ` It now has ${timeLeft(left)} left.` : ""}`;
      // A blank is refused, so that a stray Enter does not lift an expiry.
      const parse = (typed) => {
        if (typed.trim() === "") throw new Error("Give a time such as 24h or 7d, or type never.");
        return parseExpiry(typed);
      };
      const field = { label: "Delete it after", placeholder: "24h, 7d or never", parse, describe: describeExpiry };
      const answer = await ask({ title: `Expiry of ${subject}`, text, verb: "Set expiry", field });
      if (!answer) return;
      await call("PATCH", filterPath(name), { json: { ttl_seconds: answer.value } });
      notify(answer.value === null ? `${subject} no longer expires.` : `${subject} will be deleted on ${dateAfter(answer.value)}.`);
    },

    async clear() {
      const text = `The filter forgets ${contents()}, and keeps its name and settings. This cannot be undone.`;
      if (!(await ask({ title: `Clear ${subject}?`, text, verb: "Clear", isDestructive: true }))) return;
      await change(() => call("PUT", filterPath(name, "clear")));
      notify(`Cleared ${subject}.`);
    },

    async delete() {
      const text = `The filter and ${contents()} go for good. This cannot be undone.`;
      if (!(await ask({ title: `Delete ${subject}?`, text, verb: "Delete", isDestructive: true }))) return;
      await call("DELETE", filterPath(name));
      leave(listLink);
      notify(`Deleted ${subject}.`);
    },
  };

  async function restore(file) {
    const kind = await savedKind(file);
    if (kind === "backup") throw new Error(`${file.name} is a backup of many filters. Restore it on the Backup page.`);
    if (!kind) throw new Error(`${file.name} is not a downloaded filter.`);
    const text = `The filter in ${file.name} takes the place of this one. This one’s settings, its expiry and ${contents()} go for good.`;
    if (!(await ask({ title: `Replace ${subject}?`, text, verb: "Replace", isDestructive: true }))) return;
    await change(() => withProgress(box, `Restoring ${subject}`, file.size, (progress) =>
      call("PUT", filterPath(name, "import"), { query: { replace: true }, file, ...progress })));
    return `Restored ${subject} from ${file.name}.`;
  }

  for (const [verb, action] of Object.entries(actions)) {
    ui[verb].onclick = () => act(box, action, `Cannot ${verb === "expiry" ? "set the expiry of" : verb} ${subject}: `);
  }
  ui.restore.onclick = () => ui.restoreFile.click();
  ui.restoreFile.onchange = ({ target }) => {
    const [file] = target.files;
    target.value = "";
    if (file) act(box, () => restore(file), `Cannot restore ${subject}: `);
  };

  return {
    show() {
      const verbs = [...Object.keys(actions), "restore"];
      for (const verb of verbs) ui[verb].hidden = !allows(current(), verb);
      box.hidden = verbs.every((verb) => ui[verb].hidden);
      if (!ui.download.hidden) command ??= box.appendChild(shellCommand(filterPath(name, "export"), fileName));
    },
  };
}
