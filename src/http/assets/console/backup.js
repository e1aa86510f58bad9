// Backing up and restoring the whole server.

import { act, ask, onSubmit, showResult, withProgress } from "./actions.js";
import { call, filterPath } from "./api.js";
import { instantiate, onFiles } from "./dom.js";
import { download, shellCommand } from "./download.js";
import { plural, quoted, size } from "./format.js";
import { savedKind } from "./preview.js";
import { figures } from "./server.js";
import { access, may } from "./session.js";
import { parseName } from "./values.js";

const CLASHES = {
  "": "If a name is in use, nothing is restored.",
  replace: "A filter on the server that has the same name as one in the file is replaced, and its items go for good.",
  merge: "A filter on the server that has the same name as one in the file gains that one’s items. This cannot be undone.",
};

function setUpRestore(ui) {
  const form = ui.restore;
  const { clash, filter } = form.elements;
  let file, kind;

  function setFile(newFile, newKind) {
    [file, kind] = [newFile, newKind];
    ui.fileName.textContent = file ? `${file.name} (${size(file.size)})` : "Choose a file, or drop one here";
    ui.name.hidden = kind !== "filter";
    ui.merge.disabled = kind === "filter";
    clash.value = "";
  }

  async function choose(files) {
    setFile();
    if (files.length > 1) throw new Error("Choose one file at a time.");
    const saved = await savedKind(files[0]);
    if (!saved) throw new Error(`${files[0].name} is neither a backup nor a downloaded filter. To load a list of items, open a filter.`);
    setFile(files[0], saved);
    const stem = file.name.replace(/\.[^.]*$/, "");
    filter.value = stem.startsWith(access.prefix) ? stem : access.prefix;
  }

  async function restore() {
    const name = kind === "filter" && parseName(filter.value, access.prefix);
    const subject = file.name + (name ? ` as ${quoted(name)}` : "");
    const text = `${CLASHES[clash.value]} Other filters stay as they are.`;
    if (!(await ask({ title: `Restore ${subject}?`, text, verb: "Restore", isDestructive: clash.value !== "" }))) return;
    const query = clash.value ? { [clash.value]: true } : {};
    const reply = await withProgress(form, `Restoring ${subject}`, file.size, (progress) =>
      call("PUT", name ? filterPath(name, "import") : "restore", { query, file, ...progress })).catch((error) => {
      const { restored, not_merged: left } = error.reply;
      if (!left) throw error;
      const causes = left.slice(0, 5).map((one) => `${quoted(one.name)}: ${one.error}.`).join(" ");
      throw new Error(`${plural(restored, "filter")} went in, and ${plural(left.length, "filter")} could not be merged. ${causes}`);
    });
    setFile();
    return name ? `Restored ${subject}.` : `Restored ${plural(reply.restored, "filter")} from ${subject}.`;
  }

  onFiles(ui.drop, (files) => act(form, () => choose(files)));
  onSubmit(form, () => (file ? act(form, restore, `Restoring ${file.name} did not finish: `) : showResult(form, "Choose a file first.", "bad")));
  setFile();
}

export function backupView() {
  const ui = instantiate("backup-view");
  const fileName = `bloomsrv-${new Date().toISOString().slice(0, 10)}.backup`;
  const scope = access.prefix ? `every filter whose name starts with ${quoted(access.prefix)}` : "every filter on the server";
  ui.scope.textContent = `One checksummed file with ${scope}, and the name and expiry of each. Writes go on while it is made.`;
  ui.save.hidden = !may("export");
  ui.restore.hidden = !may("manage");
  ui.save.append(shellCommand("backup", fileName));
  ui.download.onclick = () => act(ui.save, () => download(ui.save, { path: "backup", fileName, subject: "the backup", bytes: figures.used }), "Cannot download the backup: ");
  setUpRestore(ui);
  return { root: ui.root, title: "Backup" };
}
