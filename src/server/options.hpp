#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/working_memory_limits.hpp"
#include "lookup/source.hpp"
#include "net/limits.hpp"
#include "net/tokens.hpp"
#include "operations/clock.hpp"
#include "server/system_limits.hpp"
#include "storage/disk/disk_options.hpp"

namespace bloomsrv::cli {

/// The server's configuration. `flag_table` in flags.cpp lists the members that users can set.
struct Options {
  std::string host = "127.0.0.1";
  std::uint16_t port = 3000;
  std::optional<std::uint16_t> resp_port;
  unsigned threads = get_usable_cpu_count();
  /// Empty selects the fastest supported instruction set.
  std::string instruction_set;
  std::uint64_t max_memory = engine::WorkingMemoryLimits::fit_max_memory(get_usable_memory());
  std::string data_dir = "bloomsrv-data";
  bool in_memory = false;
  storage::SyncPolicy sync = storage::SyncPolicy::always;
  std::uint64_t snapshot_after_bytes = storage::DiskOptions().min_snapshot_journal_bytes;
  net::TokenSource token;
  net::TokenSource read_token;
  std::string access_file;
  std::string tls_cert;
  std::string tls_key;
  std::string log_level = "info";
  std::vector<std::string> allowed_origins;
  std::vector<std::string> allowed_hosts;
  /// The settings of a filter that BF.ADD creates. The defaults are RedisBloom's.
  Settings bloom_defaults{100, 0.01};
  bool redisbloom_layout = false;
  bool compat_replies = false;
  /// The cluster and source options have no effect while their URL is empty.
  std::string cluster_url;
  std::optional<std::chrono::milliseconds> cluster_freshness;
  lookup::SourceOptions source;
  net::Limits limits;
  engine::Clock clock{};

  [[nodiscard]] std::string format_url(const std::string& host_name,
                                       std::uint16_t port_number) const {
    const bool is_ipv6 = host_name.contains(':');
    return (tls_cert.empty() ? "http://" : "https://") +
           (is_ipv6 ? "[" + host_name + "]" : host_name) + ":" + std::to_string(port_number);
  }
};

}  // namespace bloomsrv::cli
