#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

// Child processes, temporary directories, polling and ports, for the tests and the benchmarks.
namespace bloomsrv::testing {

/// A new temporary directory. The destructor removes it recursively.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Returns an empty string if `path` cannot be read.
std::string read_file(const std::string& path);
/// Creates the parent directories of `path` if they are missing.
void write_file(const std::string& path, const std::string& bytes);

/// A child process with captured stdout and stderr. The destructor kills the child.
class Process {
 public:
  explicit Process(const std::vector<std::string>& command);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  [[nodiscard]] pid_t get_pid() const { return pid_; }

  /// Reads stdout up to `delimiter`, which is dropped. Pass '\0' to read to the end of the stream.
  std::string read_output(char delimiter = '\n');
  [[nodiscard]] std::string read_stderr() const { return read_file(scratch_ / "stderr"); }

  /// Reads bloomsrv's ready line and returns the HTTP port. Throws with the child's stderr if the
  /// child exits instead.
  std::uint16_t wait_for_port();

  /// Returns the Redis port from bloomsrv's log. REQUIRES: `wait_for_port` has returned.
  [[nodiscard]] std::uint16_t get_resp_port() const;

  /// Sends `signal` unless it is 0, and waits for the child to exit. Returns the exit code, or 128
  /// plus the fatal signal.
  int wait(int signal = 0);

  /// Waits for the child to exit, and discards its status.
  void reap() noexcept;

  /// Returns `field` of /proc/PID/status, such as "VmRSS", in bytes.
  [[nodiscard]] std::uint64_t get_memory_bytes(const std::string& field) const;

 private:
  TempDir scratch_;
  pid_t pid_ = 0;
  int stdout_fd_ = -1;
};

/// Runs `command` to completion and returns its stdout. Throws if the exit code is not 0.
std::string run_program(const std::vector<std::string>& command);

/// Pipes `bytes` through `program`, such as gzip, and returns the output.
std::string compress_with(const std::string& program, const std::string& bytes);

/// Writes a new self-signed certificate for 127.0.0.1 to `path`, and its key to `key_path`.
void make_certificate(const std::string& path, const std::string& key_path);

/// Polls `condition` until it returns true. Returns false after a timeout of 60 s.
[[nodiscard]] bool wait_until(const std::function<bool()>& condition);

/// Calls `wait_until`, and throws on a timeout.
void wait_until_or_throw(const std::function<bool()>& condition);

/// Returns a socket connected to `port` on 127.0.0.1, or -1 on failure.
int connect_to(std::uint16_t port);

std::uint16_t find_free_port();

}  // namespace bloomsrv::testing
