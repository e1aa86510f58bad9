#pragma once

#include "operations/item_options.hpp"
#include "operations/mutation.hpp"

// The requests that change nothing. Each comment names the fields of OperationResult that it sets.
namespace bloomsrv::engine {

/// Looks up the operation's items, and sets `answers`.
struct Lookup {
  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
  ItemOptions options{};
};

class QueryMatches;

/// Looks up the operation's items in several filters, and fills `*matches`. An item's answer is 0,
/// or `invalid_answer` if it is invalid for all the filters.
struct Query {
  [[nodiscard]] FilterNames get_names() const {
    return names.empty() ? FilterNames().with_unnamed() : FilterNames(names);
  }

  /// Sorted, with no repeats. If it is empty, the filters are those under `prefix`.
  std::span<const std::string_view> names;
  std::string_view prefix;
  ItemOptions options;
  QueryMatches* matches;
};

/// Sets `copy_count` for the operation's one item.
struct CountCopies {
  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
};

/// Sets `details->filter`.
struct Describe {
  /// Each depth includes the ones before it.
  enum Depth : std::uint8_t { settings, stats, layers };

  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
  Depth depth = settings;
  Family family = Family::any;
};

/// Sets `details->stream` to the filter's file.
struct BeginExport {
  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
  /// Whether pages of zeros are written too, so that the size of the stream is known beforehand.
  bool is_dense = false;
};

/// Sets `details->stream` to a backup of the filters under `prefix` whose keys match `pattern`. It
/// runs between mutations.
struct BeginBackup {
  [[nodiscard]] static FilterNames get_names() { return FilterNames().with_unnamed(); }

  std::string_view pattern;
  std::string_view prefix{};
};

/// For the kind redisbloom, sets `details->text` to a chunk and `details->next_iterator`. For
/// another kind it acts as BeginExport if `iterator` is 0, and otherwise sets no details.
struct ReadDump {
  [[nodiscard]] FilterNames get_names() const { return FilterNames(name); }

  std::string_view name;
  std::int64_t iterator = 0;
  Family family = Family::any;
};

/// Sets `details->list` to at most `limit` filters under `prefix`: the first by name or, with
/// `from_id`, those from that id on.
struct List {
  [[nodiscard]] static FilterNames get_names() { return FilterNames().with_unnamed(); }

  std::size_t limit;
  std::optional<FilterId> from_id{};
  std::string_view prefix{};
};

/// Sets `details->filter_count` to the number of filters under `prefix`.
struct CountFilters {
  [[nodiscard]] static FilterNames get_names() { return FilterNames().with_unnamed(); }

  std::string_view prefix{};
};

using Read = std::variant<Lookup, Query, CountCopies, Describe, BeginExport, BeginBackup, ReadDump,
                          List, CountFilters>;

}  // namespace bloomsrv::engine
