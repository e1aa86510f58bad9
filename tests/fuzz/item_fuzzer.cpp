// Fuzzes the item types. The first byte selects a type, and each line of the rest is an item.

#include <ranges>

#include "core/filter_internals.hpp"
#include "core/item_types/key_batch.hpp"
#include "fuzz/fuzzer.hpp"
#include "support/item_model.hpp"

namespace bloomsrv::testing {
namespace {

/// Checks the `key` of the valid or invalid `item`. Returns an ASCII spelling of `item`, if it is
/// valid and has one.
std::optional<std::string> check_item_key(ItemType type, std::string_view item,
                                          const std::optional<std::string>& key) {
  require(key.has_value() != describe_item_error(type, item).has_value(),
          "exactly the invalid items have an error");
  if (is_ascii_item(item) || type == ItemType::hex || type == ItemType::ip) {
    require(key == compute_reference_key(type, std::string(item)), "the key equals the reference");
    return key ? std::optional(std::string(item)) : std::nullopt;
  }
  if (!key) return std::nullopt;
  const std::string spelling = (type != ItemType::text && key->starts_with('.') ? "*" : "") + *key;
  const std::string_view view = spelling;
  const item_types::KeyBatch batch(type, {&view, 1});
  // A decomposition can exceed the limit on combining marks.
  require(batch.get_keys().front() == *key ||
              batch.get_error(0) == item_types::ItemError::too_many_combining_marks,
          "normalization is idempotent");
  return is_ascii_item(spelling) ? std::optional(spelling) : std::nullopt;
}

}  // namespace

std::vector<std::string> make_seeds() {
  const std::string names = "*.Example.com.\na.b.example.COM\nbücher。de\nx.xn--bcher-kva.de\ncom";
  return {"0Straße\nSTRASSE\n\u1fb4\ufdfa\ud55c\n\ua7cb\u0301", "100ff\n00FF\n0123456789abcdef01",
          "2" + names, "3" + names,
          "410.0.0.0/8\n10.1.2.3\n::/64\n::ffff:1.2.3.4\n2001:db8::/32\n2001:db8::1/127"};
}

void fuzz_input(std::string_view input) {
  if (input.empty()) return;
  const auto type = static_cast<ItemType>(1 + static_cast<unsigned char>(input[0] - '0') % 5);
  // Separate allocations let ASan detect a read past an item.
  const auto lines =
      input.substr(1) | std::views::split('\n') | std::ranges::to<std::vector<std::vector<char>>>();
  const std::vector<std::string_view> items(lines.begin(), lines.end());
  Filter filter({.item_count = 4, .kind = Kind::cuckoo, .item_type = type});
  ItemModel model(type);
  std::vector<std::optional<std::string>> spellings;
  item_types::for_each_key_batch(type, items, [&](const auto& batch, std::size_t first_index) {
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const std::string_view item = items[first_index + i];
      std::optional<std::string> key;
      if (batch.get_error(i) == item_types::ItemError::none) key = batch.get_keys()[i];
      spellings.push_back(check_item_key(type, item, key));
      if (!spellings.back() || (first_index + i) % 2 != 0) continue;
      filter.add(item);
      model.add(*spellings.back());
    }
  });
  std::vector<Answer> found(items.size());
  FilterInternals::match_items(filter, filter.settings().key_scheme(), items, found, 0);
  for (std::size_t i = 0; i < items.size(); ++i) {
    require(!spellings[i] || found[i] == Answer{model.covers(*spellings[i])},
            "the lookup equals the model's");
  }
}

}  // namespace bloomsrv::testing
