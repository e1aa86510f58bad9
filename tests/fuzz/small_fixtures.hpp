#pragma once

#include "support/filter_fixtures.hpp"

namespace bloomsrv::testing {

/// Returns a filter of every kind, small enough for the fuzzer to mutate all of its bytes.
inline const std::vector<FilterFixture>& get_small_fixtures() {
  static const std::vector fixtures =
      make_filter_fixtures({.item_count = 30, .false_positive_rate = 0.05, .window_seconds = 4});
  return fixtures;
}

}  // namespace bloomsrv::testing
