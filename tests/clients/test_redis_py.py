"""redis-py against a running server. Usage: test_redis_py.py PORT [PROTOCOL]"""

import sys

import redis

options = {"protocol": int(sys.argv[2])} if len(sys.argv) > 2 else {}
client = redis.Redis(host="127.0.0.1", port=int(sys.argv[1]), **options)
bloom = client.bf()


def assert_refused(reason, method, *args, **kwargs):
    try:
        method(*args, **kwargs)
    except redis.ResponseError as error:
        assert reason in str(error), error
    else:
        raise AssertionError(f"{method.__name__}{args} was not refused")


assert client.flushall() and client.ping()
assert bloom.create("py", 0.0001, 1000, expansion=4)
assert bloom.add("py", b"\xff\0") == 1
assert bloom.madd("py", "a", "a", "") == [1, 0, 1]
assert bloom.mexists("py", b"\xff\0", "b") == [1, 0]
assert bloom.insert("fixed", ["a", "b"], capacity=2, error=0.001, noScale=True) == [1, 1]
assert client.execute_command("BF.CARD", "py") == 3

info = bloom.info("py")
if isinstance(info, dict):
    assert (info[b"Capacity"], info[b"Expansion rate"]) == (1000, 4)
else:
    assert (info.capacity, info.insertedNum, info.expansionRate) == (1000, 3, 4)

assert_refused("full", bloom.add, "fixed", "c")

for transaction in (False, True):
    pipeline = client.pipeline(transaction=transaction)
    for i in range(5000):
        pipeline.execute_command("BF.ADD", "py", f"{transaction}{i}")
        pipeline.execute_command("BF.EXISTS", "py", f"{transaction}{i}")
    replies = pipeline.execute()
    assert sum(replies[0::2]) > 4990 and replies[1::2] == [1] * 5000

assert sorted(client.scan_iter(count=1)) == [b"fixed", b"py"]
assert client.info()["db0"]["keys"] == 2

iterator, chunk = client.execute_command("BF.SCANDUMP", "py", 0, NEVER_DECODE=True)
while iterator != 0:
    bloom.loadchunk("copy", iterator, chunk)
    iterator, chunk = client.execute_command("BF.SCANDUMP", "py", iterator, NEVER_DECODE=True)
assert client.rename("copy", "moved") and bloom.exists("moved", "a")
assert client.expire("moved", 100) and 90 < client.ttl("moved") <= 100
assert client.delete("py", "none") == 1

cuckoo = client.cf()
assert cuckoo.create("cf", 1000, expansion=4, bucket_size=2, max_iterations=50)
assert [cuckoo.add("cf", b"\xff\0") for _ in range(2)] == [1, 1]
assert [cuckoo.addnx("cf", "a") for _ in range(2)] == [1, 0]
assert cuckoo.insert("cf", ["a", ""], nocreate=True) == [1, 1]
assert cuckoo.insertnx("cf", ["a", "b", "b"]) == [0, 1, 0]
assert [cuckoo.count("cf", item) for item in (b"\xff\0", "a", "b", "c")] == [2, 2, 1, 0]
assert cuckoo.delete("cf", "a") == 1 and cuckoo.exists("cf", "a") == 1
assert [cuckoo.delete("cf", "a") for _ in range(2)] == [1, 0]
assert cuckoo.mexists("cf", "a", "b", "") == [0, 1, 1]
assert cuckoo.insert("cf-made", ["a", "a"], capacity=10) == [1, 1]
assert cuckoo.insertnx("cf-made-nx", ["a", "a"], capacity=10) == [1, 0]
assert_refused("not found", cuckoo.insert, "none", ["a"], nocreate=True)
assert_refused("Not found", cuckoo.delete, "none", "a")
assert_refused("wrong kind", cuckoo.add, "moved", "a")

info = cuckoo.info("cf")
if isinstance(info, dict):
    assert (info[b"Number of items inserted"], info[b"Number of items deleted"]) == (4, 2)
else:
    assert (info.insertedNum, info.deletedNum, info.expansionRate) == (4, 2, 4)

iterator, chunk = cuckoo.scandump("cf", 0)
while iterator != 0:
    cuckoo.loadchunk("cf-copy", iterator, chunk)
    iterator, chunk = cuckoo.scandump("cf", iterator)
assert [cuckoo.count("cf-copy", item) for item in (b"\xff\0", "a", "b")] == [2, 0, 1]

assert cuckoo.create("cf-fixed", 100, expansion=0)
items = [f"item{i}" for i in range(1000)]
replies = cuckoo.insertnx("cf-fixed", items)
taken = replies.index(-1)
assert taken >= 100 and replies == [1] * taken + [-1] * (1000 - taken)
assert_refused("full", cuckoo.add, "cf-fixed", items[taken])
assert cuckoo.mexists("cf-fixed", *items) == [1] * taken + [0] * (1000 - taken)
assert all(cuckoo.delete("cf-fixed", item) for item in items[:taken])
assert cuckoo.add("cf-fixed", items[taken]) == 1
print(f"redis-py {redis.__version__} {options}: ok")
