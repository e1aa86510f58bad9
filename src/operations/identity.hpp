#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "bloomsrv/registry.hpp"

// The ids and seeds of filters.
namespace bloomsrv::engine {

/// Returns a version 4 UUID.
FilterId make_random_id();
/// Returns a UUID whose first six bytes are one above those of this thread's previous one. Filters
/// that are created in bulk are then adjacent in the index by id, which halves their cost.
FilterId make_sequential_id();
std::string format_id(const FilterId& id);
std::optional<FilterId> parse_id(std::string_view text);

std::uint64_t make_random_seed();

}  // namespace bloomsrv::engine
