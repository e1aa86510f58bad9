#pragma once

#include "operations/claims.hpp"
#include "operations/mutation.hpp"

namespace bloomsrv::testing {

/// The result holds views of `name` and `id`, so they must outlive it.
inline engine::ItemMutation make_claim_mutation(std::string_view name, std::string_view id,
                                                std::uint32_t lease_ms = 60'000) {
  return {.name = name,
          .action = engine::ItemMutation::Action::claim,
          .lease_ms = lease_ms,
          .claim_id = id};
}

}  // namespace bloomsrv::testing
