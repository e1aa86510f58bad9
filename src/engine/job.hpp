#pragma once

#include <functional>

#include "engine/batch_executor.hpp"

namespace bloomsrv::engine {

/// A batch together with the state of its execution in a store.
struct Job {
  Batch batch;
  BatchExecutor executor{batch};
  /// The store calls it, from any thread, when an enqueued slice has run or has been rejected.
  std::function<void()> on_done;
  /// When the slice entered the queue, for a store that has timeouts.
  Instant enqueue_time{};
  /// Whether its merge is being drafted, or has been drafted and is in the queue again.
  bool is_merging = false;
};

}  // namespace bloomsrv::engine
