const assert = require("node:assert/strict");
const { part } = require("./harness.cjs");

module.exports = [{
  name: "signing in and out",
  async run(t) {
    const { page } = t;
    const signIn = async (token) => {
      await page.fill("#login input", token);
      await t.answer("Sign in");
    };
    await t.create("ads:seen");
    await t.create("billing");
    await t.visit("");
    await t.answer("Cancel");
    await t.shows("main", "You are signed out");
    await t.press("Sign in");
    await signIn("wrong");
    await t.shows("#login output", "refused");
    await signIn(t.tokenOf("ads"));
    await t.shows("#rights", /Signed in as “ads”.*start with “ads:”/s);
    assert.deepEqual(await page.locator("#rights .badge").allTextContents(), ["Yes", "Yes", "No", "No"]);
    if (t.mode === "tls") await t.shoot("rights");
    await t.answer("Continue");
    await t.shows(part("total"), /^1 filter$/);
    assert.deepEqual(await page.locator("header nav a:visible").allTextContents(), ["Filters"]);
    await t.press("ads:seen");
    await t.shows(part("limits"), "lacks the export and manage rights");
    assert.deepEqual(await t.buttons(), ["Check", "Add"]);
    await t.visit("#filter=billing");
    await t.shows(part("missing"));

    // A refused or cancelled change of token keeps the old one.
    await page.click("#account");
    await t.answer("Use another token");
    await signIn("wrong");
    await t.shows("#login output", "refused");
    await t.answer("Cancel");
    await t.visit("#");
    await page.reload();
    await t.shows("main", "ads:seen");

    await page.click("#account");
    await t.answer("Sign out");
    await t.shows("main", "You are signed out");
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);

    // A token that may only export still reaches its download, in a browser with no file picker.
    await page.evaluate(() => (window.showSaveFilePicker = undefined));
    await t.press("Sign in");
    await signIn(t.tokenOf("edge"));
    await t.answer("Continue");
    await page.fill("main [name=filter]", "billing");
    await t.press("Open");
    assert.equal((await t.download("Download")).name, "billing.bloom");
    assert.deepEqual(await t.buttons(), ["Download"]);
    assert.ok(await page.isHidden("#trouble"));

    t.revoke("edge");
    await t.refresh();
    await t.shows("#login output", "no longer accepts");
  },
}, {
  name: "a server with no tokens",
  hasTokens: false,
  async run(t) {
    await t.open();
    await t.shows("main", "No filters yet");
    assert.ok(await t.page.isHidden("#account"));
    await t.create("open");
    await t.visit("#filter=open");
    assert.equal((await t.download("Download")).buffer.toString("latin1", 0, 8), "BLOOMFLT");
    const other = await t.page.context().newPage();
    await other.goto(t.url);
    await assert.rejects(other.addScriptTag({ content: "document.title = 'ran'" }));
  },
}];
