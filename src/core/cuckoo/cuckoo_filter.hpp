#pragma once

#include "core/filter_impl.hpp"

// The functions of KindInfo for the kind `cuckoo`.
namespace bloomsrv::cuckoo {

Shape plan_first_layer(const Settings& settings);
FilterComponents make_filter(MutationContext& context, Rules rules);
std::unique_ptr<Loader> make_loader(StoredHeader header);

}  // namespace bloomsrv::cuckoo
