// Usage: node rebinding_test.cjs PORT CHROMIUM. The server on that port has no token, and was
// started with --allow-host friend.test. Chromium resolves every .test name to it.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const [port, executablePath] = process.argv.slice(2);

// The statuses of a list, a disguised list and a create that a page under this name sends.
async function statusesFrom(browser, name) {
  const page = await browser.newPage();
  // Any reply, even a refusal, gives a page with this origin. It has to come from the server:
  // Chromium takes a made-up page to be public, and blocks its requests to loopback by itself.
  await page.goto(`http://${name}:${port}/healthz`);
  return page.evaluate(async (filter) => {
    const disguise = { "User-Agent": "curl/8", "Accept-Language": "*" };
    const replies = await Promise.all([
      fetch("/filters"),
      fetch("/filters", { headers: disguise, referrerPolicy: "no-referrer" }),
      fetch(`/filters/${filter}`, { method: "PUT", body: '{"item_count":1,"hash_count":1}' }),
    ]);
    return replies.map((reply) => reply.status);
  }, name);
}

(async () => {
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP *.test 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args });
  try {
    assert.deepEqual(await statusesFrom(browser, "rebound.test"), [403, 403, 403]);
    for (const name of ["friend.test", "localhost", "127.0.0.1"]) {
      assert.deepEqual(await statusesFrom(browser, name), [200, 200, 201], name);
    }
    console.log("rebinding: ok");
  } finally {
    await browser.close();
  }
})();
