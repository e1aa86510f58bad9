#include <fmt/format.h>

#include "keys.hpp"
#include "load.hpp"
#include "suites.hpp"

namespace bloomsrv::bench {
namespace {

void append_key(RequestTemplate& request_template, std::size_t size = 21) {
  request_template.bytes += make_key_template(size);
  request_template.key_offsets.push_back(request_template.bytes.size() - key_digit_count);
}

void append_command(RequestTemplate& request_template, const std::string& command,
                    const std::string& filter, std::size_t item_count,
                    std::string_view option = {}) {
  request_template.bytes += fmt::format("*{}\r\n", item_count + (option.empty() ? 2 : 3));
  for (const std::string_view word :
       {std::string_view(command), std::string_view(filter), option}) {
    if (!word.empty()) request_template.bytes += fmt::format("${}\r\n{}\r\n", word.size(), word);
  }
  for (std::size_t i = 0; i < item_count; ++i) {
    request_template.bytes += "$21\r\n";
    append_key(request_template);
    request_template.bytes += "\r\n";
  }
}

}  // namespace

RequestTemplate make_rest_batch(const std::string& path, std::size_t item_count, bool as_json,
                                std::size_t key_size) {
  RequestTemplate request_template;
  request_template.response_count = 1;
  request_template.bytes = fmt::format(
      "POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {}\r\nContent-Length: {}\r\n\r\n", path,
      as_json ? "application/json" : "text/plain",
      as_json ? item_count * (key_size + 3) + 11 : item_count * (key_size + 1));
  for (std::size_t i = 0; i < item_count; ++i) {
    if (as_json) request_template.bytes += i == 0 ? R"({"items":[")" : R"(",")";
    append_key(request_template, key_size);
    if (!as_json) request_template.bytes += '\n';
  }
  if (as_json) request_template.bytes += R"("]})";
  return request_template;
}

RequestTemplate make_rest_singles(const std::string& method, const std::string& filter,
                                  std::size_t depth) {
  return make_pipelined_requests(fmt::format("{} /filters/{}/items?item=", method, filter), depth);
}

RequestTemplate make_pipelined_requests(const std::string& start, std::size_t depth) {
  RequestTemplate request_template;
  for (; request_template.response_count < depth; ++request_template.response_count) {
    request_template.bytes += start;
    append_key(request_template);
    request_template.bytes += " HTTP/1.1\r\nHost: localhost\r\n\r\n";
  }
  return request_template;
}

Load make_default_lookup_load(bool in_batches, double seconds) {
  return {in_batches ? make_rest_batch("/filters/full/check", 1000)
                     : make_rest_singles("GET", "full", 1),
          in_batches ? 8U : 64U, first_absent_key, default_item_count, seconds};
}

RequestTemplate make_resp_batch(const std::string& command, const std::string& filter,
                                std::size_t item_count, std::string_view option) {
  RequestTemplate request_template;
  append_command(request_template, command, filter, item_count, option);
  request_template.reply_line_count = item_count + 1;
  return request_template;
}

RequestTemplate make_resp_singles(const std::string& command, const std::string& filter,
                                  std::size_t depth) {
  RequestTemplate request_template;
  for (; request_template.reply_line_count < depth; ++request_template.reply_line_count) {
    append_command(request_template, command, filter, 1);
  }
  return request_template;
}

}  // namespace bloomsrv::bench
