#pragma once

#include <vector>

#include "util/huge_pages.hpp"

namespace bloomsrv::engine {

/// Makes `values`, which is reused between batches, at least `size` long. It never shrinks it.
template <typename T>
void grow_to(std::vector<T>& values, std::size_t size) {
  if (values.size() >= size) return;
  reserve_additional(values, size - values.size());
  values.resize(size);
}

}  // namespace bloomsrv::engine
