#pragma once

#include <boost/algorithm/hex.hpp>
#include <nlohmann/json.hpp>

#include "core/redisbloom/dump.hpp"
#include "support/process.hpp"

namespace bloomsrv::testing {

/// The replies to SCANDUMP, as (iterator, chunk) pairs.
using Dump = std::vector<std::pair<std::int64_t, std::string>>;

inline constexpr const char* bloom_samples[] = {"bloom-plain", "bloom-grown", "bloom-nonscaling"};
inline constexpr const char* cuckoo_samples[] = {"cuckoo-plain", "cuckoo-grown"};
inline constexpr const char* all_samples[] = {"bloom-plain", "bloom-grown", "bloom-nonscaling",
                                              "cuckoo-plain", "cuckoo-grown"};

/// Dumps and replies recorded from RedisBloom. See tests/fixtures/redisbloom/README.md.
struct RedisBloomSample {
  /// `dump` holds the items numbered below `member_count`, and `later_dump` those below
  /// `later_member_count`. The answers cover the items below `probe_count`.
  static constexpr std::size_t member_count = 300;
  static constexpr std::size_t later_member_count = 1200;
  static constexpr std::size_t probe_count = 2000;

  explicit RedisBloomSample(std::string file_name)
      : name(std::move(file_name)), is_cuckoo(name.starts_with("cuckoo")) {
    const auto fields = nlohmann::json::parse(
        read_file(BLOOMSRV_SOURCE_DIR "/tests/fixtures/redisbloom/" + name + ".json"));
    fields.at("dump").get_to(dump);
    fields.at("answers").get_to(answers);
    fields.at("later_replies").get_to(later_replies);
    fields.at("later_dump").get_to(later_dump);
    fields.at("later_answers").get_to(later_answers);
    for (Dump* chunks : {&dump, &later_dump}) {
      for (auto& [iterator, bytes] : *chunks) bytes = boost::algorithm::unhex(bytes);
    }
  }

  [[nodiscard]] std::string get_command_name(const std::string& verb) const {
    return (is_cuckoo ? "CF." : "BF.") + verb;
  }

  /// Convert `dump` and `later_dump` to bloomsrv's filter file format.
  [[nodiscard]] std::string to_filter_file() const { return convert_dump(dump); }
  [[nodiscard]] std::string to_later_filter_file() const { return convert_dump(later_dump); }

  std::string name;
  bool is_cuckoo;
  Dump dump;
  std::string answers;
  std::string later_replies;
  Dump later_dump;
  std::string later_answers;

 private:
  [[nodiscard]] std::string convert_dump(const Dump& chunks) const {
    using redisbloom::DumpType;
    std::string bytes;
    redisbloom::DumpToFileConverter converter(is_cuckoo ? DumpType::cuckoo : DumpType::bloom,
                                              chunks.front().second, bytes);
    for (const auto& [iterator, chunk] : std::span(chunks).subspan(1))
      converter.feed_chunk(iterator, chunk,
                           [&](std::string_view converted) { bytes += converted; });
    return bytes;
  }
};

}  // namespace bloomsrv::testing
