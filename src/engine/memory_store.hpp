#pragma once

#include <thread>

#include "engine/store.hpp"
#include "operations/identity.hpp"

namespace bloomsrv::engine {

/// A store without a journal, which applies mutations at once on the caller's thread. Its store
/// thread runs the jobs that would block an event loop, and expires filters that no request uses.
class MemoryStore final : public Store {
 public:
  explicit MemoryStore(std::uint64_t max_memory, std::uint64_t seed = make_random_seed(),
                       Clock clock = {});
  ~MemoryStore() override;

  void enqueue(Job& job) override;
  [[nodiscard]] std::optional<std::string> get_unavailable_reason() const override {
    return std::nullopt;
  }

 private:
  void try_run_inline(Job& job) override;
  /// Applies a tick and then the job's slice, on any thread.
  void apply_job(Job& job);
  void apply_internal_mutations();
  void run_store_thread();

  // While any job is queued, writes queue behind it and do not block their event loops.
  std::atomic<std::size_t> queued_job_count_ = 0;
  std::atomic<bool> is_stopping_ = false;
  std::jthread store_thread_;
};

}  // namespace bloomsrv::engine
