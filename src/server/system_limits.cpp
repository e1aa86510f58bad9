#include "server/system_limits.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace bloomsrv::cli {
namespace {

namespace fs = std::filesystem;

/// Returns the directories of this process's cgroups and their ancestors, any of which may set a
/// limit.
std::vector<fs::path> list_cgroup_directories(const fs::path& root) {
  std::vector<fs::path> directories;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is id:controllers:path. In cgroup v2, `controllers` is empty.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    fs::path directory = root / "sys/fs/cgroup" / controllers;
    directories.push_back(directory);
    for (const fs::path& part : fs::path(path).relative_path())
      directories.push_back(directory /= part);
  }
  return directories;
}

}  // namespace

unsigned get_usable_cpu_count(const fs::path& root) {
  cpu_set_t allowed;
  std::int64_t cpu_count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                               ? CPU_COUNT(&allowed)
                               : std::thread::hardware_concurrency();
  for (const fs::path& directory : list_cgroup_directories(root)) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    std::ifstream(directory / "cpu.max") >> quota >> period;
    std::ifstream(directory / "cpu.cfs_quota_us") >> quota;
    std::ifstream(directory / "cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) cpu_count = std::min(cpu_count, (quota + period - 1) / period);
  }
  return std::max<std::int64_t>(1, cpu_count);
}

std::uint64_t get_mappable_memory() {
  std::uint64_t bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0)
      bytes = std::min<std::uint64_t>(bytes, limit.rlim_cur / 2);
  }
  return bytes;
}

std::uint64_t get_usable_memory(const fs::path& root) {
  std::uint64_t bytes = get_mappable_memory();
  for (const fs::path& directory : list_cgroup_directories(root)) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (std::uint64_t limit = 0; std::ifstream(directory / file) >> limit) {
        bytes = std::min(bytes, limit);
      }
    }
  }
  return bytes;
}

}  // namespace bloomsrv::cli
