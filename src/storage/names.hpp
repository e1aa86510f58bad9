#pragma once

#include "engine/store.hpp"

// The engine's names that the stores use throughout.
namespace bloomsrv::storage {

using engine::Catalog;
using engine::Extent;
using engine::Import;
using engine::Job;
using engine::Mutation;
using engine::Status;

}  // namespace bloomsrv::storage
