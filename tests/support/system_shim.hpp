#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "support/build.hpp"
#include "support/process.hpp"

namespace bloomsrv::testing {

/// A fixture for tests that run the server with tests/preload/system_shim.cpp preloaded.
class SystemShimTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (is_sanitized) GTEST_SKIP() << "a sanitizer's runtime must be the first library loaded";
  }

  /// Returns the server's command line. `variable` is a NAME=VALUE assignment that configures the
  /// shim.
  static std::vector<std::string> build_command(const std::string& variable,
                                                std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(),
                     {"env", "LD_PRELOAD=" BLOOMSRV_SYSTEM_SHIM, variable, BLOOMSRV_BINARY});
    return arguments;
  }

  /// Returns the variable for a process whose wall clock `step_clock_back` controls.
  [[nodiscard]] std::string set_clock_ahead() const {
    write_file(directory / "clock-ahead", "");
    return "SHIM_CLOCK_AHEAD_FILE=" + directory / "clock-ahead";
  }
  void step_clock_back() const { std::filesystem::remove(directory / "clock-ahead"); }

  TempDir directory;
};

}  // namespace bloomsrv::testing
