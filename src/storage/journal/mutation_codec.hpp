#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "storage/names.hpp"

// The encoding of mutations in the journal. A record holds the mutations of one slice of a batch.
namespace bloomsrv::storage {

/// Appends a record of the slice's mutations, unless it has none.
void write_record(const engine::BatchExecutor& executor, std::string& out);
void write_record(const Mutation& mutation, std::string& out);

/// Whether `records` begin with a tick. Those that 1.0.0 put in a cluster's journal do not.
bool starts_with_tick(std::string_view records);

/// Returns the first mutation of `record`, which must not be an ItemMutation. The result refers to
/// the bytes of `record`. Throws FormatError.
Mutation read_mutation(std::string_view record);

/// Applies `records` exactly as their batches did. `prepare` is called before each Import and
/// Merge. It must give an Import its filters, unless the catalog is certain to reject them. Throws
/// FormatError.
void replay_records(std::string_view records, Catalog& catalog,
                    const std::function<void(Mutation&)>& prepare);

}  // namespace bloomsrv::storage
