#pragma once

#include <string_view>
#include <vector>

namespace bloomsrv {

/// The instruction sets that this CPU can probe with, fastest first: some of "avx512" and "avx2",
/// then "portable". All of them read and write the same bits.
std::vector<std::string_view> instruction_sets();

/// Switches the whole process, which starts on the fastest set. Meant for tests and benchmarks.
/// Throws std::invalid_argument for a name that `instruction_sets` does not list.
void use_instruction_set(std::string_view name);

}  // namespace bloomsrv
