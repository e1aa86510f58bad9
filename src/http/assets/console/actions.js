// Running what the user asks for, and showing how it went.

import { byId, instantiate, setTone } from "./dom.js";
import { size } from "./format.js";
import { refreshNow } from "./route.js";

// A quick server answers before the second click of a double click, so being busy is not enough.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

let noticeTimer;

// For news that outlives its view. Bad news stays until it is dismissed.
export function notify(text, tone = "good") {
  const notice = setTone(byId("notice"), tone);
  notice.hidden = false;
  notice.firstChild.textContent = text;
  clearTimeout(noticeTimer);
  if (tone === "good") noticeTimer = setTimeout(dismissNotice, 5000);
}

export function dismissNotice() {
  byId("notice").hidden = true;
}
byId("notice").lastChild.onclick = dismissNotice;

export function showResult(box, content = "", tone = undefined) {
  setTone(box.querySelector("output"), content && tone).replaceChildren(content);
}

export function clearResults() {
  for (const output of document.querySelectorAll("main output")) setTone(output).replaceChildren();
}

// Runs one action at a time in `box`, whose output gets the text or the node that the action
// resolves to, or its error. `failure` starts the text of an error.
export async function act(box, action, failure = "") {
  if (box.getAttribute("aria-busy") === "true") return;
  box.setAttribute("aria-busy", "true");
  showResult(box);
  let content, tone;
  try {
    content = await action();
    if (typeof content === "string") tone = "good";
  } catch (error) {
    [content, tone] = [failure + error.message, "bad"];
  }
  box.removeAttribute("aria-busy");
  if (box.isConnected) showResult(box, content, tone);
  else if (tone) notify(content, tone);
  refreshNow();
}

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle(event.submitter);
  });
}

// Says under the input what its text means, or why it is refused. Gives undefined if it is refused.
export function readField(input, parse, describe = () => "") {
  let value, note;
  try {
    value = parse(input.value);
    note = describe(value);
  } catch (error) {
    note = error.message;
  }
  input.setAttribute("aria-invalid", value === undefined);
  input.nextElementSibling.textContent = note;
  return value;
}

// Resolves to true if the user agrees, or with a `field` to `{value}`, and to false otherwise.
export function ask({ title, text, verb, isDestructive = false, field }) {
  const ui = instantiate("question");
  const dialog = ui.root.firstElementChild;
  const form = dialog.firstElementChild;
  const input = form.elements.answer;
  const read = () => readField(input, field.parse, field.describe);
  ui.title.textContent = title;
  ui.text.textContent = text;
  Object.assign(ui.confirm, { textContent: verb, className: isDestructive ? "danger" : "primary" });
  if (field) {
    ui.label.textContent = field.label;
    Object.assign(input, { value: field.value ?? "", placeholder: field.placeholder ?? "", oninput: read });
  } else {
    ui.field.remove();
  }
  document.body.append(dialog);
  dialog.showModal();
  input.select();
  return new Promise((resolve) => {
    ui.cancel.onclick = () => dialog.close();
    dialog.onclose = () => {
      dialog.remove();
      resolve(false);
    };
    onSubmit(form, () => {
      const value = field && read();
      if (field && value === undefined) return;
      dialog.close();
      resolve(field ? { value } : true);
    });
  });
}

// Shows a bar and a Stop button in `box` while `work` runs, and takes them away however it ends.
// `work` gets `{signal, onProgress}`. `total` is in bytes, and may be unknown.
export async function withProgress(box, label, total, work) {
  const ui = instantiate("transfer");
  const row = ui.root.firstElementChild;
  const stopper = new AbortController();
  const onProgress = (bytes) => {
    ui.text.textContent = `${label}: ${size(bytes)}${total >= bytes ? ` of ${size(total)}` : ""}`;
    // The bar is never full, because the server may yet refuse what has been sent.
    if (total) row.querySelector("progress").value = 0.97 * Math.min(1, bytes / total);
  };
  ui.stop.onclick = () => stopper.abort();
  onProgress(0);
  if (box.isConnected) box.querySelector("output").before(row);
  else byId("tray").prepend(row);
  try {
    return await work({ signal: stopper.signal, onProgress });
  } finally {
    row.remove();
  }
}

// Transfers go on in the tray. Open questions were about the old view, and count as cancelled.
export function leaveView() {
  byId("tray").prepend(...document.querySelectorAll("main .transfer"));
  for (const dialog of document.querySelectorAll("dialog.question")) dialog.close();
}

addEventListener("beforeunload", (event) => document.querySelector(".transfer") && event.preventDefault());
