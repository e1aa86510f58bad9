const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { lines, part } = require("./harness.cjs");

const PHONE = { width: 360, height: 700 };

module.exports = [{
  name: "health, and a phone's screen",
  maxMemory: "64MiB",
  async run(t) {
    const { page } = t;
    const shoot = (...picture) => t.mode === "tls" && t.shoot(...picture);
    const filters = [
      ["coupons", { expansion: 0 }, 2000, "bad", "Full"],
      ["invites", { expansion: 0 }, 950, "warn", "Nearly full"],
      ["crawled-urls", { item_count: 100 }, 2000, "warn", "Outgrown"],
      ["events:seen", { window_seconds: 3600 }, 400, "good", "Healthy"],
      [`revoked-${"0123456789".repeat(6)}`, { kind: "cuckoo", ttl_seconds: 600 }, 10, "warn", "Expires soon"],
    ];
    for (const [name, fields, items] of filters) {
      await t.create(name, fields);
      await t.api("PUT", `filters/${name}/load`, lines("item", items));
    }
    await t.open();
    for (const [name, , , tone, word] of filters) await t.shows(`tr[data-key="${name}"] .badge[data-tone=${tone}]`, word);
    await t.shows("#server-health[data-tone=good]", "Server healthy");
    await t.shows(part("legend"), /Fill.*Rate.*Layers/s);
    await shoot("list");

    await page.setViewportSize(PHONE);
    await page.emulateMedia({ colorScheme: "dark" });
    const views = { list: ["#", ".filters"], create: ["#create", part("rates")], backup: ["#backup", ".drop"], filter: [`#filter=${filters[4][0]}`, ".settings"] };
    for (const [name, [fragment, selector]] of Object.entries(views)) {
      await t.visit(fragment);
      await t.shows(selector);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.width, name);
      await shoot(`phone-${name}`);
    }

    await t.create("large", { item_count: 3.3e7 });
    await t.refresh();
    await t.shows("#trouble[data-tone=warn]", "Memory is nearly used up");
    await t.api("DELETE", "filters/large");

    await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
    await t.stop();
    await t.refresh();
    await t.shows("#trouble[data-tone=bad]", "cannot be reached");
    assert.ok(await page.evaluate(() => scrollY > 0));
    assert.equal((await page.locator("#trouble").boundingBox()).y, 0);
    await shoot("phone-outage", false);
    await t.restart();
    await t.refresh();
    await t.hides("#trouble");

    // The journal can no longer grow.
    execFileSync("prlimit", [`--pid=${t.pid()}`, "--fsize=1"]);
    await page.fill("textarea", "ann");
    await t.press("Add");
    await t.shows("output[data-tone=bad]", "revoked-");
    await t.shows("#trouble[data-tone=bad]", /refusing writes.*disk/);
    await t.shows("#server-health[data-tone=bad]", "Refusing writes");
    await shoot("phone-refusing", false);
  },
}];
