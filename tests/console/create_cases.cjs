const assert = require("node:assert/strict");
const { part } = require("./harness.cjs");

// A null stands for a refusal.
const MEANINGS = {
  parseCount: {
    "1M": 1e6, "1.1k": 1100, "1,000,000": 1e6, "1 000": 1000, "1e6": 1e6, "2 billion": 2e9, " 42 ": 42,
    "1.000": null, "1,5M": null, "1.5": null, "0": null, "-1": null, "1MB": null, "": null, "5T": null, "0x10": null,
  },
  parseRate: {
    "0.1%": 0.001, "0.07 %": 0.0007, ".001": 0.001, "1e-9": 1e-9, "1 in 1,000": 0.001, "1/1M": 1e-6,
    "1": null, "100%": null, "0": null, "0,1%": null, "1 in 0": null, "%": null, "1e-16": null,
  },
  parseDuration: {
    "24h": 86400, "1h 30m": 5400, "1.1h": 3960, "90 seconds": 90, "2 Weeks": 1209600, "7D": 604800,
    "24": null, "1M": null, "1 month": null, "500ms": null, "0.5s": null, "1h 30": null, "1,5h": null, "-1h": null, "11y": null,
  },
};

module.exports = [{
  name: "creating",
  async run(t) {
    const { page } = t;
    const fill = async (fields) => {
      for (const [name, value] of Object.entries(fields)) await page.fill(`main [name=${name}]`, value);
    };
    const showsPlan = async (query) => {
      const mebibytes = (await t.api("GET", `plan?item_count=1e6&false_positive_rate=0.001&${query}`)).size_bytes / 2 ** 20;
      await t.shows(part("size"), `${+mebibytes.toPrecision(3)} MiB`);
    };
    const create = async (name) => {
      await fill({ name });
      await page.dblclick("main button.primary");
      await t.shows("main h1", name);
      return t.api("GET", `filters/${name}`);
    };

    await t.open("#create", "ads-owner");
    const meanings = await page.evaluate(async (table) => {
      const values = await import(new URL("console/values.js", location.href));
      for (const [parser, cases] of Object.entries(table)) {
        for (const text of Object.keys(cases)) cases[text] = await Promise.resolve(text).then(values[parser]).catch(() => null);
      }
      return table;
    }, MEANINGS);
    assert.deepEqual(meanings, MEANINGS);

    await showsPlan("kind=bloom");
    await page.check("[value=cuckoo]");
    await showsPlan("kind=cuckoo");
    await t.shows("main small", "Lowered to 1 in 1000 trillion");
    await page.check("[name=counting]");
    await showsPlan("kind=cuckoo&counting=true");
    await fill({ item_count: "5B" });
    await t.shows(part("warning"), "does not fit");

    await page.check("[value=window]");
    await fill({ name: "other", item_count: "1M", false_positive_rate: "0.1%", window_seconds: "24" });
    await t.press("Create");
    await t.shows("main small", "Add a unit");
    await t.shows("main small", "start with “ads:”");
    await t.shows(part("size"), "–");
    await fill({ name: "ads:daily", window_seconds: "24h", ttl_seconds: "7d" });
    await showsPlan("kind=window&window_seconds=86400");
    if (t.mode === "tls") await t.shoot("create");
    await page.uncheck("[name=renew]");
    const daily = await create("ads:daily");
    assert.deepEqual([daily.kind, daily.item_count, daily.false_positive_rate, daily.window_seconds, daily.renew], ["window", 1e6, 0.001, 86400, false]);
    await t.shows(part("settings"), "Keeps an item for 1 day");
    await t.shows(part("timeLeft"), /^(7 days|6 days 23 hours)$/);

    // The next filter inherits nothing.
    await page.goBack();
    await page.check("[name=fixed]");
    const plain = await create("ads:plain");
    assert.deepEqual([plain.kind, plain.window_seconds, plain.ttl_seconds, plain.expansion], ["bloom", null, null, 0]);
    assert.equal(t.requests.filter((request) => request === "POST filters").length, 2);

    await t.press("Create", "header");
    await fill({ name: "ads:plain" });
    await t.press("Create");
    await t.shows("main output", /Cannot create “ads:plain”.*in use/);
  },
}];
