#pragma once

#include <string>
#include <string_view>
#include <vector>

// Each libFuzzer target defines `make_seeds` and `fuzz_input`.
namespace bloomsrv::testing {

/// Returns valid inputs for the initial corpus.
std::vector<std::string> make_seeds();
void fuzz_input(std::string_view input);

/// Prints `invariant` and aborts if `condition` is false.
void require(bool condition, const char* invariant);

}  // namespace bloomsrv::testing
