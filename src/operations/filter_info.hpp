#pragma once

#include "operations/batch.hpp"

namespace bloomsrv::engine {

/// Describes `entry` in as much detail as `depth` asks for. `now` is the elapsed time.
FilterInfo make_filter_info(const Entry& entry, Describe::Depth depth, Time now);

}  // namespace bloomsrv::engine
