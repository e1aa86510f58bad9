#include "transfer/staged_filter_builder.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>

namespace bloomsrv::engine {

bool StagedFilterBuilder::try_reserve(std::uint64_t bytes) {
  reserved_bytes_ += bytes;
  const std::uint64_t reused = std::min(bytes, reusable_bytes_);
  reusable_bytes_ -= reused;
  return gate_.try_reserve(bytes - reused);
}

void StagedFilterBuilder::drop_filter() {
  reader_.reset();
  reusable_bytes_ += reserved_bytes_;
}

void StagedFilterBuilder::begin_filter(std::string_view name, Time ttl_ms) {
  gate_.begin_filter(name);
  current_ = {std::string(name), nullptr, ttl_ms};
  reserved_bytes_ = 0;
  reader_.emplace([this](std::uint64_t bytes) { return try_reserve(bytes); });
}

void StagedFilterBuilder::end_filter() {
  if (staged_filters_->contains(current_.name))
    throw FormatError("it has two filters called '" + current_.name + "'");
  const bool has_dates = get_reader().version() == 1;
  current_.entry = std::make_shared<StoredEntry>(next_id_, std::move(get_reader()));
  reader_.reset();
  boost::endian::store_big_u48(next_id_.data(), boost::endian::load_big_u48(next_id_.data()) + 1);
  Filter& filter = current_.entry->filter;
  if (has_dates && get_wall_time) filter.advance(get_wall_time());
  // The reader reserves only the layers, and the fixed overhead of a small filter exceeds those.
  if (const std::uint64_t bytes = filter.reserved_bytes();
      bytes > reserved_bytes_ && !try_reserve(bytes - reserved_bytes_))
    throw OverBudget();
  staged_filters_->push_back(std::move(current_));
}

}  // namespace bloomsrv::engine
