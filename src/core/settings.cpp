#include "bloomsrv/settings.hpp"

#include <cmath>
#include <format>
#include <stdexcept>
#include <tuple>

#include "core/item_types/levels.hpp"
#include "core/redisbloom/headers.hpp"

namespace bloomsrv {

double get_min_false_positive_rate(ItemType type) {
  return item_types::has_levels(type) ? 1e-12 : min_false_positive_rate;
}

double Settings::probe_rate() const {
  return target_rate() / static_cast<double>(item_types::get_max_probe_count(item_type));
}

double Settings::target_rate() const {
  const double requested_rate =
      hash_count != 0 ? std::ldexp(1.0, -static_cast<int>(hash_count)) : false_positive_rate;
  if (kind != Kind::cuckoo) return requested_rate;
  if (counting) return requested_rate == 0 ? set_false_positive_rate : requested_rate;
  return requested_rate == 0 || requested_rate > set_false_positive_rate
             ? get_min_false_positive_rate(item_type)
             : requested_rate;
}

Settings Settings::resolved() const {
  Settings settings = *this;
  settings.kind = resolved_kind();
  if (kind == Kind::cuckoo) {
    settings.false_positive_rate = target_rate();
    settings.hash_count = 0;
    if (expansion == 1) settings.expansion = 2;
  }
  return settings;
}

bool Settings::operator==(const Settings& other) const {
  const auto to_tuple = [](const Settings& settings) {
    return std::tuple(settings.item_count, settings.false_positive_rate, settings.hash_count,
                      settings.expansion, settings.seed, settings.window_seconds, settings.kind,
                      settings.counting, settings.renew, settings.hash_function,
                      settings.item_type);
  };
  return to_tuple(resolved()) == to_tuple(other.resolved());
}

void Settings::validate() const {
  const auto require = [](bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
  };
  require(item_count >= 1 && item_count <= max_item_count,
          "item_count must be from 1 to 1099511627776 (2^40)");
  require(hash_count <= max_hash_count, "hash_count must be from 1 to 50");
  require(kind != Kind::cuckoo || hash_count < max_hash_count,
          "hash_count must be from 1 to 49 for the kind cuckoo, whose minimum rate is 1e-15");
  require(hash_count != 0 || (kind == Kind::cuckoo && false_positive_rate == 0) ||
              (false_positive_rate >= min_false_positive_rate && false_positive_rate < 1),
          "false_positive_rate must be at least 1e-15 and below 1");
  require(item_type <= ItemType::ip, "item_type must be bytes, text, hex, hostname, domain or ip");
  require(item_type == ItemType::bytes || hash_function == HashFunction::xxh3,
          "item_type must be bytes for a filter in one of RedisBloom's layouts");
  if (item_types::has_levels(item_type) && target_rate() < get_min_false_positive_rate(item_type)) {
    throw std::invalid_argument(std::format("{} for the item type {}",
                                            hash_count != 0
                                                ? "hash_count must be at most 39"
                                                : "false_positive_rate must be at least 1e-12",
                                            name_of(item_type)));
  }
  require(expansion <= max_expansion, "expansion must be from 0 to 32768");
  require(window_seconds <= max_seconds, "window_seconds must be from 1 to 315360000");
  require((resolved_kind() == Kind::window) == (window_seconds != 0),
          "window_seconds goes with the kind window, and with no other");
  require(!counting || kind == Kind::cuckoo,
          "counting goes with the kind cuckoo, and with no other");
  require(renew || window_seconds != 0, "renew goes with window_seconds");
  require(window_seconds == 0 || expansion != 0,
          "expansion cannot be 0 with a window, which has to grow through bursts");
  require(hash_function == HashFunction::xxh3
              ? kind != Kind::redisbloom
              : window_seconds == 0 && *this == in_redisbloom_layout(),
          "kind, seed and rate do not fit the hash function");
}

Settings Settings::in_redisbloom_layout() const {
  Settings settings = resolved();
  settings.hash_function = HashFunction::murmur;
  if (kind == Kind::cuckoo) {
    // The capacity of a fixed-size filter is observable, so it is never raised.
    if (expansion != 0) settings.item_count = std::max(item_count, redisbloom::min_new_table_items);
    settings.false_positive_rate = redisbloom::new_table_rate;
    settings.seed = 0;
    settings.counting = true;
  } else {
    settings.kind = Kind::redisbloom;
    settings.false_positive_rate = std::min(target_rate(), 0.999);
    settings.hash_count = 0;
    settings.seed = redisbloom::bloom_seed;
  }
  return settings;
}

}  // namespace bloomsrv
