#pragma once

#include <span>
#include <string_view>

#include "server/options.hpp"

namespace bloomsrv::cli {

/// A server option, which has a command-line flag and a BLOOMSRV_ environment variable.
struct Flag {
  enum class Kind {
    /// The flag has one value, and an empty variable counts as unset.
    ordinary,
    /// An empty variable is an error, since it would silently disable a safeguard.
    safeguard,
    /// The flag is repeatable, and its variable is a comma-separated list.
    list,
  };

  std::string_view name;
  /// The placeholder for the value in --help. Null for a flag without a value.
  const char* value_name;
  const char* help;
  /// Parses `text` into `options`. Throws std::invalid_argument that describes the expected value.
  void (*set_option)(Options& options, std::string_view text);
  Kind kind = Kind::ordinary;
};

std::span<const Flag> get_flags();

/// Validates combinations of flags, and applies the defaults that depend on them. Throws
/// std::invalid_argument for a conflict.
void finalize_options(Options& options);

}  // namespace bloomsrv::cli
