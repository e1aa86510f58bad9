// Replaces database.cpp when BLOOMSRV_POSTGRES is off.

#include "server/database.hpp"

namespace bloomsrv::cli {
namespace {

[[noreturn]] void throw_unsupported() {
  throw std::invalid_argument("this build has no PostgreSQL support (BLOOMSRV_POSTGRES is off)");
}

}  // namespace

std::string parse_database_url(std::string_view) { throw_unsupported(); }
std::unique_ptr<engine::Store> join_cluster(const Options&) { throw_unsupported(); }
std::unique_ptr<lookup::Source> open_source(const Options&, const engine::Store&) {
  throw_unsupported();
}
std::string update_triggers(const Options&, bool, bool) { throw_unsupported(); }

}  // namespace bloomsrv::cli
