#pragma once

#include <chrono>

#include "cli/io/item_input.hpp"
#include "cli/io/location.hpp"

namespace bloomsrv::cli {

/// Prints the rows of `input` that have an item that is new to the server filter at `location`.
/// Each item is claimed for `lease`, and added only after its row is delivered. Throws Interrupted
/// after a stop signal, and OutputClosed if the output's reader exits. On every exit, it releases
/// the claims that are left.
void dedupe_with_claims(ItemInput& input, const Location& location, std::chrono::seconds lease);

}  // namespace bloomsrv::cli
