#pragma once

#include <cstdint>
#include <optional>

#include "cli/commands/item_command.hpp"

namespace bloomsrv::cli {

/// The swap of a whole filter by `load --replace` or `freeze`, with its checks against data loss.
class Replacement {
 public:
  /// Describes and watches the old filter, so construct the object before reading input. `target`
  /// and `command` must outlive it.
  Replacement(Target& target, const BuildCommand& command);

  /// The description of the filter that is replaced, or std::nullopt if there is none.
  [[nodiscard]] const std::optional<http::Json>& get_old_filter() const { return old_filter_; }
  /// Returns the old filter's settings that a new filter of any kind inherits, and the new
  /// filter's item type.
  [[nodiscard]] http::Json get_inherited_fields() const;

  /// Installs the filter file that `produce_chunk` yields, which holds `item_count` distinct items.
  /// Without --force, throws if that is far fewer than the old filter had, or if the old filter has
  /// changed. Always throws if the old filter has expired.
  void commit(const ChunkProducer& produce_chunk, std::uint64_t item_count);

 private:
  void check_item_count(std::uint64_t item_count) const;

  Target& target_;
  const BuildCommand& command_;
  const std::optional<http::Json> old_filter_;
};

/// Adds --replace, whose help is `replace_help`, and --force.
void declare_replace_flags(CLI::App& command, BuildCommand& build, const std::string& replace_help);

}  // namespace bloomsrv::cli
