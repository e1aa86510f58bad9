#include "bloomsrv/instruction_set.hpp"

#include <atomic>
#include <stdexcept>
#include <string>

#include "core/bloom/kernel.hpp"

namespace bloomsrv {
namespace {

using namespace bloom;

/// Returns the kernels that this CPU can run, fastest first.
std::vector<const Kernel*> get_supported_kernels() {
#ifdef __x86_64__
  __builtin_cpu_init();
  std::vector kernels{&avx512_kernel, &avx2_kernel, &portable_kernel};
#else
  std::vector kernels{&portable_kernel};
#endif
  std::erase_if(kernels, [](const Kernel* kernel) { return !kernel->is_supported(); });
  return kernels;
}

std::atomic<const Kernel*>& get_selected_kernel() {
  static std::atomic<const Kernel*> kernel = get_supported_kernels().front();
  return kernel;
}

}  // namespace

const Kernel& bloom::get_active_kernel() {
  return *get_selected_kernel().load(std::memory_order_relaxed);
}

std::vector<std::string_view> instruction_sets() {
  std::vector<std::string_view> names;
  for (const Kernel* kernel : get_supported_kernels()) names.push_back(kernel->name);
  return names;
}

void use_instruction_set(std::string_view name) {
  for (const Kernel* kernel : get_supported_kernels()) {
    if (kernel->name == name) {
      get_selected_kernel() = kernel;
      return;
    }
  }
  throw std::invalid_argument("this CPU has no instruction set named " + std::string(name));
}

}  // namespace bloomsrv
