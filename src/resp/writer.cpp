#include "resp/writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "metrics/counters.hpp"
#include "util/huge_pages.hpp"

namespace bloomsrv::resp {

void Writer::write_line(char type, std::string_view text) const {
  out.append(1, type).append(text).append("\r\n");
}

void Writer::write_number(char type, std::uint64_t value) const {
  const fmt::format_int digits(value);
  write_line(type, {digits.data(), digits.size()});
}

void Writer::write_error(std::string_view text) const {
  metrics::increment_counter(metrics::get_thread_counters(metrics::resp).errors[0]);
  write_line('-', text);
  std::replace_if(
      out.end() - 2 - text.size(), out.end() - 2,
      [](char byte) { return byte == '\r' || byte == '\n'; }, ' ');
}

void Writer::write_bulk(std::string_view bytes) const {
  write_number('$', bytes.size());
  out.append(bytes).append("\r\n");
}

void Writer::write_verbatim(std::string_view text) const {
  if (!resp3) return write_bulk(text);
  write_number('=', text.size() + 4);
  out.append("txt:").append(text).append("\r\n");
}

void Writer::write_booleans(std::span<const Answer> answers) const {
  std::uint32_t false_reply = 0;
  std::uint32_t true_reply = 0;
  std::memcpy(&false_reply, resp3 ? "#f\r\n" : ":0\r\n", 4);
  std::memcpy(&true_reply, resp3 ? "#t\r\n" : ":1\r\n", 4);
  reserve_additional(out, 4 * answers.size());
  out.resize(out.size() + 4 * answers.size());
  char* const start = out.data() + out.size() - 4 * answers.size();
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const std::uint32_t encoded = answers[i] == 1 ? true_reply : false_reply;
    std::memcpy(start + 4 * i, &encoded, 4);
  }
}

}  // namespace bloomsrv::resp
