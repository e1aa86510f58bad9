// Fuzzes the reader of exports and snapshots. Any accepted input must work as a filter.

#include "bloomsrv/frozen_builder.hpp"
#include "core/filter_internals.hpp"
#include "fuzz/fuzzer.hpp"
#include "fuzz/small_fixtures.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

Filter read_filter(std::string_view bytes) {
  FilterReader reader([available_bytes = std::int64_t{400'000}](std::uint64_t size) mutable {
    return size < 400'000 && (available_bytes -= static_cast<std::int64_t>(size)) > 0;
  });
  reader.feed(bytes);
  return Filter(std::move(reader));
}

/// Returns `count` items that are valid for `type`.
Items make_valid_items(ItemType type, std::size_t first, std::size_t count) {
  Items items(first, count);
  if (type == ItemType::bytes) return items;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t number = first + i;
    items.views[i] = items.texts[i] =
        type == ItemType::ip    ? std::format("{}.0.0.0/{}", number, 8 + number % 25)
        : type == ItemType::hex ? std::format("{:04x}", number)
                                : std::format("{}n{}", number % 2 == 0 ? "*." : "", number);
  }
  return items;
}

void append_typed_seeds(ItemType type, std::vector<std::string>& seeds) {
  Items items = make_valid_items(type, 0, 30);
  for (const Kind kind : {Kind::bloom, Kind::window, Kind::cuckoo}) {
    Filter filter({.item_count = 20,
                   .false_positive_rate = 0.01,
                   .window_seconds = kind == Kind::window ? 60U : 0U,
                   .kind = kind,
                   .item_type = type});
    items.add_to(filter);
    seeds.push_back(serialize_filter(filter));
  }
  FrozenBuilder builder({.item_type = type});
  builder.add(items.views);
  builder.build();
  seeds.push_back(serialize_filter(*builder.load()));
}

}  // namespace

std::vector<std::string> make_seeds() {
  Filter by_hash_count({10, 0, 3, 1});
  Items(0, 50).add_to(by_hash_count);
  std::vector seeds{serialize_filter(by_hash_count),
                    RedisBloomSample("bloom-nonscaling").to_filter_file(),
                    RedisBloomSample("cuckoo-grown").to_filter_file()};
  for (const FilterFixture& fixture : get_small_fixtures()) seeds.push_back(fixture.file);
  for (const ItemType type : {ItemType::text, ItemType::domain, ItemType::ip})
    append_typed_seeds(type, seeds);
  return seeds;
}

void fuzz_input(std::string_view input) try {
  MemoryBudget budget(500'000);
  Filter filter = read_filter(input);
  FilterInternals::join_budget(filter, budget);
  filter.advance(2000);
  // The seed filters contain half of these items.
  const Items items = make_valid_items(filter.settings().item_type, 22, 16);
  std::vector<Answer> answers(items.views.size());
  const std::size_t accepted = filter.add(items.views, answers).accepted;
  filter.merge(read_filter(input));
  for (std::size_t i = 0; i < accepted; ++i) {
    require(filter.contains(items.views[i]) && filter.count(items.views[i]) != 0,
            "an added item is found");
  }
  filter.contains(items.views, answers);
  // RedisBloom's layouts do not guarantee the target rate.
  require(filter.settings().hash_function == HashFunction::murmur ||
              filter.stats().current_false_positive_rate <= filter.settings().target_rate(),
          "the false positive rate is within the target");
  if (filter.can_remove()) filter.remove(items.views, answers);
  require(filter.next_expiry() > 2000, "no expired item remains");
  try {
    static_cast<void>(read_filter(serialize_filter(filter)));
  } catch (const FormatError&) {
    require(false, "what was accepted can be saved and loaded");
  }
  if (filter.kind() != Kind::frozen) filter.clear();
} catch (const FormatError&) {
} catch (const OverBudget&) {
}

}  // namespace bloomsrv::testing
