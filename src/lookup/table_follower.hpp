#pragma once

#include <thread>

#include "lookup/source_filter.hpp"

namespace bloomsrv::lookup {

/// Keeps a SourceFilter in sync with its table, on its own thread. Listens for notifications,
/// copies the column, and then sends heartbeats to prove that no notification was missed. Starts
/// over after any failure.
class TableFollower {
 public:
  /// `get_available_bytes` returns the memory that the filters may use. The reference arguments
  /// must outlive this object.
  TableFollower(const SourceOptions& options, const SourceColumn& source, SourceFilter& filter,
                std::function<std::uint64_t()> get_available_bytes);

 private:
  class Build;

  /// Calls follow_table() with exponential backoff until `stop` is requested.
  void run(const std::stop_token& stop);
  /// Connects, builds the filter and sends heartbeats. Exits only by throwing.
  void follow_table(const std::stop_token& stop);
  /// Adds every value of the column to a new filter, over a separate connection.
  void copy_table(const SchemaFingerprint& fingerprint, const std::stop_token& stop);

  const SourceOptions& options_;
  const SourceColumn& source_;
  SourceFilter& filter_;
  const std::function<std::uint64_t()> get_available_bytes_;
  std::chrono::milliseconds retry_delay_{};
  std::string last_error_;
  std::jthread thread_;
};

}  // namespace bloomsrv::lookup
