#pragma once

#include <string>

namespace bloomsrv::net {

/// Returns the contents of `path`, which must be smaller than 1 MiB. Throws std::runtime_error with
/// a message that names `path` and the command-line `flag`.
std::string read_secret_file(const std::string& path, const std::string& flag);

}  // namespace bloomsrv::net
