#include "engine/lookups.hpp"

#include <tuple>

#include "core/item_types/levels.hpp"
#include "operations/query_matches.hpp"

namespace bloomsrv::engine {
namespace {

/// Sets `invalid_answer` for each `undecodable_item`, and returns whether there is none.
bool mark_undecodable_items(const ItemOptions& options, const ItemChunk& chunk) {
  if (!options.skips_invalid || !options.are_decoded) return true;
  bool are_all_decoded = true;
  for (std::size_t i = 0; i < chunk.items.size(); ++i) {
    if (chunk.items[i].data() != undecodable_item) continue;
    chunk.answers[i] = invalid_answer;
    are_all_decoded = false;
  }
  return are_all_decoded;
}

/// Returns the result of a lookup whose answers are set.
OperationResult make_lookup_result(std::string_view name, ItemType type, bool are_all_valid,
                                   const ItemOptions& options, const ItemChunk& chunk) {
  are_all_valid &= mark_undecodable_items(options, chunk);
  OperationResult result{Status::ok, name, chunk.items.size()};
  result.item_type = type;
  if (are_all_valid) return result;
  if (options.skips_invalid) {
    result.has_invalid_items = true;
    return result;
  }
  const auto first_invalid = std::ranges::find(chunk.answers, invalid_answer);
  std::fill(first_invalid, chunk.answers.end(), rejected_answer);
  result.status = Status::invalid_item;
  result.processed_item_count = first_invalid - chunk.answers.begin();
  return result;
}

/// Looks up one chunk of a Query's items in one filter after another.
class QueryRunner {
 public:
  QueryRunner(const Query& query, const ItemChunk& chunk, Time now)
      : query_(query), chunk_(chunk), now_(now), found_(chunk.items.size()) {
    std::ranges::fill(chunk.answers, invalid_answer);
    query.matches->clear_items(chunk.first_index, chunk.items.size());
  }

  /// Consecutive filters with the same key scheme share the hashes of the items.
  void run_filter(std::size_t filter_index) {
    const Filter& filter = query_.matches->filters[filter_index].entry->filter;
    const KeyScheme scheme = query_.options.adapt_scheme(filter.settings().key_scheme());
    if (item_types::has_levels(scheme.item_type)) {
      FilterInternals::match_items(filter, scheme, chunk_.items, found_, now_);
      mark_valid_items([&](std::size_t i) { return found_[i] != invalid_answer; });
    } else {
      if (scheme != hashed_scheme_) hash_chunk(scheme);
      filter.contains(hashes_, found_, now_);
      for (const std::size_t index : invalid_indexes_) found_[index] = 0;
    }
    const std::string_view answers(reinterpret_cast<const char*>(found_.data()), found_.size());
    for (std::size_t i = 0; (i = answers.find('\1', i)) != std::string_view::npos; ++i)
      query_.matches->add_match(chunk_.first_index + i, filter_index);
  }

 private:
  void hash_chunk(const KeyScheme& scheme) {
    hashes_.resize(chunk_.items.size());
    hash_items(chunk_.items, scheme, hashes_);
    hashed_scheme_ = scheme;
    invalid_indexes_.clear();
    mark_valid_items([&](std::size_t i) {
      if (hashes_[i] == invalid_item_hash) invalid_indexes_.push_back(i);
      return hashes_[i] != invalid_item_hash;
    });
  }

  template <typename Predicate>
  void mark_valid_items(Predicate is_valid) {
    for (std::size_t i = 0; i < chunk_.answers.size(); ++i) {
      if (is_valid(i)) chunk_.answers[i] = 0;
    }
  }

  const Query& query_;
  const ItemChunk& chunk_;
  const Time now_;
  std::vector<Answer> found_;
  std::optional<KeyScheme> hashed_scheme_;
  std::vector<Hash> hashes_;
  std::vector<std::size_t> invalid_indexes_;
};

}  // namespace

OperationResult perform_lookup(const Lookup& lookup, const Catalog& catalog,
                               const ItemChunk& chunk) {
  const EntryPointer entry = catalog.find(lookup.name);
  if (!entry) {
    std::ranges::fill(chunk.answers, rejected_answer);
    return {Status::not_found, lookup.name};
  }
  const KeyScheme scheme = lookup.options.adapt_scheme(entry->filter.settings().key_scheme());
  const bool are_all_valid = FilterInternals::match_items(entry->filter, scheme, chunk.items,
                                                          chunk.answers, catalog.get_time());
  return make_lookup_result(lookup.name, scheme.item_type, are_all_valid, lookup.options, chunk);
}

std::expected<std::vector<NamedEntry>, OperationResult> select_filters(const Query& query,
                                                                       const Catalog& catalog) {
  std::vector<NamedEntry> filters;
  if (query.names.empty())
    filters = catalog.get_registry().list({}, max_query_filter_count + 1, query.prefix);
  for (const std::string_view name : query.names) {
    filters.emplace_back(std::string(name), catalog.find(name));
    if (!filters.back().entry) return std::unexpected(OperationResult{Status::not_found, name});
  }
  if (filters.size() > max_query_filter_count ||
      filters.size() * query.matches->item_count > max_query_pair_count) {
    return std::unexpected(OperationResult{Status::query_too_large});
  }
  std::erase_if(filters,
                [&](const NamedEntry& named) { return catalog.has_expired(*named.entry); });
  if (filters.empty()) return std::unexpected(OperationResult{Status::empty_prefix, query.prefix});
  return filters;
}

OperationResult perform_query(const Query& query, const Catalog& catalog, const ItemChunk& chunk) {
  if (chunk.first_index == 0) {
    std::expected filters = select_filters(query, catalog);
    if (!filters) return std::move(filters.error());
    query.matches->set_filters(std::move(*filters));
  }
  const std::span filters = query.matches->filters;
  auto order = std::views::iota(std::size_t{0}, filters.size()) | std::ranges::to<std::vector>();
  std::ranges::sort(order, {}, [&](std::size_t index) {
    const auto [function, seed, item_type] = filters[index].entry->filter.settings().key_scheme();
    return std::tuple(function, seed, item_type);
  });
  QueryRunner runner(query, chunk, catalog.get_time());
  for (const std::size_t filter_index : order) runner.run_filter(filter_index);
  return make_lookup_result({}, filters.front().entry->filter.settings().item_type,
                            !std::ranges::contains(chunk.answers, invalid_answer), query.options,
                            chunk);
}

}  // namespace bloomsrv::engine
