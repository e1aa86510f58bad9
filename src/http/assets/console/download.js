// Saving an export or a backup as a file. A link cannot carry a token, so with one the page fetches.

import { withProgress } from "./actions.js";
import { authorization, errorFrom, storedToken } from "./api.js";
import { element, instantiate } from "./dom.js";
import { size } from "./format.js";

// Above this a file goes straight to disk, in browsers that allow it.
const LARGE_BYTES = 256 * 2 ** 20;

export const fileNameFor = (name, extension) => `${name.replace(/[^\p{L}\p{N}._-]+/gu, "_").replace(/^[.-]/, "_").slice(0, 100)}.${extension}`;

// The same download as a shell command, which never shows the token.
export function shellCommand(path, fileName) {
  const ui = instantiate("command");
  const url = new URL(path, location.href).href.replaceAll("'", "%27");
  ui.text.textContent = `curl -f ${storedToken() === null ? "" : '-H "Authorization: Bearer $BLOOMSRV_TOKEN" '}-o ${fileName} '${url}'`;
  return ui.root.firstElementChild;
}

const saveLink = (href, download) => element("a", { href, download }).click();

// `bytes` is an estimate, or undefined. Resolves to a message, or to nothing if the user backs out.
export async function download(box, { path, fileName, subject, bytes }) {
  if (storedToken() === null) {
    saveLink(path, fileName);
    return `Your browser is saving ${subject} as ${fileName}.`;
  }
  let target;
  if (!(bytes <= LARGE_BYTES) && window.showSaveFilePicker) {
    try {
      target = await window.showSaveFilePicker({ suggestedName: fileName });
    } catch (error) {
      if (error.name === "AbortError") return;
    }
  }
  return withProgress(box, `Downloading ${subject}`, bytes, async ({ signal, onProgress }) => {
    let received = 0;
    const counter = new TransformStream({
      transform(chunk, output) {
        onProgress((received += chunk.length));
        output.enqueue(chunk);
      },
    });
    try {
      const response = await fetch(path, { headers: authorization(), signal });
      if (!response.ok) throw errorFrom(response.status, await response.text());
      const body = response.body.pipeThrough(counter);
      if (target) {
        await body.pipeTo(await target.createWritable());
      } else {
        const url = URL.createObjectURL(await new Response(body).blob());
        saveLink(url, fileName);
        setTimeout(() => URL.revokeObjectURL(url), 60000);
      }
    } catch (error) {
      if (signal.aborted) throw new Error("you stopped it.", { cause: error });
      if (error.status !== undefined) throw error;
      box.querySelector(".command").open = true;
      throw new Error(`the transfer broke after ${size(received)}. If the file is too large for this browser, use the shell command.`, { cause: error });
    }
    return `Downloaded ${subject} as ${target?.name ?? fileName} (${size(received)}).`;
  });
}
