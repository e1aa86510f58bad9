#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <string_view>

namespace bloomsrv::testing {

/// Compares long or binary strings. On a mismatch, reports only the sizes and the first differing
/// offset, with 16 bytes of each string.
inline ::testing::AssertionResult compare_bytes(std::string_view actual,
                                                std::string_view expected) {
  if (actual == expected) return ::testing::AssertionSuccess();
  const std::size_t offset = std::ranges::mismatch(actual, expected).in1 - actual.begin();
  const auto format_excerpt = [&](std::string_view bytes) {
    return ::testing::PrintToString(bytes.substr(offset, 16));
  };
  return ::testing::AssertionFailure()
         << actual.size() << " bytes, expected " << expected.size() << "; at offset " << offset
         << " " << format_excerpt(actual) << ", expected " << format_excerpt(expected);
}

}  // namespace bloomsrv::testing
