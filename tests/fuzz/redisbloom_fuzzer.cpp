// Fuzzes RedisBloom's chunks, which have no checksum. Any accepted input must work as a filter. An
// input has one byte for the dump type and chunk size, two for the header size, the header, and the
// layers' bytes, which are repeated up to the size that the header declares.

#include "core/filter_internals.hpp"
#include "core/format/bytes.hpp"
#include "fuzz/fuzzer.hpp"
#include "support/redisbloom.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using redisbloom::DumpType;

constexpr std::int64_t max_filter_bytes = 100'000;

Filter load_filter_dump(DumpType type, std::string_view header, std::string_view bits,
                        std::size_t chunk_size) {
  FilterReader reader([remaining_bytes = max_filter_bytes](std::uint64_t size) mutable {
    return size < max_filter_bytes && (remaining_bytes -= static_cast<std::int64_t>(size)) > 0;
  });
  std::string file_header;
  redisbloom::DumpToFileConverter converter(type, header, file_header);
  reader.feed(file_header);
  std::size_t next = 0;
  for (std::uint64_t remaining_bytes : converter.get_layer_sizes()) {
    if (next + remaining_bytes > max_filter_bytes) throw OverBudget();
    while (remaining_bytes != 0) {
      std::string chunk(std::min<std::uint64_t>(remaining_bytes, chunk_size), '\0');
      for (char& byte : chunk) byte = bits[next++ % bits.size()];
      remaining_bytes -= chunk.size();
      converter.feed_chunk(converter.get_iterator() + std::ssize(chunk), chunk,
                           [&](std::string_view bytes) { reader.feed(bytes); });
    }
  }
  require(converter.is_complete(), "the layers' sizes add up to the dump");
  return Filter(std::move(reader));
}

void exercise_filter(Filter& filter) try {
  const std::string file = serialize_filter(filter);
  const auto copy = deserialize_filter(file);
  require(serialize_filter(*copy) == file, "a filter is read as it was written");
  MemoryBudget budget(4 * max_filter_bytes);
  FilterInternals::join_budget(filter, budget);
  FilterInternals::join_budget(*copy, budget);

  Items items(0, 24);
  items.views.resize(items.add_to(filter).accepted);
  items.answers.resize(items.views.size());
  require(items.count_contained_in(filter) == items.views.size(), "an added item is found");
  const double rate = filter.stats().current_false_positive_rate;
  require(rate >= 0 && rate <= 1, "the rate is a probability");

  Items others(280, 40);
  if (!copy->can_remove()) others.add_to(*copy);
  others.count_contained_in(*copy);
  const std::vector<Answer> copy_answers = others.answers;
  if (filter.merge(*copy) == MergeResult::done) {
    require(items.count_contained_in(filter) == items.views.size(),
            "a union holds the target's items");
    others.count_contained_in(filter);
    require(std::ranges::equal(copy_answers, others.answers, std::less_equal{}),
            "a union holds the source's items");
  }
  if (filter.can_remove()) {
    filter.remove(items.views, items.answers);
    require(items.count_positive_answers() == items.views.size(), "an added item can be removed");
    filter.remove(others.views, others.answers);
  }
  require(others.count_contained_in(*deserialize_filter(serialize_filter(filter))) ==
              others.count_contained_in(filter),
          "a changed filter can be saved and loaded");
  filter.clear();
  require(others.count_contained_in(*deserialize_filter(serialize_filter(filter))) == 0,
          "a cleared filter holds nothing");
  FilterInternals::leave_budget(filter);
  FilterInternals::leave_budget(*copy);
  require(budget.used() == 0, "all memory is released");
} catch (const FormatError& error) {
  require(false, error.what());
}

}  // namespace

std::vector<std::string> make_seeds() {
  std::vector<std::string> seeds;
  for (const char* name : all_samples) {
    const RedisBloomSample sample(name);
    std::string& seed = seeds.emplace_back(
        encode_fields(static_cast<std::uint8_t>(sample.is_cuckoo ? 9 : 8),
                      static_cast<std::uint16_t>(sample.dump.front().second.size())));
    for (const auto& chunk : sample.dump) seed += chunk.second;
  }
  return seeds;
}

void fuzz_input(std::string_view input) try {
  ByteReader reader{input};
  const auto mode = reader.read_value<std::uint8_t>();
  const std::string_view header = reader.read_bytes(reader.read_value<std::uint16_t>());
  if (reader.remaining.empty()) return;
  Filter filter = load_filter_dump(mode % 2 == 0 ? DumpType::bloom : DumpType::cuckoo, header,
                                   reader.remaining, 1 + mode / 2 * 50);
  exercise_filter(filter);
} catch (const FormatError&) {
} catch (const OverBudget&) {
}

}  // namespace bloomsrv::testing
