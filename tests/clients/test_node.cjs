// node-redis and ioredis against a running server. Usage: node test_node.cjs PORT
const assert = require("node:assert/strict");
const { createClient, RESP_TYPES } = require("redis");
const IORedis = require("ioredis");

const port = Number(process.argv[2]);

async function testCuckoo(client) {
  const { cf } = client;
  assert.equal(await cf.reserve("cf", 1000, { BUCKETSIZE: 2, MAXITERATIONS: 50, EXPANSION: 4 }), "OK");
  assert.equal(await cf.add("cf", "a"), true);
  assert.deepEqual([await cf.addNX("cf", "a"), await cf.addNX("cf", "b")], [false, true]);
  assert.deepEqual(await cf.insert("cf", ["a", "c"], { NOCREATE: true }), [true, true]);
  assert.deepEqual(await cf.insertNX("cf-made", ["a", "a"], { CAPACITY: 10 }), [1, 0]);
  assert.equal(await cf.count("cf", "a"), 2);
  assert.deepEqual([await cf.del("cf", "b"), await cf.del("cf", "b")], [true, false]);
  assert.equal(await cf.exists("cf", "b"), false);
  assert.deepEqual(await cf.mExists("cf", ["a", "b"]), [true, false]);
  const info = await cf.info("cf");
  assert.deepEqual([info["Number of items inserted"], info["Number of items deleted"], info["Expansion rate"]], [3, 1, 4]);
  assert.deepEqual(await client.multi().cf.add("cf", "c").cf.count("cf", "c").cf.del("cf", "c").exec(), [true, 2, true]);
  await assert.rejects(cf.insert("none", ["a"], { NOCREATE: true }), /not found/);
  await assert.rejects(cf.add("js", "a"), /WRONGTYPE/);

  const binary = client.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer });
  for (let part = await binary.cf.scanDump("cf", 0); part.iterator !== 0; part = await binary.cf.scanDump("cf", part.iterator)) {
    assert.equal(await cf.loadChunk("cf-copy", part.iterator, part.chunk), "OK");
  }
  assert.deepEqual(await Promise.all(["a", "b", "c"].map((item) => cf.count("cf-copy", item))), [2, 0, 1]);
}

async function testFullCuckoo({ cf }) {
  const items = Array.from({ length: 1000 }, (_, i) => `item${i}`);
  assert.equal(await cf.reserve("cf-fixed", 100, { EXPANSION: 0 }), "OK");
  const replies = await cf.insertNX("cf-fixed", items);
  const taken = replies.indexOf(-1);
  assert.ok(taken >= 100);
  assert.deepEqual(replies, items.map((_, i) => (i < taken ? 1 : -1)));
  await assert.rejects(cf.add("cf-fixed", items[taken]), /full/);
  assert.deepEqual(await cf.mExists("cf-fixed", items), items.map((_, i) => i < taken));
}

async function testNodeRedis(options) {
  const client = createClient({ url: `redis://127.0.0.1:${port}`, ...options });
  await client.connect();
  await client.flushAll();
  assert.equal(await client.bf.reserve("js", 0.001, 1000, { EXPANSION: 3 }), "OK");
  assert.equal(await client.bf.add("js", "a"), true);
  assert.deepEqual(await client.bf.mAdd("js", ["a", "b"]), [false, true]);
  assert.deepEqual(await client.bf.mExists("js", ["b", "c"]), [true, false]);
  assert.deepEqual(await client.bf.insert("new", ["x"], { CAPACITY: 5, NONSCALING: true }), [true]);
  assert.equal((await client.bf.info("js"))["Expansion rate"], 3);
  assert.deepEqual(await client.multi().bf.add("js", "c").bf.card("js").exec(), [true, 3]);
  await assert.rejects(client.bf.reserve("js", 0.1, 1), /item exists/);
  await testCuckoo(client);
  await testFullCuckoo(client);
  await client.close();
  console.log(`node-redis ${JSON.stringify(options)}: ok`);
}

async function testIORedis() {
  const client = new IORedis(port, "127.0.0.1");
  assert.deepEqual(await client.call("BF.MADD", "io", "a", "a"), [1, 0]);
  assert.deepEqual(await client.multi().call("BF.EXISTS", "io", "a").exec(), [[null, 1]]);
  await client.quit();
  console.log("ioredis: ok");
}

async function main() {
  for (const options of [{}, { RESP: 2 }, { RESP: 3 }]) await testNodeRedis(options);
  await testIORedis();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
