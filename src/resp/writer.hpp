#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "bloomsrv/filter.hpp"

namespace bloomsrv::resp {

/// Appends RESP2 or RESP3 values to `out`. The caller writes an aggregate's elements after its
/// header.
struct Writer {
  void write_status(std::string_view text) const { write_line('+', text); }
  /// Writes an error and counts it in the metrics. `text` starts with an error code, such as ERR.
  /// CR and LF in it are replaced by spaces.
  void write_error(std::string_view text) const;
  void write_integer(std::uint64_t value) const { write_number(':', value); }
  void write_bulk(std::string_view bytes) const;
  /// Writes a verbatim string in RESP3, and a bulk string in RESP2.
  void write_verbatim(std::string_view text) const;
  void write_null() const { out += resp3 ? "_\r\n" : "$-1\r\n"; }
  void write_array_header(std::size_t size) const { write_number('*', size); }
  void write_map_header(std::size_t pair_count) const {
    resp3 ? write_number('%', pair_count) : write_array_header(2 * pair_count);
  }
  /// Writes one boolean for each of `answers`. Any value other than 1 is false.
  void write_booleans(std::span<const Answer> answers) const;

  void write_line(char type, std::string_view text) const;
  void write_number(char type, std::uint64_t value) const;

  std::string& out;
  bool resp3;
};

}  // namespace bloomsrv::resp
