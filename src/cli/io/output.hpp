#pragma once

#include <functional>

#include "cli/io/item_input.hpp"
#include "http/filter_json.hpp"

// What the commands print on standard output.
namespace bloomsrv::cli {

/// Prints `result` as one line, and returns the exit code 0.
int print_json(const http::Json& result);
/// Like `print_json`, but a write error also states that the change is already stored.
int print_change_summary(const http::Json& summary);

/// Opens /dev/null on each closed standard descriptor, so that no file or socket gets that number.
void reserve_standard_descriptors();

/// Thrown when a write to standard output fails with EPIPE.
struct OutputClosed {};

/// Writes `bytes` to standard output. Throws OutputClosed or std::system_error.
void write_output(std::string_view bytes);

/// Returns true if standard output is seekable and no terminal, so a progress bar cannot interleave
/// with it.
bool is_stdout_a_file();

}  // namespace bloomsrv::cli
