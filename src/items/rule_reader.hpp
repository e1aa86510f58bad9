#pragma once

#include <string>
#include <vector>

#include "items/read_options.hpp"
#include "items/skip_reason.hpp"

namespace bloomsrv::items {

/// Extracts the blocked names from each line of a hosts file, an Adblock list, a dnsmasq or unbound
/// configuration, or a response policy zone. It does not validate the names.
class RuleReader {
 public:
  /// REQUIRES: `has_rules(format)`.
  explicit RuleReader(Format format) : format_(format) {}

  /// Sets `get_names()`, and returns the reason that applies if there are none. An Error completes
  /// a sentence that starts "Line 3". A name that is no substring of `line` is stored in `items`.
  /// REQUIRES: `line` is not blank.
  SkipReason read(std::string_view line, ItemList& items);

  /// Throws Error, with a complete sentence, if the file ends inside a record.
  void finish() const;

  [[nodiscard]] const std::vector<std::string_view>& get_names() const { return names_; }
  /// Returns whether any line so far was a rule, whether or not it had a name.
  [[nodiscard]] bool has_seen_rule() const { return has_seen_rule_; }

 private:
  SkipReason read_hosts_line(std::string_view line);
  SkipReason read_adblock_line(std::string_view line);
  SkipReason read_adblock_pattern(std::string_view rule);
  SkipReason read_dnsmasq_line(std::string_view line);
  SkipReason read_unbound_line(std::string_view line);
  SkipReason read_rpz_line(std::string_view line, ItemList& items);
  SkipReason read_rpz_record(std::string_view record, ItemList& items);
  /// Returns the zone file's `name` as an absolute name with no trailing dot.
  [[nodiscard]] std::string resolve_rpz_name(std::string_view name) const;
  SkipReason append_name(std::string_view name);

  const Format format_;
  std::vector<std::string_view> names_;
  bool has_seen_rule_ = false;
  // The state of a zone file. The names have no trailing dot, and are empty while unknown.
  std::string zone_;
  std::string origin_;
  std::string owner_;
  bool is_owner_absolute_ = false;
  // The SOA record came before any $ORIGIN, so `zone_` is empty or assumed.
  bool has_unnamed_zone_ = false;
  bool is_in_parentheses_ = false;
};

}  // namespace bloomsrv::items
