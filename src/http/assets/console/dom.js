// Whatever comes from the server or the user reaches the page as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, properties).append(...children);
  return node;
}

// A copy of a template, as `root`, and its elements by their data-part.
export function instantiate(id) {
  const root = byId(id).content.cloneNode(true);
  const parts = [...root.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]);
  return { root, ...Object.fromEntries(parts) };
}

// Text that is selected stays as it is, so that it can be copied.
export function setText(node, text) {
  if (node.textContent === text) return;
  const selection = getSelection();
  if (node.textContent !== "" && !selection.isCollapsed && selection.containsNode(node, true)) return;
  node.textContent = text;
}

// `tone` is "good", "warn", "bad", or nothing for plain.
export function setTone(node, tone) {
  if (tone) node.dataset.tone = tone;
  else delete node.dataset.tone;
  return node;
}

export const badge = (text, tone) => setTone(element("span", { className: "badge" }, text), tone);

// Gives `parent` one child for each entry of the map. A child whose key stays is never moved or
// replaced, which keeps its focus and selection, so keys that stay must keep their order.
export function syncChildren(parent, entries, make, update) {
  for (const child of [...parent.children]) if (!entries.has(child.dataset.key)) child.remove();
  let next = parent.firstElementChild;
  for (const [key, value] of entries) {
    let child = next;
    if (next?.dataset.key === key) next = next.nextElementSibling;
    else (child = parent.insertBefore(make(key), next)).dataset.key = key;
    update(child, value);
  }
}

// Calls `use` with the files that are chosen in the zone's input, or dropped on the zone.
export function onFiles(zone, use) {
  zone.querySelector("input").onchange = ({ target }) => {
    if (target.files.length > 0) use([...target.files]);
    target.value = "";
  };
  zone.ondragover = () => zone.classList.add("hover");
  zone.ondragleave = () => zone.classList.remove("hover");
  zone.ondrop = ({ dataTransfer }) => {
    zone.classList.remove("hover");
    if (dataTransfer.files.length > 0) use([...dataTransfer.files]);
  };
}

// A near miss must not make the browser leave the page to show the file.
for (const type of ["dragover", "drop"]) {
  document.addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
