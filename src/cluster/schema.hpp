#pragma once

#include "cluster/options.hpp"
#include "postgres/connection.hpp"

// The tables of a cluster. docs/storage.md describes them.
namespace bloomsrv::cluster {

/// Creates or upgrades the schema. Safe if other replicas do so concurrently.
void create_schema(postgres::Connection& connection, const ClusterOptions& options);

/// Throws std::runtime_error, with advice for the user, unless `version` is this release's.
void require_schema_version(std::int64_t version);

/// The application name of a replica's connection to the journal.
std::string format_session_name(std::int64_t replica_id);

/// Advisory locks: "bloomsr" in ASCII, and a number.
inline constexpr std::int64_t schema_lock = 0x626c6f6f6d737201;
inline constexpr std::int64_t snapshot_lock = schema_lock + 1;
/// The first key, "bloo" in ASCII, of the two-key lock that each running replica holds.
inline constexpr std::int64_t replica_lock_class = 0x626c6f6f;

}  // namespace bloomsrv::cluster
