#pragma once

#include <cstdint>
#include <filesystem>

// The resources available to the process, including cgroup limits. `root` replaces "/", so that
// tests can supply their own /proc and /sys.
namespace bloomsrv::cli {

/// Returns the bytes of RAM, or half of RLIMIT_AS or RLIMIT_DATA if that is lower, since a clear
/// maps new memory before it unmaps the old.
std::uint64_t get_mappable_memory();
unsigned get_usable_cpu_count(const std::filesystem::path& root = "/");
std::uint64_t get_usable_memory(const std::filesystem::path& root = "/");

}  // namespace bloomsrv::cli
