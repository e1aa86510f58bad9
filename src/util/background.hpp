#pragma once

#include <functional>

namespace bloomsrv {

/// Calls `step` on the process's one background thread for as long as it returns true. Jobs run
/// round-robin, one step each, so a step should be short. Throws std::bad_alloc if the thread
/// cannot be started.
void run_in_background(std::function<bool()> step);

}  // namespace bloomsrv
