// Loading a file: its preview, the choice of a column, and the upload.

import { act, onSubmit, showResult, withProgress } from "./actions.js";
import { call, filterPath } from "./api.js";
import { element, onFiles } from "./dom.js";
import { count, plural, quoted, size } from "./format.js";
import { guessOptions, readHead, readRows } from "./preview.js";

const ROWS_SHOWN = 5;
const PROMPT = "Choose a file, or drop one here";

export function setUpLoad(ui, { name, change }) {
  const form = ui.load;
  const fields = form.elements;
  let file, head;
  // The parameters that make the server read what the preview shows, or undefined if it shows no item.
  let query;

  function reset() {
    file = head = query = undefined;
    ui.fileName.textContent = PROMPT;
    ui.choices.hidden = true;
  }

  function showTable(columns, rows, chosen) {
    const cell = (tag, text, i) => element(tag, { className: i === chosen ? "chosen" : "", onclick: () => pick(columns[i].key) }, (text ?? "").slice(0, 200));
    ui.preview.classList.toggle("pick", columns.length > 1);
    ui.preview.replaceChildren(
      element("tr", {}, ...columns.map(({ label }, i) => cell("th", label, i))),
      ...rows.slice(0, ROWS_SHOWN).map((row) => element("tr", {}, ...columns.map((_, i) => cell("td", row[i], i)))));
  }

  function pick(key) {
    fields.column.value = key;
    showPreview();
  }

  function showPreview() {
    const [format, delimiter, charset] = [fields.format.value, fields.delimiter.value, fields.charset.value];
    const comment = format === "json" ? "" : fields.comment.value;
    const isSkipValid = /^\d*$/.test(fields.skip.value.trim());
    const { columns, rows, skip } = readRows(head, { format, delimiter, charset, comment, header: fields.header.checked, skip: isSkipValid ? Number(fields.skip.value) : 0 });
    const chosen = Math.max(0, columns.findIndex(({ key }) => key === fields.column.value));
    fields.column.replaceChildren(...columns.map(({ key, label }, i) => element("option", { value: key, selected: i === chosen }, label)));
    fields.skip.setAttribute("aria-invalid", !isSkipValid);
    ui.column.hidden = columns.length < 2;
    ui.header.hidden = ui.delimiter.hidden = format !== "csv";
    ui.comment.hidden = format === "json";
    showTable(columns, rows, chosen);

    const items = rows.map((row) => (fields.trim.checked ? row[chosen]?.trim() : row[chosen])).filter(Boolean);
    let note = `The first items will be ${items.slice(0, 3).map((item) => quoted(item.slice(0, 60))).join(", ")}.`;
    if (charset === "" && items.some((item) => item.includes("\ufffd"))) note += " The file is not UTF-8, so pick its character set under More options.";
    if (items.length === 0) note = "These choices find no items at the start of the file.";
    ui.firstItems.textContent = isSkipValid ? note : "Give the lines to skip as a whole number.";
    const parameters = { format, column: columns[chosen]?.key, delimiter: format === "csv" && delimiter, comment, skip, charset, trim: fields.trim.checked };
    query = isSkipValid && (items.length > 0 || head.isCut) ? Object.entries(parameters).filter(([, value]) => value) : undefined;
  }

  async function choose(files) {
    reset();
    if (files.length > 1) throw new Error("choose one file at a time.");
    head = await readHead(files[0]);
    [file] = files;
    const { header, skip, ...choices } = guessOptions(head, file.name);
    for (const [field, value] of Object.entries({ ...choices, skip: skip || "", column: "" })) fields[field].value = value;
    fields.header.checked = header;
    fields.trim.checked = true;
    ui.fileName.textContent = `${file.name} (${size(file.size)})`;
    ui.choices.hidden = false;
    showPreview();
  }

  const describe = () => call("GET", filterPath(name)).catch(() => ({}));

  // The server's own errors say how many items went in. A proxy may drop such an early reply, and
  // then the filter's figures have to tell.
  async function explain(error, before, sent) {
    if (/went in$/.test(error.message)) return `${error.message}.`;
    if (error.status !== 0) return `${error.message}; no items went in.`;
    const after = await describe();
    const gain = after.inserted - before.inserted;
    const fate = gain >= 0 ? `The filter has gained ${plural(gain, "item")}${after.full ? ", and is full" : ""}.` : "Some of its items may have gone in.";
    return `${error.message} after ${size(sent)} of ${size(file.size)} was sent. ${fate}`;
  }

  async function upload() {
    const label = `${file.name} into ${quoted(name)}`;
    if (!query) throw new Error(`Cannot load ${label}. ${ui.firstItems.textContent}`);
    let sent = 0;
    ui.choices.hidden = true;
    const before = await describe();
    try {
      const reply = await withProgress(form, `Loading ${label}`, file.size, ({ signal, onProgress }) =>
        call("PUT", filterPath(name, "load"), { query, file, signal, onProgress: (bytes) => onProgress((sent = bytes)) }));
      reset();
      const skipped = reply.skipped > 0 ? `, and ${plural(reply.skipped, "row")} skipped` : "";
      const first = reply.first === null ? "" : ` The first was ${quoted(reply.first.slice(0, 200))}.`;
      return `Loaded ${label}: ${plural(reply.items, "item")}, ${count(reply.added)} of them new${skipped}.${first}`;
    } catch (error) {
      ui.choices.hidden = false;
      throw new Error(`Loading ${label} did not finish. ${await explain(error, before, sent)}`, { cause: error });
    }
  }

  onFiles(ui.drop, (files) => act(form, () => choose(files), `Cannot load ${files[0].name} into ${quoted(name)}: `));
  onSubmit(form, () => file && act(form, () => change(upload)));
  ui.choices.oninput = showPreview;
  fields.cancel.onclick = () => {
    reset();
    showResult(form);
  };
  reset();
}
