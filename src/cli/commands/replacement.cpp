#include "cli/commands/replacement.hpp"

#include <CLI/App.hpp>
#include <algorithm>
#include <format>

namespace bloomsrv::cli {
namespace {

// A filter with at least this many items may shrink by at most this factor.
constexpr std::uint64_t min_checked_item_count = 1000;
constexpr std::uint64_t max_shrink_factor = 10;

/// A filter in one of RedisBloom's layouts has a seed that is public.
bool has_public_seed(const http::Json& filter) {
  return filter.value("kind", "") == name_of(Kind::redisbloom) ||
         (filter.value("counting", false) && filter.value("seed", "") == std::string(16, '0'));
}

}  // namespace

Replacement::Replacement(Target& target, const BuildCommand& command)
    : target_(target),
      command_(command),
      old_filter_(target.describe_without_loading(command.replace && !command.force)) {
  if (old_filter_ && command.replace && !command.force) target.watch_filter();
}

http::Json Replacement::get_inherited_fields() const {
  const ItemType item_type = command_.choose_item_type(old_filter_);
  http::Json fields = make_item_type_fields(item_type);
  if (!old_filter_) return fields;
  // A hash_count of 50 stands for a rate just under the minimum, which some item types raise.
  fields["false_positive_rate"] = std::max(old_filter_->at("false_positive_rate").get<double>(),
                                           get_min_false_positive_rate(item_type));
  if (!has_public_seed(*old_filter_)) fields["seed"] = old_filter_->at("seed");
  return fields;
}

void Replacement::check_item_count(std::uint64_t item_count) const {
  if (item_count == 0) {
    throw std::runtime_error(
        "the input has no items, so the filter was not replaced; --force replaces it anyway");
  }
  const auto old_item_count = old_filter_.value().at("inserted").get<std::uint64_t>();
  if (old_item_count < min_checked_item_count || item_count * max_shrink_factor >= old_item_count)
    return;
  throw std::runtime_error(
      std::format("the input has {} distinct item{}, under a tenth of the filter's {}, so the "
                  "filter was not replaced; --force replaces it anyway",
                  item_count, item_count == 1 ? "" : "s", old_item_count));
}

void Replacement::commit(const ChunkProducer& produce_chunk, std::uint64_t item_count) try {
  if (old_filter_ && !command_.force) check_item_count(item_count);
  target_.replace_filter(produce_chunk, !command_.force);
} catch (const client::FilterChanged& error) {
  throw std::runtime_error(std::format(
      "{}, so it was not replaced; --replace --force discards such changes", error.what()));
}

void declare_replace_flags(CLI::App& command, BuildCommand& build,
                           const std::string& replace_help) {
  CLI::Option* const replace = command.add_flag("--replace", build.replace, replace_help);
  command
      .add_flag(
          "--force", build.force,
          "Replace even if the filter changed meanwhile, or the input is empty or far smaller")
      ->needs(replace);
}

}  // namespace bloomsrv::cli
