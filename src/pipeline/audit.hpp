#pragma once

#include <string_view>

#include "operations/batch.hpp"

// The audit log of the mutations that can destroy items.
namespace bloomsrv::engine {

bool may_destroy(const Mutation& mutation);
/// Logs `mutation` if it took effect, or may have. Every log level except "off" includes it.
/// REQUIRES: `may_destroy(mutation)`.
void log_destruction(const Mutation& mutation, const OperationResult& result,
                     std::string_view token_name, std::string_view address);

}  // namespace bloomsrv::engine
