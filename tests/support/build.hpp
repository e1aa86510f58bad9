#pragma once

#include <cstdlib>
#include <string>

namespace bloomsrv::testing {

/// True in a sanitizer build, where memory measurements are invalid and large cases are too slow.
inline constexpr bool is_sanitized = BLOOMSRV_SANITIZED != 0;

/// Returns the environment variable `name` as a number, or `default_value` if it is unset.
inline unsigned get_env_number(const char* name, unsigned default_value) {
  const char* const value = std::getenv(name);
  return value != nullptr ? std::stoul(value) : default_value;
}

}  // namespace bloomsrv::testing
