// Calls to the server. Every path is relative, so the page works under a proxy's prefix.

// `status` is 0 if the server gave no reply, and `reply` is the error's JSON.
export class ApiError extends Error {
  constructor(status, message, reply = {}) {
    super(message);
    Object.assign(this, { status, reply });
  }
}

export const storedToken = () => sessionStorage.getItem(`token ${location.pathname}`);

// The key has the path, because one proxy may have several servers behind it.
export function storeToken(token) {
  if (token === null) sessionStorage.removeItem(`token ${location.pathname}`);
  else sessionStorage.setItem(`token ${location.pathname}`, token);
}

export const authorization = (token = storedToken()) => (token === null ? {} : { Authorization: `Bearer ${token}` });

export function filterPath(name, action) {
  // A URL takes these for folders, however they are encoded.
  if (name === "." || name === "..") throw new ApiError(404, `Filter '${name}' not found`);
  return `filters/${encodeURIComponent(name)}${action ? `/${action}` : ""}`;
}

export function errorFrom(status, text) {
  try {
    const reply = JSON.parse(text);
    if (typeof reply.error === "string") return new ApiError(status, reply.error, reply);
  } catch {
    // The reply is a proxy's own page.
  }
  return new ApiError(status >= 502 && status <= 504 ? 0 : status, `A proxy answered for the server, with HTTP ${status}`);
}

// Resolves to the finished XMLHttpRequest, which unlike fetch reports an upload's progress.
export function send(method, path, { query, json, file, token, signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const parameters = String(new URLSearchParams(query));
    request.open(method, parameters === "" ? path : `${path}?${parameters}`);
    for (const header of Object.entries(authorization(token))) request.setRequestHeader(...header);
    if (json || file) request.setRequestHeader("Content-Type", file ? "application/octet-stream" : "application/json");
    if (onProgress) request.upload.onprogress = ({ loaded }) => onProgress(loaded);
    signal?.addEventListener("abort", () => request.abort());
    request.timeout = method === "GET" ? 8000 : 0;
    request.onabort = () => reject(new ApiError(0, "You stopped it"));
    request.onerror = request.ontimeout = () => reject(new ApiError(0, file ? "The connection broke" : "The server cannot be reached"));
    request.onload = () => (request.status < 300 ? resolve(request) : reject(errorFrom(request.status, request.responseText)));
    request.send(file ?? (json && JSON.stringify(json)));
  });
}

export const call = async (...request) => JSON.parse((await send(...request)).responseText);
