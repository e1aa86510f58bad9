#include "cli/io/output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <system_error>

#include "cli/command.hpp"

namespace bloomsrv::cli {

void write_output(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (size < 0 && errno == EPIPE) throw OutputClosed();
    if (size < 0 && errno != EINTR)
      throw std::system_error(errno, std::generic_category(), "standard output");
    bytes.remove_prefix(std::max<ssize_t>(0, size));
  }
}

int print_text(std::string_view text) try {
  write_output(text);
  return 0;
} catch (const OutputClosed&) {
  return 0;
}

int print_json(const http::Json& result) { return print_text(http::format_json(result) + "\n"); }

int print_change_summary(const http::Json& summary) try {
  return print_json(summary);
} catch (const std::system_error& error) {
  throw std::runtime_error(std::format(
      "{}; only the summary was lost, and the filter has all the changes", error.what()));
}

void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // open() returns the lowest free descriptor. With the opposite mode, I/O still gives EBADF.
    if (fcntl(descriptor, F_GETFD) < 0)
      open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

bool is_stdout_a_file() {
  return lseek(STDOUT_FILENO, 0, SEEK_CUR) >= 0 && isatty(STDOUT_FILENO) == 0;
}

}  // namespace bloomsrv::cli
