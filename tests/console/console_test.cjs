// Usage: node console_test.cjs BLOOMSRV CHROMIUM SCRATCH SCREENSHOTS [PATTERN]
// Runs each test whose name matches, over TLS and behind a proxy. SCRATCH has cert.pem and key.pem.
const { chromium } = require("playwright-core");
const { runTest } = require("./harness.cjs");

const [binary, executablePath, scratch, screenshots, pattern = ""] = process.argv.slice(2);
const tests = ["access", "create", "filter", "files", "list", "health"]
  .flatMap((topic) => require(`./${topic}_cases.cjs`))
  .filter(({ name }) => new RegExp(pattern).test(name));

(async () => {
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", "--ignore-certificate-errors"] });
  await Promise.all(["tls", "proxy"].map(async (mode) => {
    for (const test of tests.filter(({ only = mode }) => only === mode)) {
      const start = Date.now();
      try {
        await runTest(test, { browser, binary, scratch, screenshots, mode });
        console.log(`ok    ${mode}: ${test.name} (${Date.now() - start} ms)`);
      } catch (error) {
        console.error(`FAIL  ${mode}: ${test.name}\n`, error);
        process.exitCode = 1;
      }
    }
  }));
  await browser.close();
})();
