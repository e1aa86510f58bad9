#pragma once

#include <ctime>

#include "support/daemon_test.hpp"

// Checks that a server holds the filters that scripts/make-fixture wrote to
// tests/fixtures/format-2.
namespace bloomsrv::testing::format_two {

inline const std::string fixture_directory = BLOOMSRV_SOURCE_DIR "/tests/fixtures/format-2/";

/// Checks one filter's members and non-members. `stored` is the filter's JSON from when the fixture
/// was written.
inline void expect_items(const json& stored, Client& rest, Client& redis) {
  const std::string name = stored["name"];
  const auto send_command = [&](const std::vector<std::string>& words) {
    redis.send(format_command(words));
    return redis.receive_reply();
  };
  const auto expect_membership = [&](bool is_member, std::size_t first, std::size_t count) {
    const std::string path = "/filters/" + (name == "café" ? "caf%C3%A9" : name) + "/check";
    EXPECT_EQ(json::parse(
                  rest.send_request("POST", path, make_item_lines(first, count)).body)["contains"],
              json(std::vector(count, is_member)))
        << "from item" << first;
  };
  if (name == "cleared") return expect_membership(false, 0, 6);
  if (name == "paged") return expect_membership(true, 0, 2);
  if (name == "café" || name == "two-seeds") return expect_membership(true, 0, 1);
  const bool is_cuckoo = stored["kind"] == "cuckoo";
  const bool is_from_redisbloom = name.contains("redis-");
  expect_membership(!is_cuckoo, 0, 10);
  expect_membership(true, 10, is_from_redisbloom ? 290 : 40);
  expect_membership(!is_cuckoo, 1000, 10);
  expect_membership(true, 1010, 40);
  if (!is_from_redisbloom) expect_membership(false, 50, 50);
  if (!is_cuckoo) return;
  EXPECT_EQ(send_command({"CF.COUNT", name, "copied"}), stored["counting"] ? ":2" : ":0");
  EXPECT_EQ(send_command({"CF.COUNT", name, "item1049"}), ":1");
}

/// Checks one filter's items, and compares the settings and stats in `actual` with `stored`. The
/// TTL may have decreased by up to `max_elapsed_seconds`.
inline void expect_filter(json stored, json actual, std::int64_t max_elapsed_seconds, Client& rest,
                          Client& redis) {
  SCOPED_TRACE(stored["name"]);
  expect_items(stored, rest, redis);
  const json ttl = stored["ttl_seconds"];
  if (!ttl.is_null()) {
    stored.erase("ttl_seconds");
    EXPECT_LE(actual["ttl_seconds"], ttl);
    EXPECT_GE(actual["ttl_seconds"], ttl.get<std::int64_t>() - max_elapsed_seconds);
  }
  for (const auto& field : stored.items())
    EXPECT_EQ(actual[field.key()], field.value()) << field.key();
}

enum class Origin { same_store, backup };

/// Checks that the server has exactly the filters in the fixture file `listing`. A backup stores no
/// ids, and its TTLs do not decrease while it is stored.
inline void expect_filters(const std::string& listing, Origin origin, Client& rest, Client& redis) {
  const json stored = json::parse(read_file(fixture_directory + listing));
  const json actual = json::parse(rest.send_request("GET", "/filters").body);
  ASSERT_EQ(actual.size(), 24);
  ASSERT_EQ(stored["filters"].size(), actual.size());
  const std::int64_t age_seconds = std::time(nullptr) - stored["time"].get<std::int64_t>();
  const std::int64_t tolerance_seconds = 600;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    json filter = stored["filters"][i];
    if (origin == Origin::backup) filter.erase("id");
    expect_filter(
        filter, actual[i],
        tolerance_seconds + (origin == Origin::backup ? 0 : std::max<std::int64_t>(age_seconds, 0)),
        rest, redis);
  }
}

}  // namespace bloomsrv::testing::format_two
