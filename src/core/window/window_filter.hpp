#pragma once

#include "core/filter_impl.hpp"

// The kind `window`, as the table of kinds needs it.
namespace bloomsrv::window {

Shape plan_first_layer(const Settings& settings);
FilterComponents make_filter(MutationContext& context, Rules rules);
std::unique_ptr<Loader> make_loader(StoredHeader header);

}  // namespace bloomsrv::window
