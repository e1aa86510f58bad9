// Gives a test its own server and browser tab, over TLS or behind a proxy with a path prefix.
const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");

const PREFIX = "/tools/bloom";
const ALL = ["read", "write", "export", "manage"];
const TOKENS = [
  { name: "admin", prefix: "", rights: ALL },
  { name: "ads", prefix: "ads:", rights: ["read", "write"] },
  { name: "ads-owner", prefix: "ads:", rights: ALL },
  { name: "edge", prefix: "", rights: ["export"] },
].map((entry) => ({ ...entry, token: `${entry.name}-example-token` }));
const tokenOf = (name) => TOKENS.find((entry) => entry.name === name).token;

// Serves `target()` under PREFIX, and nothing else.
async function startProxy(target) {
  const proxy = http.createServer((request, response) => {
    if (!request.url.startsWith(`${PREFIX}/`)) return response.writeHead(404).end();
    const options = { path: request.url.slice(PREFIX.length), method: request.method, headers: request.headers };
    const upstream = http.request(target(), options, (reply) => {
      reply.on("error", () => response.destroy()).pipe(response.writeHead(reply.statusCode, reply.headers));
    });
    upstream.on("error", () => response.headersSent || response.writeHead(502).end("<h1>Bad Gateway</h1>"));
    request.pipe(upstream);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return proxy;
}

async function startServer(binary, options) {
  const server = spawn(binary, ["--threads", "1", "--log-level", "error", "--sync", "second", ...options]);
  let log = "";
  server.stderr.on("data", (text) => (log += text));
  const [line] = await Promise.race([once(server.stdout, "data"), once(server, "close")]);
  assert.ok(Buffer.isBuffer(line), `The server did not start: ${log}`);
  return Object.assign(server, { url: String(line).trim().split(" ").at(-1) });
}

// `scratch` holds cert.pem and key.pem. A test may set `maxMemory` and `hasTokens`.
async function runTest(test, { browser, binary, scratch, screenshots, mode }) {
  const { maxMemory = "1GiB", hasTokens = true } = test;
  const folder = fs.mkdtempSync(path.join(scratch, "test-"));
  const writeTokens = (tokens) => fs.writeFileSync(`${folder}/access.json`, JSON.stringify(tokens), { mode: 0o600 });
  let server;
  const proxy = mode === "proxy" && (await startProxy(() => server.url));
  const proxyOrigin = proxy && `http://127.0.0.1:${proxy.address().port}`;
  const options = [
    "--data-dir", `${folder}/data`, "--max-memory", maxMemory,
    ...(hasTokens ? ["--access-file", `${folder}/access.json`] : []),
    ...(proxy ? ["--allow-origin", proxyOrigin] : ["--tls-cert", `${scratch}/cert.pem`, "--tls-key", `${scratch}/key.pem`]),
  ];
  const context = await browser.newContext({ viewport: { width: 1200, height: 800 }, ignoreHTTPSErrors: true });
  const page = await context.newPage();
  try {
    writeTokens(TOKENS);
    server = await startServer(binary, ["--port", "0", ...options]);
    const url = proxy ? `${proxyOrigin}${PREFIX}/` : `${server.url}/`;
    const faults = [];
    const requests = [];
    page.setDefaultTimeout(10000);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() !== "error" || message.text().startsWith("Failed to load resource") || faults.push(message.text()));
    page.on("request", (request) => {
      if (request.url().startsWith(url)) requests.push(`${request.method()} ${request.url().slice(url.length)}`);
      else if (!request.url().startsWith("blob:")) faults.push(`A request went to ${request.url()}`);
    });

    const t = {
      page, url, requests, mode, tokenOf,
      pid: () => server.pid,
      async api(method, target, data) {
        const headers = hasTokens ? { Authorization: `Bearer ${tokenOf("admin")}` } : {};
        const response = await context.request.fetch(`${server.url}/${target}`, { method, data, headers: typeof data === "string" ? { ...headers, "Content-Type": "text/plain" } : headers });
        return { status: response.status(), ...(await response.json()) };
      },
      async create(name, fields) {
        const reply = await t.api("POST", "filters", { name, item_count: 1000, false_positive_rate: 0.001, ...fields });
        assert.equal(reply.status, 200, reply.error);
      },
      // Opens the console as one who signed in earlier.
      async open(fragment = "", name = "admin") {
        if (hasTokens) await page.addInitScript((token) => sessionStorage.setItem(`token ${location.pathname}`, token), tokenOf(name));
        await page.goto(url + fragment);
      },
      visit: (fragment) => page.goto(url + fragment),
      shows: (selector, hasText) => page.locator(selector, { hasText }).filter({ visible: true }).first().waitFor(),
      hides: (selector, hasText) => page.locator(selector, { hasText }).first().waitFor({ state: "hidden" }),
      press: (text, within = "main") => page.locator(`${within} :is(button, a):text-is("${text}")`).click(),
      answer: (text) => t.press(text, "dialog[open]"),
      buttons: () => page.locator("main button:visible").allTextContents(),
      // The page refreshes when it comes into view, which spares a test the wait.
      refresh: () => page.evaluate(() => document.dispatchEvent(new Event("visibilitychange"))),
      async download(button) {
        const [download] = await Promise.all([page.waitForEvent("download"), t.press(button)]);
        return { name: download.suggestedFilename(), mimeType: "application/octet-stream", buffer: fs.readFileSync(await download.path()) };
      },
      shoot: (name, fullPage = true) => page.screenshot({ path: `${screenshots}/${name}.png`, fullPage }),
      revoke(name) {
        writeTokens(TOKENS.filter((entry) => entry.name !== name));
        server.kill("SIGHUP");
      },
      stop: () => server.kill() && once(server, "exit"),
      restart: async () => (server = await startServer(binary, ["--port", new URL(server.url).port, ...options])),
    };
    await test.run(t);
    assert.deepEqual(faults, []);
  } catch (error) {
    await page.screenshot({ path: `${screenshots}/failed-${mode}-${test.name.replace(/\W+/g, "-")}.png`, fullPage: true });
    throw error;
  } finally {
    await context.close();
    server?.kill("SIGKILL");
    if (proxy) proxy.close().closeAllConnections();
  }
}

const lines = (start, count) => Array.from({ length: count }, (_, i) => `${start}${i}\n`).join("");
const file = (name, content) => ({ name, mimeType: "application/octet-stream", buffer: Buffer.from(content) });
const part = (name) => `[data-part=${name}]`;

module.exports = { runTest, lines, file, part };
