// The place in the console is the URL's fragment, which a proxy's prefix does not affect.

export const place = () => new URLSearchParams(location.hash.slice(1));
export const link = (fields) => `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
export const filterLink = (name) => link({ filter: name });

// With `replace`, Back skips the place that is being left.
export function go(fragment, { replace = false } = {}) {
  location[replace ? "replace" : "assign"](fragment);
}

export function refreshNow() {
  dispatchEvent(new Event("refresh"));
}
