#pragma once

#include <string>
#include <vector>

#include "support/client.hpp"
#include "support/redisbloom.hpp"

namespace bloomsrv::testing {

/// A serialized filter of one kind, for installing in a store or a server.
struct FilterFixture {
  /// Returns the LOADCHUNK commands that load the filter as `key`. The result is empty unless the
  /// filter has a RedisBloom layout.
  [[nodiscard]] std::vector<std::string> format_load_commands(const std::string& key) const;

  [[nodiscard]] bool is_frozen() const { return settings.kind == Kind::frozen; }
  [[nodiscard]] bool is_cuckoo() const { return settings.kind == Kind::cuckoo; }

  std::string name;
  Settings settings;
  std::string file;
  Dump dump{};
};

struct FilterFixtureSizes {
  /// Each filter holds one copy of each item of `Items(0, item_count)`.
  std::size_t item_count = RedisBloomSample::member_count;
  /// The capacity of the fixed-size filter. Growing filters start at `item_count / 3`.
  std::uint64_t fixed_capacity = 2 * item_count;
  double false_positive_rate = 1e-12;
  /// The items' ages are spread over the first half of the window.
  std::uint32_t window_seconds = 100'000;
};

/// Returns the fixtures bloom, fixed, window, norenew, cuckoo, counting, frozen, redis-bloom and
/// redis-cuckoo. The last was recorded from RedisBloom, so it ignores `sizes` and holds a
/// RedisBloomSample's members at RedisBloom's false positive rate.
std::vector<FilterFixture> make_filter_fixtures(const FilterFixtureSizes& sizes = {});

/// Installs `fixture` as `name`: by LOADCHUNK if it has a RedisBloom layout, and otherwise by an
/// import. Throws if the server rejects the filter.
void install_fixture(const FilterFixture& fixture, const std::string& name, Client& rest,
                     Client& redis);

}  // namespace bloomsrv::testing
