// Kills the server repeatedly while clients write to a filter of each kind. Set
// BLOOMSRV_TEST_KILLS=1000 for a long run.

#include <csignal>
#include <deque>
#include <iostream>
#include <random>

#include "support/build.hpp"
#include "support/daemon_test.hpp"
#include "support/filter_fixtures.hpp"
#include "support/item_lines.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

/// Mutates one filter and tracks the acknowledged state. It adds items in numeric order and removes
/// the oldest, so the filter always holds one contiguous range.
class RangeWriter {
 public:
  static constexpr std::int64_t max_item_count = 100'000;

  RangeWriter(FilterFixture fixture, unsigned seed)
      : fixture_(std::move(fixture)),
        path_("/filters/" + fixture_.name),
        installed_{0, RedisBloomSample::member_count,
                   static_cast<std::int64_t>(deserialize_filter(fixture_.file)->stats().inserted)},
        random_(seed) {}

  /// Sends one mutation. Throws if the server dies.
  void apply_random_mutation(Client& rest, Client& redis) {
    // The largest batches span several slices, and so several journal records.
    const std::int64_t size = 1 + random_() % (random_() % 3 == 0 ? max_batch_size : 300);
    const Contents current = acknowledged_;
    if (!current.exists()) {
      transition_to(installed_, [&] { install_fixture(fixture_, fixture_.name, rest, redis); });
      id_ = json::parse(send_request(rest, "GET", ""))["id"];
    } else if (fixture_.is_frozen() || current.end + size > max_item_count || random_() % 60 == 0) {
      id_.clear();
      transition_to({}, [&] { send_request(rest, "DELETE", ""); });
    } else if (random_() % 60 == 0) {
      transition_to({current.end, current.end, 0}, [&] { send_request(rest, "PUT", "/clear"); });
    } else if (fixture_.is_cuckoo() && current.first != current.end && random_() % 3 == 0) {
      const std::int64_t count = std::min(size, current.end - current.first);
      transition_to({current.first + count, current.end, current.inserted - count}, [&] {
        EXPECT_EQ(count_true_answers(rest, "/remove", current.first, current.first + count), count)
            << path_;
      });
      removed_count += count;
    } else {
      std::int64_t count = 0;
      transition_to({current.first, current.end + size, current.inserted + size}, [&] {
        count = count_true_answers(rest, "/add", current.end, current.end + size);
      });
      EXPECT_TRUE(count == size || fixture_.settings.kind == Kind::redisbloom) << path_;
      attempted_.inserted = acknowledged_.inserted -= size - count;
      added_count += count;
    }
  }

  /// Determines how much of the interrupted mutation was applied, and checks the filter's items.
  void verify_after_restart(Client& rest) {
    SCOPED_TRACE(path_);
    const Response response = rest.send_request("GET", path_);
    ASSERT_THAT(response.status, ::testing::AnyOf(200, 404)) << response.body;
    const json filter = json::parse(response.body);
    ASSERT_NO_FATAL_FAILURE(
        reconcile_interrupted_mutation(filter.value("inserted", Contents{}.inserted)));
    if (!acknowledged_.exists()) return;
    if (id_.empty()) id_ = filter["id"];
    ASSERT_EQ(filter["id"], id_);
    ASSERT_EQ(filter["kind"], name_of(fixture_.settings.kind));
    const std::int64_t first = acknowledged_.first;
    const std::int64_t end = acknowledged_.end;
    ASSERT_EQ(count_true_answers(rest, "/check", first, end), end - first);
    if (has_false_positives()) return;
    ASSERT_EQ(count_true_answers(rest, "/check", 0, first), 0);
    ASSERT_EQ(
        count_true_answers(rest, "/check", end, std::min(end + max_batch_size, max_item_count)), 0);
  }

  std::int64_t added_count = 0;
  std::int64_t removed_count = 0;

 private:
  static constexpr std::int64_t max_batch_size = 40'000;

  /// The filter holds the items numbered [first, end).
  struct Contents {
    [[nodiscard]] bool exists() const { return inserted >= 0; }

    std::int64_t first = 0;
    std::int64_t end = 0;
    /// The filter's "inserted" count, which reveals a mutation replayed twice. -1 if the filter
    /// does not exist.
    std::int64_t inserted = -1;
  };

  template <typename Send>
  /// Records `contents` as attempted, calls `send`, and then records it as acknowledged.
  void transition_to(const Contents& contents, Send send) {
    attempted_ = contents;
    send();
    acknowledged_ = contents;
  }

  /// Updates `acknowledged_` from the server's `inserted` count. The interrupted mutation must have
  /// been applied completely, not at all, or for a prefix of its items.
  void reconcile_interrupted_mutation(std::int64_t inserted) {
    const std::int64_t delta = inserted - acknowledged_.inserted;
    if (inserted == attempted_.inserted) {
      acknowledged_ = attempted_;
    } else if (delta != 0) {
      const bool is_partially_added =
          delta > 0 && acknowledged_.exists() && inserted < attempted_.inserted;
      const bool is_partially_removed = delta < 0 && fixture_.is_cuckoo() && attempted_.exists() &&
                                        inserted > attempted_.inserted;
      ASSERT_TRUE(is_partially_added || is_partially_removed)
          << inserted << " items, after " << acknowledged_.inserted << " were acknowledged and "
          << attempted_.inserted << " attempted";
      (delta > 0 ? acknowledged_.end : acknowledged_.first) += std::abs(delta);
      acknowledged_.inserted = inserted;
    }
    attempted_ = acknowledged_;
  }

  /// True while the filter has RedisBloom layers, whose false positive rate is high. An imported
  /// cuckoo filter drops those layers when their last item is removed.
  [[nodiscard]] bool has_false_positives() const {
    return fixture_.settings.hash_function == HashFunction::murmur &&
           (!fixture_.is_cuckoo() || acknowledged_.first < installed_.end);
  }

  std::string send_request(Client& rest, const char* method, const char* action,
                           std::string_view body = "") const {
    Response response = rest.send_request(method, path_ + action, body);
    EXPECT_EQ(response.status, 200) << method << " " << path_ << action << ": " << response.body;
    return std::move(response.body);
  }

  std::int64_t count_true_answers(Client& rest, const char* action, std::int64_t first,
                                  std::int64_t end) const {
    static const ItemLines lines(max_item_count);
    const std::string reply = send_request(rest, "POST", action, lines.get_range(first, end));
    // The letter u occurs once in each "true", and nowhere else in the reply.
    return std::ranges::count(reply, 'u');
  }

  const FilterFixture fixture_;
  const std::string path_;
  const Contents installed_;
  std::mt19937 random_;
  std::string id_;
  Contents acknowledged_;
  Contents attempted_;
};

TEST(Durability, KillsUnderLoadLoseNoAcknowledgedMutation) {
  const unsigned kill_count = get_env_number("BLOOMSRV_TEST_KILLS", is_sanitized ? 8 : 25);
  const TempDir scratch;
  std::mt19937 random(get_env_number("BLOOMSRV_TEST_SEED", 1));
  std::deque<RangeWriter> writers;
  for (const FilterFixture& fixture :
       make_filter_fixtures({.fixed_capacity = RangeWriter::max_item_count}))
    writers.emplace_back(fixture, random());
  for (unsigned round = 0; round <= kill_count; ++round) {
    Process server({BLOOMSRV_BINARY, "-p0", "--resp-port=0", "--threads=4", "--data-dir",
                    scratch / "data", round % 3 == 0 ? "--sync=second" : "--sync=always",
                    round % 2 == 0 ? "--snapshot-after=40kB" : "--snapshot-after=20MB"});
    const std::uint16_t port = server.wait_for_port();
    const std::uint16_t resp_port = server.get_resp_port();
    Client client(port);
    for (RangeWriter& writer : writers)
      ASSERT_NO_FATAL_FAILURE(writer.verify_after_restart(client)) << round;

    std::atomic<std::size_t> mutation_count = 0;
    std::atomic<bool> is_killed = false;
    std::vector<std::jthread> threads;
    threads.reserve(writers.size());
    for (RangeWriter& writer : writers) {
      threads.emplace_back([&] {
        try {
          for (Client rest(port), redis(resp_port);; ++mutation_count)
            writer.apply_random_mutation(rest, redis);
        } catch (const std::runtime_error& error) {
          EXPECT_TRUE(is_killed) << error.what();
        }
      });
    }
    const std::size_t min_mutation_count = random() % 100;
    EXPECT_TRUE(wait_until([&] { return mutation_count >= min_mutation_count; }));
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 30'000));
    is_killed = true;
    ASSERT_EQ(server.wait(SIGKILL), 128 + SIGKILL) << server.read_stderr();
  }
  std::int64_t added_count = 0;
  std::int64_t removed_count = 0;
  for (const RangeWriter& writer : writers) {
    added_count += writer.added_count;
    removed_count += writer.removed_count;
  }
  std::cout << fmt::format("{} kills, {} adds and {} removals acknowledged\n", kill_count,
                           added_count, removed_count);
  EXPECT_GT(removed_count, 0);
  EXPECT_FALSE(std::filesystem::exists(scratch / "data/journal-0000000001"))
      << "no snapshot was taken";
}

}  // namespace
}  // namespace bloomsrv::testing
