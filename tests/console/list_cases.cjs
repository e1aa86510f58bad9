const assert = require("node:assert/strict");
const { part } = require("./harness.cjs");

module.exports = [{
  name: "searching and refreshing",
  async run(t) {
    const { page } = t;
    const total = (text) => t.shows(part("total"), text);
    const row = (name) => `tr[data-key="${name}"]`;
    const scans = () => t.requests.filter((request) => request.includes("contains=")).length;
    await Promise.all(Array.from({ length: 60 }, (_, i) => t.create(i < 55 ? `user:${100 + i}` : `other:${i}`)));
    await t.open();
    await total("1–50 of 60 filters");
    await page.fill("[type=search]", "SER:");
    await total("1–50 of 55 found");
    await t.press("Next");
    await total("51–55 of 55 found");
    await t.press("Previous");
    await total("1–50 of 55 found");
    await page.goBack();
    await page.reload();
    await total("51–55 of 55 found");
    assert.equal(await page.inputValue("[type=search]"), "SER:");
    await page.click(`${row("user:152")} td:last-child`);
    await t.press("← All filters");
    await total("51–55 of 55 found");

    // The figures of the matches stay fresh with no further scan.
    const scansBefore = scans();
    await t.api("POST", "filters/user:152/add", ["a"]);
    await t.refresh();
    await t.shows(row("user:152"), "Healthy");
    assert.equal(scans(), scansBefore);
    await page.fill("[type=search]", "<b>");
    await t.shows(part("empty"), "No filter has “<b>” in its name");
    await page.fill("[type=search]", "");
    await total("1–50 of 60 filters");

    // A refresh that adds a row and changes figures keeps the focus and the selection.
    await page.focus(`${row("other:56")} a`);
    await page.$eval(`${row("other:57")} td:nth-child(3)`, (cell) => getSelection().selectAllChildren(cell));
    await t.api("POST", "filters/other:57/add", ["a"]);
    await t.create("a-first");
    await t.refresh();
    await t.shows(row("other:57"), "Healthy");
    await t.shows(row("a-first"));
    assert.deepEqual(await page.evaluate(() => [document.activeElement.textContent, String(getSelection())]), ["other:56", "0"]);

    // So does one between a press and its release.
    await page.hover(`${row("other:58")} a`);
    await page.mouse.down();
    await t.create("a-second");
    await Promise.all([page.waitForEvent("requestfinished", (request) => request.url().includes("filters?")), t.refresh()]);
    await page.mouse.up();
    await t.shows("main h1", "other:58");
  },
}];
