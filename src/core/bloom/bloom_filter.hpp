#pragma once

#include "core/filter_impl.hpp"

// The functions of KindInfo for the kind `bloom`.
namespace bloomsrv::bloom {

inline Shape plan_first_layer(const Settings& settings) {
  return plan_layer(settings, 0, settings.item_count);
}
FilterComponents make_filter(MutationContext& context, Rules rules);
std::unique_ptr<Loader> make_loader(StoredHeader header);

}  // namespace bloomsrv::bloom
