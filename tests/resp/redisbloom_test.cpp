// Filters imported from RedisBloom, compared with results recorded from RedisBloom itself.

#include <cstring>
#include <random>

#include "core/filter_internals.hpp"
#include "support/compare_bytes.hpp"
#include "support/store_driver.hpp"
#include "support/transfer_test.hpp"

namespace bloomsrv::testing {
namespace {

using ::testing::StartsWith;

/// Sends each chunk of `dump`. Returns the first reply that is not +OK, or else +OK.
std::string send_dump_chunks(Client& redis, const std::string& command, const std::string& key,
                             const Dump& dump) {
  for (const auto& [iterator, chunk] : dump) {
    redis.send(format_command({command, key, std::to_string(iterator), chunk}));
    if (std::string reply = redis.receive_reply(); reply != "+OK") return reply;
  }
  return "+OK";
}

std::string send_dump_chunks(Client& redis, const RedisBloomSample& sample) {
  return send_dump_chunks(redis, sample.get_command_name("LOADCHUNK"), sample.name, sample.dump);
}

/// Runs `command` on the items in [first, end). Returns one character for each, as in the fixtures.
std::string collect_replies(Client& redis, const std::string& command, std::size_t first,
                            std::size_t end) {
  std::string text;
  for (std::size_t i = first; i < end; ++i) text += fmt::format("{} item{}\r\n", command, i);
  redis.send(text);
  std::string answers;
  while (answers.size() < end - first) {
    const std::string reply = redis.receive_reply();
    answers += reply.starts_with(':') ? reply.substr(1) : "!";
  }
  return answers;
}

std::string collect_answers(Client& redis, const RedisBloomSample& sample, const std::string& key) {
  return collect_replies(redis, (sample.is_cuckoo ? "CF.COUNT " : "BF.EXISTS ") + key, 0,
                         RedisBloomSample::probe_count);
}

template <typename Value>
std::string patch_field(std::string header, std::size_t offset, Value value) {
  std::memcpy(&header[offset], &value, sizeof value);
  return header;
}

TEST_P(TransferTest, RedisBloomDumpLoadsAtomicallyAsEquivalentFilter) {
  for (const char* name : all_samples) {
    SCOPED_TRACE(name);
    const RedisBloomSample sample(name);
    const std::string command = sample.get_command_name("LOADCHUNK");
    for (const auto& chunk : sample.dump) {
      EXPECT_EQ(send_command("EXISTS " + sample.name), ":0");
      // Sends the chunk twice, as a client does after a lost reply.
      ASSERT_EQ(send_dump_chunks(*redis, command, name, Dump(2, chunk)), "+OK");
    }
    EXPECT_TRUE(compare_bytes(collect_answers(*redis, sample, name), sample.answers));
    EXPECT_EQ(send_command("TYPE " + sample.name), sample.is_cuckoo ? "+MBbloomCF" : "+MBbloom--");
    const json description = request_json("GET", "/filters/" + sample.name);
    EXPECT_EQ(description["kind"], sample.is_cuckoo ? "cuckoo" : "redisbloom");
    const double non_members = RedisBloomSample::probe_count - RedisBloomSample::member_count;
    const double rate = 1 - std::ranges::count(sample.answers, '0') / non_members;
    EXPECT_NEAR(description["current_false_positive_rate"].get<double>(), rate, 0.005 + rate / 3);
    EXPECT_THAT(send_dump_chunks(*redis, command, name, sample.later_dump), HasSubstr("exists"));
  }
}

TEST_P(TransferTest, RedisBloomFilterGrowsByteIdenticallyToSource) {
  for (const char* name : bloom_samples) {
    SCOPED_TRACE(name);
    const RedisBloomSample sample(name);
    for (const char* key : {name, "batched"})
      ASSERT_EQ(send_dump_chunks(*redis, "BF.LOADCHUNK", key, sample.dump), "+OK");
    EXPECT_EQ(scan_dump(name), sample.dump);
    EXPECT_TRUE(compare_bytes(
        collect_replies(*redis, "BF.ADD " + sample.name, RedisBloomSample::member_count,
                        RedisBloomSample::later_member_count),
        sample.later_replies));
    send_request(
        "POST", "/filters/batched/add",
        make_item_lines(RedisBloomSample::member_count,
                        RedisBloomSample::later_member_count - RedisBloomSample::member_count));
    if (!options.in_memory) SetUp();
    EXPECT_EQ(scan_dump(name), sample.later_dump);
    EXPECT_EQ(scan_dump("batched"), sample.later_dump);
    EXPECT_TRUE(compare_bytes(collect_answers(*redis, sample, name), sample.later_answers));
    send_command("DEL batched");
  }
}

TEST_P(TransferTest, LoadedRedisBloomFilterSupportsFullLifecycle) {
  for (const std::string name : {"bloom-grown", "cuckoo-grown"}) {
    SCOPED_TRACE(name);
    const RedisBloomSample sample(name);
    ASSERT_EQ(send_dump_chunks(*redis, sample), "+OK");
    load_items(name, 1000, 700);
    EXPECT_EQ(send_request("POST", "/filters/" + name + "/remove", make_item_lines(100, 50)).status,
              sample.is_cuckoo ? 200 : 409);
    const std::string expected = collect_answers(*redis, sample, name);
    const std::string file = export_filter(name);
    EXPECT_EQ(import_filter("copy/import?replace=true", file).status, 200);
    // First from the journal, and then from a snapshot.
    for (int start = 0; start < 2 && !options.in_memory; ++start) {
      SetUp();
      EXPECT_TRUE(compare_bytes(export_filter(name), file));
      send_command("SAVE");
    }
    EXPECT_TRUE(compare_bytes(collect_answers(*redis, sample, "copy"), expected));
    EXPECT_TRUE(contains_items(name, 0, 100) && contains_items(name, 150, 150) &&
                contains_items(name, 1000, 700));
    request_json("PUT", "/filters/" + name + "/clear");
    EXPECT_TRUE(compare_bytes(collect_answers(*redis, sample, name),
                              std::string(RedisBloomSample::probe_count, '0')));
    load_items(name, 0, 10);
    if (!options.in_memory) SetUp();
    EXPECT_TRUE(contains_items(name, 0, 10));
    EXPECT_EQ(request_json("GET", "/filters/" + name)["layers"], 1);
    EXPECT_EQ(get_inserted_count(name), 10);
  }
  EXPECT_EQ(send_command("DEL bloom-grown cuckoo-grown copy"), ":3");
  EXPECT_EQ(daemon->get_store().get_catalog().get_used_bytes(), 0);
}

TEST_P(TransferTest, InvalidRedisBloomHeaderFieldIsRejected) {
  using U16 = std::uint16_t;
  using U32 = std::uint32_t;
  using U64 = std::uint64_t;
  using InvalidHeaders = std::vector<std::pair<std::string, const char*>>;
  const std::string bloom = RedisBloomSample("bloom-grown").dump[0].second;
  const std::string cuckoo = RedisBloomSample("cuckoo-grown").dump[0].second;
  InvalidHeaders invalid_bloom_headers{{patch_field(bloom, 0, U64{7}), "count of items"},
                                       {patch_field(bloom, 8, U32{0}), "not the header"},
                                       {patch_field(bloom, 8, UINT32_MAX), "not the header"},
                                       {patch_field(bloom, 12, U32{5 + 16}), "option"},
                                       {patch_field(bloom, 12, U32{1}), "32-bit"},
                                       {patch_field(bloom, 16, U32{0}), "expansion"},
                                       {patch_field(bloom, 16, UINT32_MAX), "expansion"},
                                       {bloom + '\0', "not the header"},
                                       {bloom.substr(0, bloom.size() - 1), "not the header"},
                                       {"", "not the header"},
                                       {cuckoo, "not the header"}};
  for (std::size_t layer = 20; layer < bloom.size(); layer += 53) {
    invalid_bloom_headers.insert(
        invalid_bloom_headers.end(),
        {{patch_field(patch_field(bloom, layer, U64{0}), layer + 8, U64{0}), "size is impossible"},
         {patch_field(patch_field(bloom, layer, U64{1} << 61), layer + 8, U64{0}),
          "size is impossible"},
         {patch_field(bloom, layer + 8, U64{1} << 20), "size is impossible"},
         {patch_field(bloom, layer + 16, U64{1}), "count of items"},
         {patch_field(bloom, layer + 16, UINT64_MAX), "capacity"},
         {patch_field(bloom, layer + 24, 0.0), "error rate"},
         {patch_field(bloom, layer + 24, 1.0), "error rate"},
         {patch_field(bloom, layer + 24, std::nan("")), "error rate"},
         {patch_field(bloom, layer + 32, 1e300), "error rate"},
         {patch_field(bloom, layer + 32, std::nan("")), "error rate"},
         {patch_field(bloom, layer + 40, U32{0}), "number of hashes"},
         {patch_field(bloom, layer + 40, UINT32_MAX), "number of hashes"},
         {patch_field(bloom, layer + 44, U64{0}), "capacity"},
         {patch_field(bloom, layer + 44, U64{1} << 20), "capacity"},
         {patch_field(bloom, layer + 52, char{30}), "size is impossible"},
         {patch_field(bloom, layer + 52, char{64}), "size is impossible"}});
  }
  const InvalidHeaders invalid_cuckoo_headers{
      {patch_field(cuckoo, 0, U64{1} << 20), "more items"},
      {patch_field(cuckoo, 8, U64{0}), "buckets"},
      {patch_field(cuckoo, 8, U64{24}), "buckets"},
      {patch_field(cuckoo, 8, U64{1} << 63), "4 GiB"},
      {patch_field(cuckoo, 16, UINT64_MAX), "damaged"},
      {patch_field(cuckoo, 24, U64{0}), "number of layers"},
      {patch_field(cuckoo, 24, U64{100}), "4 GiB"},
      {patch_field(cuckoo, 24, UINT64_MAX), "number of layers"},
      {patch_field(cuckoo, 32, U16{0}), "buckets"},
      {patch_field(cuckoo, 32, U16{256}), "buckets"},
      {patch_field(cuckoo, 34, U16{0}), "damaged"},
      {patch_field(cuckoo, 36, U16{0}), "expansion"},
      {patch_field(cuckoo, 36, U16{3}), "expansion"},
      {bloom, "not the header"}};
  for (const auto& [command, invalid_headers] : {std::pair{"BF.LOADCHUNK", invalid_bloom_headers},
                                                 {"CF.LOADCHUNK", invalid_cuckoo_headers}}) {
    for (const auto& [header, cause] : invalid_headers) {
      EXPECT_THAT(send_dump_chunks(*redis, command, "f", {{1, header}}),
                  ::testing::AllOf(StartsWith("-ERR cannot load the dump"), HasSubstr(cause)));
    }
  }
  EXPECT_EQ(send_command("DBSIZE"), ":0");
  EXPECT_EQ(daemon->get_store().get_reserved_bytes(), 0);
}

TEST_P(TransferTest, RejectedRedisBloomDumpLeavesNoState) {
  options.max_memory = 1'000'000;
  SetUp();
  // A cluster adopts a replica's memory limit at that replica's first write.
  send_command("FLUSHALL");
  for (const char* name : {"bloom-grown", "cuckoo-grown"}) {
    const RedisBloomSample sample(name);
    const Dump& dump = sample.dump;
    const auto& [iterator, chunk] = dump[1];
    for (const Dump& invalid_dump :
         {Dump{dump[1]}, Dump{dump[0], dump[2]}, Dump{dump[0], dump[1], dump[2], dump[1]},
          Dump{dump[0], {iterator, chunk.substr(1)}}, Dump{dump[0], {iterator + 1, chunk + 'x'}}}) {
      EXPECT_THAT(
          send_dump_chunks(*redis, sample.get_command_name("LOADCHUNK"), name, invalid_dump),
          HasSubstr("out of order"));
    }
  }
  const std::uint64_t size = 1 << 30;
  const Dump::value_type bits{1 + (1 << 20), std::string(1 << 20, 'x')};
  const std::string bloom = patch_field(
      patch_field(RedisBloomSample("bloom-plain").dump[0].second, 20, size), 28, 8 * size);
  const std::string cuckoo = patch_field(RedisBloomSample("cuckoo-plain").dump[0].second, 8, size);
  EXPECT_THAT(send_dump_chunks(*redis, "BF.LOADCHUNK", "f", {{1, bloom}, bits}),
              HasSubstr("--max-memory"));
  EXPECT_THAT(send_dump_chunks(*redis, "CF.LOADCHUNK", "f", {{1, cuckoo}, bits}),
              HasSubstr("--max-memory"));
  EXPECT_EQ(send_command("DBSIZE"), ":0");
  EXPECT_EQ(daemon->get_store().get_reserved_bytes(), 0);
}

TEST_P(TransferTest, LastChunkRetrySucceedsOnlyForFilterItCreated) {
  const Dump redisbloom_dump = RedisBloomSample("bloom-grown").dump;
  send_command("BF.ADD small a");
  const Dump native_dump = scan_dump("small");
  ASSERT_EQ(native_dump.size(), 1);
  const auto send = [&](const Dump& dump) {
    return send_dump_chunks(*redis, "BF.LOADCHUNK", "f", dump);
  };
  for (const Dump& dump : {redisbloom_dump, native_dump}) {
    const Dump last{dump.back()};
    EXPECT_EQ(send(dump), "+OK");
    EXPECT_EQ(send(last), "+OK");
    request_json("PUT", "/filters/f/clear");
    EXPECT_EQ(send(dump), "-ERR item exists");
    expect_replies({{"DEL f", ":1"}, {"BF.RESERVE f 0.01 100", "+OK"}});
    EXPECT_THAT(send(last), StartsWith("-ERR"));
    send_command("DEL f");
  }
}

TEST_P(TransferTest, ScandumpRetryReturnsSameChunk) {
  create_filter("a", {{"item_count", 500'000}});
  load_items("a", 0, 20'000);
  std::string file;
  for (auto chunk = scan_dump_chunk("a", 0); chunk.first != 0;) {
    file += chunk.second;
    const auto next = scan_dump_chunk("a", chunk.first);
    load_items("a", file.size(), 100);
    reconnect_redis();
    ASSERT_TRUE(scan_dump_chunk("a", chunk.first) == next);
    chunk = next;
  }
  EXPECT_GT(file.size(), 2 << 20);
  EXPECT_EQ(import_filter("b/import", file).status, 200);
  EXPECT_TRUE(contains_items("b", 0, 20'000));
}

std::size_t count_range_hits(const Filter& filter, std::size_t first, std::size_t count) {
  return Items(first, count).count_contained_in(filter);
}

TEST(RedisBloom, MergeOfGrownFiltersIsIdempotentUnion) {
  const std::string files[] = {RedisBloomSample("bloom-plain").to_filter_file(),
                               RedisBloomSample("bloom-grown").to_filter_file()};
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto target = deserialize_filter(files[seed % 2]);
    const auto source = deserialize_filter(files[seed % 8 == 0 ? 1 : seed % 2]);
    std::size_t end = RedisBloomSample::member_count;
    for (int round = 0; round < 3; ++round) {
      for (Filter* side : {target.get(), source.get()}) {
        const std::size_t count = random() % (4 << random() % 10);
        ASSERT_EQ(Items(end, count).add_to(*side).accepted, count);
        end += count;
      }
      const double rates =
          target->stats().current_false_positive_rate + source->stats().current_false_positive_rate;
      ASSERT_EQ(FilterInternals::merge(
                    *target, *source,
                    seed % 3 == 0 ? FilterInternals::draft_merge(*target, *source).get() : nullptr),
                MergeResult::done);
      ASSERT_EQ(count_range_hits(*target, 0, end), end);
      EXPECT_LE(target->stats().current_false_positive_rate, rates + 0.05);
      const std::string merged_file = serialize_filter(*target);
      ASSERT_EQ(target->merge(*source), MergeResult::done);
      ASSERT_TRUE(compare_bytes(serialize_filter(*target), merged_file));
      ASSERT_TRUE(compare_bytes(serialize_filter(*deserialize_filter(merged_file)), merged_file));
    }
  }
}

TEST(RedisBloom, ReportedRateAccountsForWeakHashingOfSmallLayers) {
  constexpr std::size_t filter_count = 40;
  Items non_members(1'000'000, 50'000);
  // The last case has 2,048 bits, and a power of two is the worst size.
  for (const auto& [count, rate] : {std::pair{100U, 0.005}, {100U, 1e-6}, {106U, 1e-4}}) {
    double reported = 0;
    double found = 0;
    for (std::size_t i = 0; i < filter_count; ++i) {
      Filter filter(Settings{.item_count = count, .false_positive_rate = rate, .expansion = 0}
                        .in_redisbloom_layout());
      Items(i * count, count).add_to(filter);
      reported += filter.stats().current_false_positive_rate * 50'000;
      found += static_cast<double>(non_members.count_contained_in(filter));
    }
    EXPECT_NEAR(found / reported, 1, rate > 0.001 ? 0.08 : 0.4) << count << " at " << rate;
  }
}

/// A filter, and the expected number of copies of each item.
struct ImportedCuckooModel {
  explicit ImportedCuckooModel(const RedisBloomSample& sample)
      : filter(deserialize_filter(sample.to_filter_file())) {
    for (std::size_t i = 0; i < RedisBloomSample::member_count; ++i)
      copies[i] = sample.name == "cuckoo-grown" && i < 50 ? 2 : 1;
  }

  static std::string format_item(std::size_t number) { return "item" + std::to_string(number); }

  void add(std::size_t number) {
    EXPECT_TRUE(filter->add(format_item(number)));
    ++copies[number];
  }

  /// Removes every copy in random order. Fails if a remove deleted another item's fingerprint.
  void remove_all(std::mt19937& random) {
    std::vector<std::size_t> item_numbers;
    for (const auto& [number, count] : copies)
      item_numbers.insert(item_numbers.end(), count, number);
    std::ranges::shuffle(item_numbers, random);
    for (const std::size_t number : item_numbers) {
      ASSERT_GE(filter->count(format_item(number)), copies[number]--) << number;
      ASSERT_TRUE(filter->remove(format_item(number))) << number;
      if (random() % 200 == 0) filter = deserialize_filter(serialize_filter(*filter));
    }
  }

  std::unique_ptr<Filter> filter;
  std::map<std::size_t, std::size_t> copies;
};

TEST(RedisBloom, RemoveFromLoadedCuckooFilterPreservesOtherItems) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    ImportedCuckooModel model(RedisBloomSample{cuckoo_samples[seed % 2]});
    for (unsigned i = 0; i < 200 * seed; ++i) model.add(random() % RedisBloomSample::probe_count);
    model.remove_all(random);
    EXPECT_EQ(model.filter->stats().inserted, 0);
    EXPECT_EQ(count_range_hits(*model.filter, 0, RedisBloomSample::probe_count), 0);
  }
}

TEST(RedisBloom, MergeOfLaterCuckooDumpIsIdempotentUnion) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const RedisBloomSample sample(cuckoo_samples[seed % 2]);
    ImportedCuckooModel model(sample);
    Filter& target = *model.filter;
    for (unsigned i = 0; i < 100 * seed; ++i) model.add(random() % RedisBloomSample::probe_count);
    const auto later = deserialize_filter(sample.to_later_filter_file());
    for (std::size_t i = RedisBloomSample::member_count; i < RedisBloomSample::later_member_count;
         ++i)
      ++model.copies[i];
    ASSERT_EQ(FilterInternals::merge(
                  target, *later,
                  seed % 3 == 0 ? FilterInternals::draft_merge(target, *later).get() : nullptr),
              MergeResult::done);
    EXPECT_EQ(target.stats().inserted, later->stats().inserted + 100 * seed);
    const std::string merged_file = serialize_filter(target);
    ASSERT_EQ(target.merge(*later), MergeResult::done);
    EXPECT_TRUE(compare_bytes(serialize_filter(target), merged_file));
    model.remove_all(random);
  }
}

TEST(RedisBloom, CuckooMergeChargesTemporaryMemoryToBudget) {
  const RedisBloomSample sample("cuckoo-grown");
  const auto later = deserialize_filter(sample.to_later_filter_file());
  for (const bool has_capacity : {false, true}) {
    const std::uint64_t size = deserialize_filter(sample.to_filter_file())->reserved_bytes();
    // The smaller limit fits the union, but not a copy of both filters.
    MemoryBudget budget(size + later->reserved_bytes() + (has_capacity ? size : 0));
    const auto filter = deserialize_filter(sample.to_filter_file());
    FilterInternals::join_budget(*filter, budget);
    EXPECT_EQ(filter->merge(*later), has_capacity ? MergeResult::done : MergeResult::over_budget);
    EXPECT_EQ(budget.used(), filter->reserved_bytes());
  }
}

TEST(RedisBloom, ExactExportExcludesLaterMutations) {
  for (const char* name : all_samples) {
    const auto filter = deserialize_filter(RedisBloomSample(name).to_filter_file());
    std::atomic<std::size_t> undo_bytes = 0;
    std::vector<std::pair<std::string, std::unique_ptr<FilterWriter>>> exports;
    for (std::size_t round = 0; round < 2; ++round) {
      exports.emplace_back(serialize_filter(*filter),
                           std::make_unique<FilterWriter>(*filter, undo_bytes));
      Items(1000 + 40 * round, 40 + 900 * round).add_to(*filter);
      Items removed_items(150 * round, 150);
      if (filter->can_remove()) filter->remove(removed_items.views, removed_items.answers);
    }
    for (const auto& [expected, writer] : exports) {
      std::string file;
      while (writer->write(file)) {
      }
      EXPECT_TRUE(compare_bytes(file, expected)) << name;
    }
  }
}

}  // namespace
}  // namespace bloomsrv::testing
