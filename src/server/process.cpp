#include "server/process.hpp"

#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <system_error>

#include "metrics/metrics_page.hpp"
#include "operations/clock.hpp"
#include "util/timer.hpp"

namespace bloomsrv::cli {
namespace {

/// The terminate handler. Exits with 1 if memory or another resource is exhausted, and otherwise
/// aborts. Every acknowledged write is already in the journal.
[[noreturn]] void handle_terminate() {
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    std::fputs("bloomsrv: the system has too little memory for this process\n", stderr);
    std::_Exit(1);
  } catch (const std::system_error& error) {
    std::fprintf(stderr, "bloomsrv: a system resource is unavailable: %s\n", error.what());
    std::_Exit(1);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bloomsrv: %s\n", error.what());
  }
  std::abort();
}

}  // namespace

void prepare_process(const std::string& log_level) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("bloomsrv"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(log_level));

  // A closed log pipe must not terminate the server.
  std::signal(SIGPIPE, SIG_IGN);
  // These apply until net::Server installs its handlers. Exiting at any point of the start-up loses
  // no data.
  std::signal(SIGHUP, SIG_IGN);
  for (const int signal : {SIGTERM, SIGINT}) std::signal(signal, [](int) { std::_Exit(0); });
  // Exceeding RLIMIT_FSIZE then fails the write, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);

  // Buffers up to the read-ahead size are reused without page faults; larger ones go straight back
  // to the system.
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);

  // Each per-thread arena would reserve 64 MiB of the limited address space.
  if (rlimit address_space_limit{}; getrlimit(RLIMIT_AS, &address_space_limit) == 0 &&
                                    address_space_limit.rlim_cur != RLIM_INFINITY)
    mallopt(M_ARENA_MAX, 1);
  std::set_terminate(handle_terminate);

  if (rlimit file_limit{}; getrlimit(RLIMIT_NOFILE, &file_limit) == 0) {
    file_limit.rlim_cur = file_limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &file_limit);
  }
}

void start_heap_trimmer(Timer& timer, std::function<std::uint64_t()> expected_bytes) {
  using namespace std::chrono_literals;
  timer.run_every(50ms,
                  [expected_bytes = std::move(expected_bytes), last_trim_end = engine::get_uptime(),
                   last_trim_duration = engine::Instant()]() mutable {
                    // malloc_trim locks each arena while it scans it, so the interval grows with
                    // the last call's duration.
                    const engine::Instant now = engine::get_uptime();
                    const bool is_urgent = now > last_trim_end + 20 * last_trim_duration &&
                                           metrics::get_resident_bytes() > expected_bytes();
                    if (!is_urgent && now < last_trim_end + 2s + 1000 * last_trim_duration) return;
                    malloc_trim(0);
                    last_trim_end = engine::get_uptime();
                    last_trim_duration = std::min<engine::Instant>(last_trim_end - now, 10ms);
                  });
}

}  // namespace bloomsrv::cli
