#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/io/location.hpp"
#include "operations/mutation.hpp"
#include "transfer/backup_format.hpp"

// The sources and destinations of `bloomsrv copy`. Calls throw std::exception with a one-line
// message for the user.
namespace bloomsrv::cli {

using IfPresent = engine::Import::IfPresent;

struct CopyOptions {
  IfPresent if_present = IfPresent::reject;
  /// Disables the checks that keep IfPresent::replace from losing data.
  bool force = false;
  /// The destination runs its checks and reports each filter, and writes nothing.
  bool dry_run = false;
};

/// Prints what a real run would do with the filter `name`.
void report_dry_run(std::string_view name, bool exists, IfPresent if_present);

/// Prints and counts each key or filter that is not copied.
struct OmissionLog {
  /// Records a key that is not a filter.
  void record_skipped(std::string_view name, std::string_view reason);
  /// Records a filter that could not be copied. The command continues, and exits with 1.
  void record_failed(std::string_view name, std::string_view reason);

  std::uint64_t skipped_count = 0;
  std::uint64_t failed_count = 0;
};

/// A server, a Redis or a file from which filters are read.
class CopySource {
 public:
  virtual ~CopySource() = default;
  /// Returns true for a filter URL or a filter file, and false for a collection of filters.
  [[nodiscard]] virtual bool is_single_filter() const { return false; }
  [[nodiscard]] virtual bool is_redis() const { return false; }
  /// Returns the sorted names of the filters that `send_filters` will send.
  virtual std::vector<std::string> list_names() = 0;
  /// Throws if the source is corrupt. For a destination that would detect that only after it had
  /// changed something.
  virtual void verify_integrity() {}
  virtual void send_filters(engine::FilterSink& sink) = 0;
};

/// A server, a Redis or a file to which filters are written.
class CopyDestination : public engine::FilterSink {
 public:
  /// Throws if the copy must not start.
  virtual void prepare(CopySource& source) = 0;
  /// Commits the received filters. Without this call, no partial filter remains.
  virtual void finish() = 0;
};

/// Throws if `names`, which exist at the destination, is not empty. A dry run lists all of them.
void reject_existing_names(const std::vector<std::string>& names, const CopyOptions& options,
                           bool can_merge = true);
/// Throws unless the source has exactly one filter.
void require_single_filter(CopySource& source);

/// Merges `source` into `target`, which is called `name`. Returns the error message on failure.
std::optional<std::string> merge_filters(Filter& target, const Filter& source,
                                         std::string_view name);

// `pattern` is a glob that selects filters by their Redis keys.
std::unique_ptr<CopySource> open_server_source(client::Address address, const std::string& pattern);
std::unique_ptr<CopySource> open_file_source(const std::string& path, const std::string& pattern);
std::unique_ptr<CopySource> open_redis_source(const Location& location, const std::string& pattern,
                                              OmissionLog& omissions);

std::unique_ptr<CopyDestination> open_server_destination(client::Address address,
                                                         const CopyOptions& options,
                                                         OmissionLog& omissions);
std::unique_ptr<CopyDestination> open_file_destination(const std::string& path,
                                                       const CopyOptions& options,
                                                       bool is_single_filter,
                                                       const OmissionLog& source_omissions);
std::unique_ptr<CopyDestination> open_redis_destination(const Location& location,
                                                        const CopyOptions& options,
                                                        OmissionLog& omissions);

/// Validates a backup or a filter file, and returns a one-line summary.
std::string verify_file(const std::string& path);

}  // namespace bloomsrv::cli
