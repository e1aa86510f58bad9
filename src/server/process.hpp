#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "util/timer.hpp"

namespace bloomsrv::cli {

/// Sets up logging, the allocator and the file limit for a long-running server.
void prepare_process(const std::string& log_level);

/// Calls malloc_trim on `timer` every few seconds, because glibc releases memory by itself only at
/// the top of a heap. Trims sooner while the resident size exceeds `expected_bytes()`, since new
/// filters may be about to allocate what deleted ones have freed.
void start_heap_trimmer(Timer& timer, std::function<std::uint64_t()> expected_bytes);

}  // namespace bloomsrv::cli
