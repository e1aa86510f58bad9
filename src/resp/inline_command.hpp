#pragma once

#include <string_view>

#include "items/item_list.hpp"

namespace bloomsrv::resp {

/// Appends the arguments in `line` to `items`, with Redis's rules for quotes and escapes. Throws
/// ProtocolError for unbalanced quotes, and for a line of an HTTP request.
void split_inline_command(std::string_view line, items::ItemList& items);

}  // namespace bloomsrv::resp
