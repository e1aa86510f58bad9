#pragma once

#include <memory>
#include <string>

#include "engine/store.hpp"
#include "server/options.hpp"

// The server's entry points into the code that needs libpq. Each throws std::exception with a
// one-line message for the user. In a build without libpq, each throws unconditionally.
namespace bloomsrv::cli {

std::string parse_database_url(std::string_view text);

std::unique_ptr<engine::Store> join_cluster(const Options& options);

std::unique_ptr<lookup::Source> open_source(const Options& options, const engine::Store& store);

/// Installs the source's triggers if `should_install` is true, and otherwise removes them. Returns
/// the text to print: a report or, with `print_only`, the SQL, which is then not run.
std::string update_triggers(const Options& options, bool should_install, bool print_only);

}  // namespace bloomsrv::cli
