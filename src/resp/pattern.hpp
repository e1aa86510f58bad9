#pragma once

#include <string_view>

#include "operations/key_pattern.hpp"
#include "operations/names.hpp"
#include "resp/command_context.hpp"

namespace bloomsrv::resp {

/// Compiles a command's pattern argument. Throws Error if it exceeds `max_pattern_bytes`.
inline engine::KeyPattern parse_pattern(std::string_view text) {
  if (text.size() > engine::max_pattern_bytes)
    throw Error{"ERR the pattern exceeds the limit of 1 KiB"};
  return engine::KeyPattern(text);
}

}  // namespace bloomsrv::resp
