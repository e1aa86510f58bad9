const assert = require("node:assert/strict");
const { gzipSync } = require("node:zlib");
const { file, lines, part } = require("./harness.cjs");

const result = `${part("load")} output`;

// Each file, the column to pick, and the items that the preview and the server must both find.
const FILES = [
  [file("wide.csv", Buffer.from("\ufeff1,ann\r\n2,bob\r\n", "utf16le")), "2", ["ann", "bob"]],
  [file("excel.csv", 'sep=;\nid;name\n1;"Lee; ""Jo"""\n2;Kim\n'), "2", ['Lee; "Jo"', "Kim"]],
  [file("list.txt.gz", gzipSync("# a comment\n one \n\ntwo\n")), null, ["one", "two"]],
  [file("log.jsonl", '{"id":1,"dns":{"name":"a.test"}}\n{"id":2,"dns":{"name":"b.test"}}\n'), "dns.name", ["a.test", "b.test"]],
  [file("ids.json", '["x,]", 12345678901234567890]'), null, ["x,]", "12345678901234567890"]],
  [file("hosts", "# ads\n0.0.0.0 c.test d.test # both\n"), null, ["c.test", "d.test"]],
];

module.exports = [{
  name: "loading files",
  async run(t) {
    const { page } = t;
    const choose = (chosen) => page.setInputFiles(".drop input", chosen);
    await t.create("sites");
    await t.open("#filter=sites");
    const dataTransfer = await page.evaluateHandle(() => {
      const transfer = new DataTransfer();
      transfer.items.add(new File(["rank,domain,owner\n1,example.com,<b>x</b>\n2,example.org,\n"], "sites.csv"));
      return transfer;
    });
    await t.shows(".drop");
    await page.dispatchEvent(".drop", "drop", { dataTransfer });
    await page.click(".preview th:text-is('domain')");
    await t.shows(part("firstItems"), "“example.com”, “example.org”");
    assert.equal((await t.api("GET", "filters/sites")).inserted, 0);
    assert.equal(await page.locator("main b").count(), 0);
    if (t.mode === "tls") await t.shoot("filter");
    await t.press("Load");
    await t.shows(result, "Loaded sites.csv into “sites”: 2 items, 2 of them new, and 1 row skipped. The first was “example.com”");

    for (const [chosen, column, items] of FILES) {
      await choose(chosen);
      await t.shows(part("fileName"), chosen.name);
      if (column) await page.selectOption("[name=column]", column);
      await t.shows(part("firstItems"), `will be “${items.join("”, “")}”.`);
      await t.press("Load");
      await t.shows(result, `${chosen.name} into “sites”: 2 items`);
      assert.deepEqual((await t.api("POST", "filters/sites/check", items)).contains, [true, true], chosen.name);
    }
    await choose(file("sheet.xlsx", "PK\x03\x04...."));
    await t.shows(result, "packed with zip");

    // The server refuses this file long before the browser has sent it all. A proxy may lose that reply.
    await t.create("small", { item_count: 100, expansion: 0 });
    await t.visit("#filter=small");
    await t.shows("main h1", "small");
    await choose(file("many.txt", lines("user", 300000)));
    await t.press("Load");
    const amount = t.mode === "tls" ? /full; 10\d items went in/ : /full; 10\d items went in|gained 100 items, and is full/;
    await t.shows(`${result}[data-tone=bad]:has-text("many.txt into “small” did not finish")`, amount);
    assert.equal(await page.locator(`${part("load")} progress`).count(), 0);
    await t.shows(`${part("health")}[data-tone=bad]`, "Full");

    // A load outlives its view, and can be stopped.
    await page.route("**/load?*", () => {});
    await t.press("Load");
    await t.shows("main .transfer");
    await t.press("← All filters");
    await t.press("Stop", "#tray");
    await t.shows("#notice", /“small” did not finish. You stopped it.*gained 0 items/);
  },
}, {
  name: "backups and large downloads",
  async run(t) {
    const { page } = t;
    const restore = async (chosen, clash) => {
      await page.setInputFiles(".drop input", chosen);
      await t.shows(part("fileName"), chosen.name);
      await page.selectOption("[name=clash]", clash);
      await t.press("Restore…");
      await t.answer("Restore");
    };
    await t.create("one");
    await t.create("two");
    await t.open("#filter=one");
    const one = await t.download("Download");
    await t.press("Backup", "header");
    const backup = await t.download("Download backup");
    await t.api("DELETE", "filters/two");
    await restore(backup, "");
    await t.shows("output[data-tone=bad]", "did not finish");
    await restore(backup, "replace");
    await t.shows("output", "Restored 2 filters");
    if (t.mode === "tls") await t.shoot("backup");
    await restore({ ...one, name: "three.bloom" }, "");
    await t.shows("output", "as “three”");
    for (const name of ["two", "three"]) assert.equal((await t.api("GET", `filters/${name}`)).status, 200);

    // A headless browser has no file picker, so this one stands in.
    await t.create("large", { item_count: 1.5e8 });
    await page.evaluate(() => {
      window.written = [];
      window.showSaveFilePicker = async () => ({ name: "picked.bloom", createWritable: () => new WritableStream({ write: (chunk) => void window.written.push(chunk) }) });
    });
    await t.visit("#filter=large");
    await t.press("Download");
    await t.shows("output", "Downloaded “large” as picked.bloom");
    assert.equal(await page.evaluate(() => new Blob(window.written).slice(0, 8).text()), "BLOOMFLT");

    await page.route("**/export", (route) => route.abort());
    await t.press("Download");
    await t.shows("output[data-tone=bad]", "use the shell command");
    await t.shows("pre", `curl -f -H "Authorization: Bearer $BLOOMSRV_TOKEN" -o large.bloom '${t.url}filters/large/export'`);
  },
}];
