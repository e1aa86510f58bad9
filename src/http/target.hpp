#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "items/item_list.hpp"

// Parsing of a request's URL. Decoded text is stored in `items`. Invalid input throws Error.
namespace bloomsrv::http {

/// The components of a request target, still percent-encoded.
struct RequestTarget {
  explicit RequestTarget(std::string_view target);

  std::string_view path;
  std::string_view query;
  /// Empty unless the URL is absolute.
  std::string_view authority;
};

std::string_view decode_path_segment(std::string_view segment, items::ItemList& items);

/// A query string, decoded as application/x-www-form-urlencoded.
class Query {
 public:
  using Names = std::array<std::string_view, 12>;

  /// Rejects a parameter that is repeated or not in `names`. `names` must outlive this object.
  Query(std::string_view query, const Names& get_names, items::ItemList& items);

  [[nodiscard]] std::optional<std::string_view> operator[](std::string_view name) const;
  /// Returns false if the parameter is absent. Throws unless it is "true" or "false".
  [[nodiscard]] bool get_boolean(std::string_view name) const;
  [[nodiscard]] const Names& get_names() const { return names_; }

 private:
  /// Returns the index of `name` in `names_`, or names_.size() if it is absent.
  [[nodiscard]] std::size_t find_index(std::string_view name) const;

  const Names& names_;
  std::array<std::optional<std::string_view>, std::tuple_size_v<Names>> values_;
};

}  // namespace bloomsrv::http
