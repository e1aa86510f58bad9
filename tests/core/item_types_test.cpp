#include <gmock/gmock.h>

#include <cmath>
#include <format>
#include <random>

#include "bloomsrv/frozen_builder.hpp"
#include "core/item_types/levels.hpp"
#include "support/item_model.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using ItemList = std::vector<std::string>;

/// Returns a filter of any kind with `entries`.
std::unique_ptr<Filter> make_typed_filter(const Settings& settings, const ItemList& entries) {
  const std::vector<std::string_view> views(entries.begin(), entries.end());
  if (settings.kind == Kind::frozen) {
    FrozenBuilder builder({.false_positive_rate = settings.false_positive_rate,
                           .seed = settings.seed,
                           .item_type = settings.item_type});
    builder.add(views);
    builder.build();
    return builder.load();
  }
  auto filter = std::make_unique<Filter>(settings);
  std::vector<Answer> added(views.size());
  EXPECT_EQ(filter->add(views, added).accepted, views.size());
  return filter;
}

std::vector<Answer> look_up_items(const Filter& filter, const ItemList& items) {
  std::vector<Answer> found(items.size());
  filter.contains(std::vector<std::string_view>(items.begin(), items.end()), found);
  return found;
}

/// Returns settings of each kind, of a fixed size and of sizes that must grow to hold `item_count`.
std::vector<Settings> list_typed_settings(ItemType type, std::uint64_t item_count, double rate) {
  std::vector<Settings> list{{.item_count = item_count, .expansion = 0},
                             {.item_count = 1 + item_count / 50},
                             {.item_count = item_count, .window_seconds = 60},
                             {.item_count = 1 + item_count / 10, .window_seconds = 60},
                             {.item_count = item_count, .kind = Kind::cuckoo, .counting = true},
                             {.item_count = 1 + item_count / 10, .kind = Kind::cuckoo},
                             {.kind = Kind::frozen}};
  for (Settings& settings : list) {
    settings.false_positive_rate = rate;
    settings.item_type = type;
    settings.seed = 1 + (&settings - list.data());
  }
  return list;
}

/// Generates seeded random entries, and lookups that are related to them.
class ItemGenerator {
 public:
  /// A name has from 2 to `max_label_count` labels.
  ItemGenerator(ItemType type, std::size_t max_label_count)
      : type_(type), max_label_count_(max_label_count) {}

  std::string make_entry() {
    if (type_ == ItemType::ip) {
      const std::size_t length = 1 + entry_count_++ % 128;
      const bool is_ipv4 = length > 104 && draw_number(2) == 0;
      // Ranges under 16 bits start at ::, so that they leave most addresses uncovered.
      return std::format("{}/{}", length < 16 ? "::" : make_address(is_ipv4),
                         is_ipv4 ? length - 96 : length);
    }
    if (type_ == ItemType::text || type_ == ItemType::hex)
      return make_word("0123456789abcdefABCDEF", 2 * (3 + draw_number(30)));
    return (draw_number(2) == 0 ? "*." : "") + make_name(2 + draw_number(max_label_count_ - 1));
  }

  std::string make_unrelated_item() {
    if (type_ == ItemType::ip) return make_address(draw_number(4) == 0);
    if (type_ == ItemType::text || type_ == ItemType::hex) return make_entry();
    return make_name(max_label_count_);
  }

  /// Returns another spelling of `entry`, or an item above, below or beside it.
  std::string make_related_item(std::string entry) {
    if (type_ == ItemType::ip) {
      const std::size_t max_length = entry.contains(':') ? 128 : 32;
      entry.resize(entry.find('/'));
      return draw_number(2) == 0 ? entry : std::format("{}/{}", entry, draw_number(max_length + 1));
    }
    for (char& byte : entry) byte = static_cast<char>(std::toupper(byte));
    if (type_ == ItemType::text || type_ == ItemType::hex) return entry;
    if (draw_number(2) == 0 || entry.starts_with('*')) entry.erase(0, entry.find('.') + 1);
    return std::array{"", "*.", "a.", "a.b.", "x"}[draw_number(5)] + entry;
  }

 private:
  std::size_t draw_number(std::size_t limit) { return random_() % limit; }
  std::string make_word(std::string_view alphabet, std::size_t size) {
    std::string word(size, 0);
    for (char& byte : word) byte = alphabet[draw_number(alphabet.size())];
    return word;
  }
  std::string make_name(std::size_t label_count) {
    std::string name = make_word("abcdefghijKLMNOP0123456789-_", 2 * label_count + 8);
    for (std::size_t i = 1; i < label_count; ++i) name[2 * i - 1] = '.';
    return name;
  }
  std::string make_address(bool is_ipv4) {
    std::string address;
    for (int i = 0; i < (is_ipv4 ? 4 : 8); ++i) {
      address += is_ipv4 ? std::to_string(draw_number(256)) + "."
                         : make_word(i == 0 ? "89abcDEF" : "0123456789abcDEF", 4) + ":";
    }
    address.pop_back();
    return address;
  }

  const ItemType type_;
  const std::size_t max_label_count_;
  std::size_t entry_count_ = 0;
  std::mt19937_64 random_{1};
};

class ItemTypeModel : public ::testing::TestWithParam<std::pair<ItemType, std::size_t>> {};

TEST_P(ItemTypeModel, LookupsHaveNoMissAndKeepTheRate) {
  const auto [type, max_label_count] = GetParam();
  constexpr double rate = 0.2;
  ItemGenerator generator(type, max_label_count);
  ItemModel model(type);
  ItemList entries(1500);
  for (std::string& entry : entries) model.add(entry = generator.make_entry());
  ItemList members = entries;
  ItemList near_misses;
  for (const std::string& entry : entries) {
    const std::string item = generator.make_related_item(entry);
    (model.covers(item) ? members : near_misses).push_back(item);
  }
  ItemList non_members;
  while (non_members.size() < 1500) {
    const std::string item = generator.make_unrelated_item();
    (model.covers(item) ? members : non_members).push_back(item);
  }
  for (const Settings& settings : list_typed_settings(type, entries.size(), rate)) {
    SCOPED_TRACE(std::format("the settings with seed {}", settings.seed));
    const auto filter = make_typed_filter(settings, entries);
    const std::vector found = look_up_items(*filter, non_members);
    EXPECT_EQ(std::ranges::count(look_up_items(*filter, members), 0), 0);
    // The tolerance is three standard deviations of the sample.
    for (const std::vector<Answer>& answers : {found, look_up_items(*filter, near_misses)}) {
      const double limit = filter->settings().target_rate() * static_cast<double>(answers.size());
      EXPECT_LE(std::ranges::count(answers, 1), limit + 3 * std::sqrt(limit * (1 - rate)));
    }
    EXPECT_LE(filter->stats().current_false_positive_rate, filter->settings().target_rate());
    const auto loaded = deserialize_filter(serialize_filter(*filter));
    EXPECT_EQ(std::ranges::count(look_up_items(*loaded, members), 0), 0);
    EXPECT_EQ(look_up_items(*loaded, non_members), found);
  }
}

INSTANTIATE_TEST_SUITE_P(
    , ItemTypeModel,
    ::testing::Values(std::pair(ItemType::text, 0), std::pair(ItemType::hex, 0),
                      std::pair(ItemType::hostname, 4), std::pair(ItemType::hostname, 100),
                      std::pair(ItemType::domain, 4), std::pair(ItemType::domain, 100),
                      std::pair(ItemType::ip, 0)),
    [](const auto& test) {
      return std::format("{}{}", name_of(test.param.first), test.param.second);
    });

TEST(ItemTypes, EntryCoversExactlyItsItemsAtTheMinimumRate) {
  using enum ItemType;
  std::string longest_name = "a";
  while (longest_name.size() < 253) longest_name += ".a";
  const std::tuple<ItemType, std::string, ItemList, ItemList> cases[] = {
      {text, "", {""}, {" "}},
      {hostname, "a.test", {"A.test."}, {"b.a.test", "test", "*.a.test", "*.test"}},
      {hostname, "*.a.test", {"c.b.a.test", "*.a.test", "*.b.a.test"}, {"a.test", "*.test"}},
      {domain, "a.test", {"a.test", "c.b.a.test", "*.a.test"}, {"test", "*.test", "ba.test"}},
      {domain, "*.a.test", {"b.a.test", "*.a.test"}, {"a.test", "*.test", "a.test.b"}},
      {domain, "a", {"a", longest_name, "*." + longest_name}, {"a.b"}},
      {domain, "*." + longest_name, {"*." + longest_name}, {longest_name}},
      {ip, "10.0.0.0/9", {"10.127.255.255", "::ffff:10.0.0.1", "10.1.0.0/16"}, {"10.0.0.0/8"}},
      {ip, "1.2.3.4", {"1.2.3.4/32"}, {"1.2.3.5", "1.2.3.4/31", "::1.2.3.4"}},
      {ip, "0.0.0.0/0", {"255.255.255.255", "::ffff:0:0/96"}, {"::1", "::/0", "::fffe:0:0"}},
      {ip, "::/0", {"1.2.3.4", "0.0.0.0/0", "ffff::", "::/0"}, {}},
      {ip, "::/64", {"1.2.3.4", "::1", "::/65"}, {"::/63", "0:0:0:1::"}},
      {ip, "::/81", {"::1"}, {"1.2.3.4"}},
  };
  for (const auto& [type, entry, covered, uncovered] : cases) {
    for (const Settings& settings : list_typed_settings(type, 1, 1e-12)) {
      const auto filter = make_typed_filter(settings, {entry});
      EXPECT_THAT(look_up_items(*filter, covered), ::testing::Each(1)) << entry;
      EXPECT_THAT(look_up_items(*filter, uncovered), ::testing::Each(0)) << entry;
    }
  }
}

ItemList make_numbered_items(std::format_string<std::size_t&> pattern, std::size_t count) {
  ItemList items;
  for (std::size_t i = 0; i < count; ++i) items.push_back(std::format(pattern, i));
  return items;
}

TEST(ItemTypes, FiltersGrowAtTheMinimumRate) {
  const ItemList entries = make_numbered_items("{}.test", 3000);
  for (Settings settings : list_typed_settings(ItemType::domain, 10, 1e-12)) {
    settings.expansion = 2;
    const auto filter = deserialize_filter(serialize_filter(*make_typed_filter(settings, entries)));
    EXPECT_THAT(look_up_items(*filter, entries), ::testing::Each(1));
  }
}

TEST(ItemTypes, RateBelowTheMinimumIsRejected) {
  for (const ItemType type : {ItemType::hostname, ItemType::domain, ItemType::ip}) {
    for (const Settings& settings : list_typed_settings(type, 10, 0.99e-12)) {
      EXPECT_THAT([&] { make_typed_filter(settings, {}); },
                  ::testing::ThrowsMessage<std::invalid_argument>(::testing::HasSubstr("1e-12")));
    }
    EXPECT_THROW(Filter({.item_count = 9, .hash_count = 40, .item_type = type}),
                 std::invalid_argument);
  }
}

TEST(ItemTypes, HashCountSetsTheRateOfWholeLookups) {
  for (const std::uint32_t hash_count : {1, 7, 39}) {
    const auto filter = make_typed_filter(
        {.item_count = 1000, .hash_count = hash_count, .item_type = ItemType::domain},
        make_numbered_items("{}.test", 1000));
    EXPECT_EQ(filter->layers().front().first.hash_count, hash_count);
    EXPECT_LE(254 * filter->stats().current_false_positive_rate, 1.0 / (1ULL << hash_count));
  }
}

TEST(ItemTypes, LevelBitsDoNotRaiseTheRateOfAProbe) {
  for (const ItemType type : {ItemType::domain, ItemType::ip}) {
    ItemList items;
    for (std::size_t i = 0; i < 60'000; ++i)
      items.push_back(std::format("1.2.{}.{}", i / 256, i % 256));
    const ItemList entries(items.begin(), items.begin() + 5000);
    const ItemList lookups(items.begin() + 5000, items.end());
    for (const Settings& settings : list_typed_settings(type, entries.size(), 0.9)) {
      const auto filter = make_typed_filter(settings, entries);
      const double expected = filter->stats().current_false_positive_rate * 55'000;
      EXPECT_LE(std::ranges::count(look_up_items(*filter, lookups), 1),
                expected + 4 * std::sqrt(expected))
          << settings.seed;
    }
  }
}

TEST(ItemTypes, ShortEntriesHaveAlmostNoFalsePositives) {
  // Without the summary's Bloom filter, each case has about 20 false positives.
  const std::tuple<ItemType, ItemList, ItemList> cases[] = {
      {ItemType::domain, make_numbered_items("{}.test", 2000), make_numbered_items("x{}", 256)},
      {ItemType::ip, make_numbered_items("1::{}", 2000), make_numbered_items("{}.0.0.0/8", 256)}};
  for (auto [type, entries, lookups] : cases) {
    entries.push_back(lookups.front());
    Settings settings{.item_count = 2001, .false_positive_rate = 0.9, .item_type = type};
    for (; settings.seed < 30; ++settings.seed)
      EXPECT_EQ(
          std::ranges::count(look_up_items(*make_typed_filter(settings, entries), lookups), 1), 1);
  }
}

/// Returns a name of three labels that is a false positive in the bits or the table of the filter
/// with `settings` and `entries`.
std::string find_false_positive_name(Settings settings, const ItemList& entries) {
  const KeyScheme scheme = settings.key_scheme();
  const auto hash_name = [&](std::string_view name) {
    Hash hash{};
    hash_items({&name, 1}, scheme, {&hash, 1});
    return hash;
  };
  settings.false_positive_rate = settings.probe_rate();
  settings.item_type = ItemType::bytes;
  Filter untyped(settings);
  Answer answer = 0;
  for (const std::string& entry : entries) untyped.add(std::array{hash_name(entry)}, {&answer, 1});
  for (std::size_t i = 0;; ++i) {
    std::string name = std::format("{}.a.other", i);
    untyped.contains(std::array{hash_name(name)}, {&answer, 1});
    if (answer != 0) return name;
  }
}

TEST(ItemTypes, AddOfFalsePositiveAtNewLevelIsStored) {
  const ItemList entries = make_numbered_items("{}.test", 200);
  for (const Settings& settings : list_typed_settings(ItemType::domain, 200, 0.9)) {
    if (settings.kind == Kind::frozen || (settings.kind == Kind::cuckoo && !settings.counting))
      continue;
    const std::string name = find_false_positive_name(settings, entries);
    const auto filter = make_typed_filter(settings, entries);
    EXPECT_EQ(filter->count(name), 0);
    if (filter->can_remove()) {
      EXPECT_FALSE(filter->remove(name));
    }
    const std::uint64_t revision = FilterInternals::get_revision(*filter);
    Answer added = 0;
    filter->add(std::array<std::string_view, 1>{name}, {&added, 1}, {.only_if_absent = true});
    EXPECT_EQ(added, 1);
    EXPECT_GT(FilterInternals::get_revision(*filter), revision);
    EXPECT_TRUE(filter->contains("www." + name));
    if (filter->can_remove()) {
      EXPECT_TRUE(filter->remove(name));
    }
    EXPECT_THAT(look_up_items(*filter, entries), ::testing::Each(1));
  }
}

TEST(ItemTypes, RemoveOfParentKeepsItsChildren) {
  Filter filter({.item_count = 10, .kind = Kind::cuckoo, .item_type = ItemType::domain});
  EXPECT_TRUE(filter.add("example.com"));
  EXPECT_TRUE(filter.add("a.example.com"));
  EXPECT_FALSE(filter.remove("b.example.com"));
  EXPECT_TRUE(filter.remove("EXAMPLE.com."));
  EXPECT_THAT(look_up_items(filter, {"x.a.example.com", "example.com", "b.example.com"}),
              ::testing::ElementsAre(1, 0, 0));
}

constexpr Settings small_ip_settings{
    .item_count = 100, .false_positive_rate = 1e-6, .item_type = ItemType::ip};

TEST(ItemTypes, MergeMatchesTheEntriesOfBothFilters) {
  const auto target = make_typed_filter(small_ip_settings, {"10.0.0.0/8"});
  EXPECT_EQ(target->merge(*make_typed_filter(small_ip_settings, {"11.0.0.0/8", "1::/40"})),
            MergeResult::done);
  EXPECT_THAT(look_up_items(*target, {"10.1.1.1", "11.1.1.1", "1::1", "12.1.1.1"}),
              ::testing::ElementsAre(1, 1, 1, 0));
  EXPECT_EQ(target->merge(Filter({100, 1e-6})), MergeResult::item_types_differ);
}

TEST(ItemTypes, ClearResetsEntriesAndLevels) {
  const auto filter = make_typed_filter(small_ip_settings, {"10.0.0.0/8", "1::/40"});
  filter->clear();
  EXPECT_TRUE(filter->add("11.0.0.0/24"));
  EXPECT_EQ(FilterInternals::get_probe_count(*filter), 1);
  EXPECT_THAT(look_up_items(*filter, {"10.1.1.1", "11.0.0.1"}), ::testing::ElementsAre(0, 1));
}

TEST(ItemTypes, BudgetIsChargedTheReservedBytes) {
  MemoryBudget budget(Filter(small_ip_settings).reserved_bytes() - 1);
  EXPECT_THROW(Filter(small_ip_settings, &budget), OverBudget);
  EXPECT_EQ(budget.used(), 0);
  MemoryBudget large_budget(1 << 20);
  Filter filter(small_ip_settings, &large_budget);
  filter.merge(*make_typed_filter(small_ip_settings, make_numbered_items("::{}", 500)));
  EXPECT_EQ(large_budget.used(), filter.reserved_bytes());
  filter.clear();
  EXPECT_EQ(large_budget.used(), filter.reserved_bytes());
}

TEST(ItemTypes, InvalidItemIsReportedWithItsIndex) {
  ItemList items = make_numbered_items("::{}", 2000);
  items[1500] = items[1700] = "invalid";
  const std::vector<std::string_view> views(items.begin(), items.end());
  std::vector<Answer> answers(items.size());
  Filter filter({.item_count = 2000, .kind = Kind::cuckoo, .item_type = ItemType::ip});
  const AddResult result = filter.add(views, answers);
  EXPECT_EQ(result.refusal, Refusal::invalid_item);
  EXPECT_EQ(result.accepted, 1500);
  EXPECT_FALSE(
      FilterInternals::match_items(filter, filter.settings().key_scheme(), views, answers, 0));
  EXPECT_THAT(std::span(answers).subspan(1499, 3), ::testing::ElementsAre(1, invalid_answer, 0));
  const auto throws_index =
      ::testing::Throws<InvalidItem>(::testing::Field(&InvalidItem::index, 1500));
  EXPECT_THAT([&] { filter.contains(views, answers); }, throws_index);
  EXPECT_THAT([&] { filter.remove(views, answers); }, throws_index);
  EXPECT_THAT([&] { FrozenBuilder({.item_type = ItemType::ip}).add(views); }, throws_index);
  EXPECT_THROW(filter.add("invalid"), InvalidItem);
  EXPECT_THROW(static_cast<void>(filter.count("invalid")), InvalidItem);
}

TEST(ItemTypes, FileMatchesDocumentedTestVector) {
  const std::string file =
      serialize_filter(*make_typed_filter({.item_count = 10,
                                           .false_positive_rate = 0.01,
                                           .seed = 0x0123456789abcdef,
                                           .item_type = ItemType::domain},
                                          {"www.example.com", "*.bücher.example", "test"}));
  EXPECT_EQ(file[15], 32);
  EXPECT_EQ(file.size(), 464);
  EXPECT_EQ(std::format("{::02x}", std::span(file).last(8)), "[7b, 3a, 83, d6, 6e, 28, 0b, 34]");
}

}  // namespace
}  // namespace bloomsrv::testing
