#include <spdlog/spdlog.h>

#include <iostream>

#include "bloomsrv/instruction_set.hpp"
#include "cli/command.hpp"
#include "server/daemon.hpp"
#include "server/process.hpp"

namespace bloomsrv::cli {

int run_server(Options& options) {
  prepare_process(options.log_level);
  if (!options.instruction_set.empty()) use_instruction_set(options.instruction_set);
  // A larger allocation would fail only after its mutation had been journaled.
  if (const std::uint64_t mappable_bytes = get_mappable_memory();
      options.max_memory > mappable_bytes) {
    options.max_memory = mappable_bytes;
    spdlog::warn("--max-memory is lowered to the {} bytes that this process can allocate",
                 mappable_bytes);
  }
  options.limits.clamp_total_limits(engine::WorkingMemoryLimits(options.max_memory).share_bytes);
  Daemon daemon(options);
  Timer trim_timer;
  start_heap_trimmer(trim_timer, [&store = daemon.get_store()] {
    return store.get_catalog().get_used_bytes() + engine::WorkingMemoryLimits::fixed_bytes / 4 +
           store.get_working_memory_limits().share_bytes;
  });
  daemon.get_server().handle_signals([&] { daemon.reload_secrets(); });
  std::cout << "Bloom Daemon listening on " << daemon.get_url() << '\n' << std::flush;
  daemon.get_server().run();
  return 0;
}

}  // namespace bloomsrv::cli
