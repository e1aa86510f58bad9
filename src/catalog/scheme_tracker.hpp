#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "catalog/catalog.hpp"

namespace bloomsrv::engine {

/// Lists the key schemes that a filter can have at each mutation of a record. Items are hashed
/// before their record is applied, so they are hashed under all of those. It does not predict
/// whether a mutation succeeds, and allows for both cases.
///
/// A record is applied only if its ItemMutations have hashes for every scheme that this lists at
/// that time, so no record becomes stale part of the way through.
class SchemeTracker {
 public:
  /// The maximum number of schemes for one ItemMutation.
  static constexpr std::size_t max_schemes = 8;

  explicit SchemeTracker(const Catalog& catalog)
      : catalog_(catalog), default_scheme_(catalog.get_default_scheme()) {}

  /// Call with each mutation in order. Returns the schemes of an ItemMutation, which are valid
  /// until the next call, and an empty span for other mutations.
  std::span<const KeyScheme> track_mutation(const Mutation& mutation) {
    if (const auto* item_mutation = std::get_if<ItemMutation>(&mutation)) {
      const KeyScheme created = item_mutation->if_missing
                                    ? item_mutation->if_missing->settings.key_scheme()
                                    : default_scheme_;
      if (created != default_scheme_ && (may_free_names_ || !catalog_.find(item_mutation->name)))
        add_scheme(introduced_schemes_[item_mutation->name], created);
      return get_schemes(item_mutation->name);
    }
    if (const auto* create = std::get_if<Create>(&mutation)) {
      if (create->settings.key_scheme() != default_scheme_)
        add_scheme(introduced_schemes_[create->name], create->settings.key_scheme());
    } else if (const auto* rename = std::get_if<Rename>(&mutation)) {
      for (const KeyScheme& scheme : get_schemes(rename->name)) {
        if (scheme != default_scheme_) add_scheme(introduced_schemes_[rename->to], scheme);
      }
      may_free_names_ = true;
    } else if (!std::holds_alternative<Clear>(mutation)) {
      may_free_names_ = true;
    }
    return {};
  }

  /// Calls `track_mutation`, and returns whether `mutation` has hashes under all the schemes.
  bool track_and_check_hashes(const Mutation& mutation) {
    return std::ranges::all_of(track_mutation(mutation), [&](const KeyScheme& scheme) {
      return std::get<ItemMutation>(mutation).find_hashes(scheme) != nullptr;
    });
  }

 private:
  using Schemes = std::vector<KeyScheme>;

  /// Appends `scheme` unless it is present. One more than `max_schemes` suffices for a rejection.
  static void add_scheme(Schemes& schemes, const KeyScheme& scheme) {
    if (schemes.size() <= max_schemes && !std::ranges::contains(schemes, scheme))
      schemes.push_back(scheme);
  }

  std::span<const KeyScheme> get_schemes(std::string_view name) {
    if (introduced_schemes_.empty() && !catalog_.has_other_schemes()) return {&default_scheme_, 1};
    const EntryPointer entry = catalog_.find(name);
    result_schemes_ = {entry ? entry->filter.settings().key_scheme() : default_scheme_};
    if (may_free_names_) add_scheme(result_schemes_, default_scheme_);
    if (const auto introduced = introduced_schemes_.find(name);
        introduced != introduced_schemes_.end()) {
      for (const KeyScheme& scheme : introduced->second) add_scheme(result_schemes_, scheme);
    }
    return result_schemes_;
  }

  const Catalog& catalog_;
  const KeyScheme default_scheme_;
  // The schemes other than the default that earlier mutations may have assigned to a name.
  std::map<std::string_view, Schemes> introduced_schemes_;
  bool may_free_names_ = false;
  Schemes result_schemes_;
};

}  // namespace bloomsrv::engine
