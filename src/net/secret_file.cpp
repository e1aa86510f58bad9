#include "net/secret_file.hpp"

#include <format>
#include <fstream>
#include <system_error>

namespace bloomsrv::net {

std::string read_secret_file(const std::string& path, const std::string& flag) {
  std::string bytes(1 << 20, '\0');
  std::ifstream file(path, std::ios::binary);
  if (file.read(bytes.data(), std::ssize(bytes))) errno = EFBIG;
  if (!file.eof()) {
    throw std::system_error(errno, std::generic_category(),
                            std::format("cannot read {} ({})", path, flag));
  }
  return bytes.substr(0, file.gcount());
}

}  // namespace bloomsrv::net
