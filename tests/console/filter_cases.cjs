const assert = require("node:assert/strict");
const { part } = require("./harness.cjs");

const hostile = '<img src=x onerror="document.title=1">/?#%&+\'';
const result = `${part("items")} output`;

module.exports = [{
  name: "items and their results",
  async run(t) {
    const { page } = t;
    const path = `filters/${encodeURIComponent(hostile)}`;
    await t.create(hostile, { kind: "cuckoo", counting: true });
    await t.open();
    await page.click(".filters a");
    await page.fill("textarea", "<b>ann</b>\nbob");
    assert.equal(await page.textContent("main h1"), hostile);

    // The second click comes long after the server's answer.
    await page.hover("[name=add]");
    for (const clickCount of [1, 2]) {
      await page.mouse.down({ clickCount });
      await page.mouse.up({ clickCount });
      await t.shows(result, `2 of 2 items added to “${hostile}”`);
    }
    assert.equal((await t.api("GET", path)).inserted, 2);
    assert.equal(await page.locator("main img, main b").count(), 0);

    await page.fill("textarea", "bob\nzoe");
    await t.hides(result);
    await t.press("Check");
    await t.shows(result, /bobprobably presentzoenot present/);
    // Another client's add outdates the result only if it changes an answer.
    await t.api("POST", `${path}/add`, ["eve"]);
    await Promise.all([page.waitForResponse(/check$/), t.refresh()]);
    await t.shows(result, "zoe");
    await t.api("POST", `${path}/add`, ["zoe"]);
    await t.refresh();
    await t.hides(result);

    await t.press("Remove…");
    await t.answer("Remove");
    await t.shows(result, "2 of 2 items removed from");
    await t.press("Clear…");
    await t.answer("Cancel");
    assert.equal((await t.api("GET", path)).inserted, 2);
    await t.press("Clear…");
    await t.answer("Clear");
    await t.shows(part("health"), "Empty");
    await t.hides(result);

    await t.api("DELETE", path);
    await t.refresh();
    await t.shows(part("missing"), "There is no filter named");
  },
}, {
  name: "managing a filter",
  async run(t) {
    const { page } = t;
    const type = (text) => page.fill("dialog[open] input", text);
    await t.create("old");
    await t.create("taken");
    await t.api("POST", "filters/old/add", ["ann"]);
    await t.open("#filter=old");
    await t.shows(part("settings"), "1,000 items");
    assert.deepEqual(await t.buttons(), ["Check", "Add", "Download", "Restore…", "Rename…", "Expiry…", "Clear…", "Delete…"]);

    await t.press("Expiry…");
    await type("30");
    await t.answer("Set expiry");
    await t.shows("dialog small", "Add a unit");
    await type("30min");
    await t.answer("Set expiry");
    await t.shows(part("health"), "Expires soon");
    await t.press("Expiry…");
    await type("never");
    await t.answer("Set expiry");
    await t.shows(part("timeLeft"), "No expiry");

    const saved = await t.download("Download");
    await t.api("POST", "filters/old/add", ["bob"]);
    await page.setInputFiles(part("restoreFile"), saved);
    await t.answer("Replace");
    await t.shows("main output", "Restored “old” from old.bloom");
    assert.deepEqual((await t.api("POST", "filters/old/check", ["ann", "bob"])).contains, [true, false]);

    await t.press("Rename…");
    await type("taken");
    await t.answer("Rename");
    await t.shows("dialog", "Replace “taken”?");
    await t.answer("Replace");
    await t.shows("main h1", "taken");
    await t.shows(part("fillNote"), /^1 of/);

    // Enter alone must not destroy anything.
    await t.press("Delete…");
    await page.keyboard.press("Enter");
    await t.hides("dialog.question");
    assert.equal((await t.api("GET", "filters/taken")).status, 200);
    await t.press("Delete…");
    await t.answer("Delete");
    await t.shows("main", "No filters yet");
    await t.shows("#notice", "Deleted “taken”");
  },
}, {
  name: "kinds that the console cannot create",
  only: "proxy",
  async run(t) {
    await t.create("model");
    const model = await t.api("GET", "filters/model");
    const open = async (name, fields) => {
      await t.page.route(`**/filters/${encodeURIComponent(name)}`, (route) => route.fulfill({ json: { ...model, name, inserted: 900, ...fields } }));
      await t.visit(`#filter=${name}`);
      await t.shows(`main:has(h1:text-is("${name}")) ${part("settings")}`);
    };
    await t.open();
    await open("ice", { kind: "frozen", expansion: 0, inserted: 1000 });
    await t.shows(part("health"), "Healthy");
    assert.deepEqual(await t.buttons(), ["Check", "Download", "Restore…", "Rename…", "Expiry…", "Delete…"]);
    await open("source:users.name");
    await t.shows(part("limits"), "read-only");
    assert.deepEqual(await t.buttons(), []);
    await open("imported", { kind: "redisbloom", current_false_positive_rate: 0.02 });
    await t.shows(`${part("health")}[data-tone=warn]`, /Over its rate.*2%.*0\.1%/);
  },
}];
