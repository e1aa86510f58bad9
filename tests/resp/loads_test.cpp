// LOADCHUNK streams that address the same key.

#include "core/redisbloom/dump.hpp"
#include "support/store_driver.hpp"
#include "support/transfer_test.hpp"

namespace bloomsrv::testing {
namespace {

class RespLoads : public TransferTest {
 protected:
  void SetUp() override {
    TransferTest::SetUp();
    other_client.emplace(daemon->get_resp_port());
    // The same header and iterators, with all bits clear.
    zeroed_dump = dump;
    for (auto& [iterator, bytes] : std::span(zeroed_dump).subspan(1))
      bytes.assign(bytes.size(), '\0');
  }

  static std::string send_chunk(Client& connection, const Dump::value_type& chunk,
                                const std::string& name = "f") {
    connection.send(
        format_command({"BF.LOADCHUNK", name, std::to_string(chunk.first), chunk.second}));
    return connection.receive_reply();
  }

  static void expect_accepted(Client& connection, const Dump& chunks, std::size_t first,
                              std::size_t end = SIZE_MAX) {
    for (std::size_t i = first; i < std::min(end, chunks.size()); ++i)
      EXPECT_EQ(send_chunk(connection, chunks[i]), "+OK") << "chunk " << i;
  }

  const Dump dump = RedisBloomSample("bloom-grown").dump;
  Dump zeroed_dump;
  std::optional<Client> other_client;
};

INSTANTIATE_FOR_STORES(RespLoads, local_stores);

TEST_P(RespLoads, ReplacedStreamCannotContinueTheNewLoad) {
  expect_accepted(*other_client, zeroed_dump, 0, 2);
  expect_accepted(*redis, dump, 0, 2);
  EXPECT_THAT(send_chunk(*other_client, zeroed_dump[2]), HasSubstr("another load of this key"));
  expect_accepted(*redis, dump, 2);
  EXPECT_TRUE(contains_items("f", 0, RedisBloomSample::member_count));
}

TEST_P(RespLoads, DifferentChunkWithTheSameIteratorIsRejected) {
  expect_accepted(*redis, dump, 0, 1);
  expect_accepted(*other_client, zeroed_dump, 0, 1);
  expect_accepted(*redis, dump, 1, 2);
  EXPECT_THAT(send_chunk(*other_client, zeroed_dump[1]), HasSubstr("another load of this key"));
  expect_accepted(*redis, dump, 2);
  EXPECT_TRUE(contains_items("f", 0, RedisBloomSample::member_count));
}

TEST_P(RespLoads, StreamCannotContinueALoadThatWasRestartedAfterAnError) {
  expect_accepted(*other_client, zeroed_dump, 0, 2);
  EXPECT_THAT(send_chunk(*redis, {dump[2].first + 1, dump[2].second}), HasSubstr("out of order"));
  expect_accepted(*redis, dump, 0, 2);
  EXPECT_THAT(send_chunk(*other_client, zeroed_dump[2]), HasSubstr("another load of this key"));
  expect_accepted(*redis, dump, 2);
  EXPECT_TRUE(contains_items("f", 0, RedisBloomSample::member_count));
}

TEST_P(RespLoads, RejectedStreamCannotContinueWithItsNextChunk) {
  expect_accepted(*other_client, zeroed_dump, 0, 1);
  expect_accepted(*redis, dump, 0, 2);
  for (const std::size_t index : {1, 2})
    EXPECT_THAT(send_chunk(*other_client, zeroed_dump[index]), HasSubstr("another load"));
  expect_accepted(*redis, dump, 2);
  EXPECT_TRUE(contains_items("f", 0, RedisBloomSample::member_count));
}

TEST_P(RespLoads, DumpsInterleavedOnOneConnectionNeverMix) {
  const auto make_dump = [](std::size_t first_item, std::size_t item_count) {
    Filter filter(Settings{.item_count = 20, .false_positive_rate = 1e-6}.in_redisbloom_layout());
    for (std::size_t index = 0; index < item_count; ++index)
      filter.add(fmt::format("item{}", first_item + index));
    Dump chunks;
    redisbloom::make_file_to_dump_reader([&](std::int64_t iterator, std::string_view chunk) {
      chunks.emplace_back(iterator, chunk);
    }).feed(serialize_filter(filter));
    return chunks;
  };
  for (const bool has_equal_headers : {false, true}) {
    std::array dumps{make_dump(0, 100), make_dump(1000, 110)};
    if (has_equal_headers) dumps[1][0] = dumps[0][0];
    // Each digit sends the next chunk of that dump, which has a header and three layers.
    ASSERT_EQ(dumps[0].size(), 4);
    std::string order = "00001111";
    do {
      const std::string name = fmt::format("{}-{}", order, has_equal_headers);
      std::array<std::size_t, 2> sent_counts{};
      for (const char digit : order)
        send_chunk(*redis, dumps.at(digit - '0').at(sent_counts.at(digit - '0')++), name);
      if (send_command("EXISTS " + name) == ":0") continue;
      Dump loaded;
      for (auto chunk = scan_dump_chunk(name, 0); chunk.first != 0;
           chunk = scan_dump_chunk(name, chunk.first))
        loaded.push_back(chunk);
      EXPECT_TRUE(std::ranges::contains(dumps, loaded)) << name;
    } while (std::ranges::next_permutation(order).found);
    EXPECT_EQ(send_command(fmt::format("EXISTS 00001111-{}", has_equal_headers)), ":1");
  }
}

TEST_P(RespLoads, SameDumpMayRestartOnItsConnection) {
  expect_accepted(*redis, dump, 0, 2);
  expect_accepted(*redis, dump, 0);
  EXPECT_TRUE(contains_items("f", 0, RedisBloomSample::member_count));
}

TEST_P(RespLoads, DifferentDumpRestartsOnANewConnection) {
  expect_accepted(*redis, zeroed_dump, 0, 2);
  expect_accepted(*redis, dump, 0, 2);
  EXPECT_THAT(send_chunk(*redis, dump[2]), HasSubstr("on a new connection"));
  expect_accepted(*other_client, dump, 0);
  EXPECT_TRUE(contains_items("f", 0, RedisBloomSample::member_count));
}

TEST_P(RespLoads, UncontendedStreamMayRetryOnAnotherConnection) {
  for (std::size_t i = 0; i < dump.size(); ++i) {
    expect_accepted(*redis, dump, i, i + 1);
    expect_accepted(*other_client, dump, i, i + 1);
  }
  EXPECT_TRUE(contains_items("f", 0, RedisBloomSample::member_count));
}

}  // namespace
}  // namespace bloomsrv::testing
