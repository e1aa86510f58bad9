#include "resp/inline_command.hpp"

#include <algorithm>
#include <array>
#include <cassert>

#include "resp/parser.hpp"
#include "util/text.hpp"

namespace bloomsrv::resp {
namespace {

constexpr std::string_view whitespace = " \t\r\v\f";

/// Consumes an escape sequence and returns its byte.
/// REQUIRES: `remaining` starts just after the backslash, and is not empty.
char take_escape(std::string_view& remaining) {
  assert(!remaining.empty());
  if (const std::optional byte = try_parse_number<unsigned char>(remaining.substr(1, 2), 16);
      byte && remaining.size() >= 3 && remaining[0] == 'x') {
    remaining.remove_prefix(3);
    return static_cast<char>(*byte);
  }
  const char letter = remaining.front();
  remaining.remove_prefix(1);
  const std::size_t escape_index = std::string_view("nrtba").find(letter);
  return escape_index == std::string_view::npos ? letter : "\n\r\t\b\a"[escape_index];
}

/// Consumes a quoted string, and appends its unescaped bytes to `argument`.
/// REQUIRES: `remaining` starts with the opening quote.
void take_quoted(std::string_view& remaining, std::string& argument) {
  const char quote = remaining.front();
  remaining.remove_prefix(1);
  while (!remaining.empty() && remaining.front() != quote) {
    const char byte = remaining.front();
    remaining.remove_prefix(1);
    const bool is_escape =
        byte == '\\' && !remaining.empty() && (quote == '"' || remaining.front() == quote);
    argument += is_escape ? take_escape(remaining) : byte;
  }
  if (remaining.empty() || (remaining.size() > 1 && !whitespace.contains(remaining[1]))) {
    throw ProtocolError{"unbalanced quotes in request"};
  }
  remaining.remove_prefix(1);
}

/// A web page can make a browser send an HTTP request to this port, with commands in its body.
bool is_http_request_line(std::string_view line) {
  constexpr std::array methods{"GET ",     "HEAD ",  "POST ",    "PUT ",  "DELETE ",
                               "OPTIONS ", "PATCH ", "CONNECT ", "TRACE "};
  return std::ranges::any_of(methods,
                             [&](const char* method) { return line.starts_with(method); }) &&
         line.contains(" HTTP/");
}

}  // namespace

void split_inline_command(std::string_view line, items::ItemList& items) {
  if (is_http_request_line(line) || line.starts_with("Host:")) throw ProtocolError{};
  for (std::size_t start = 0;
       (start = line.find_first_not_of(whitespace)) != std::string_view::npos;) {
    line.remove_prefix(start);
    std::string_view argument = line.substr(0, line.find_first_of(" \t\r\v\f\"'"));
    line.remove_prefix(argument.size());
    if (line.starts_with('"') || line.starts_with('\'')) {
      std::string unquoted(argument);
      take_quoted(line, unquoted);
      argument = items.store_copy(unquoted);
    }
    items.get_all().push_back(argument);
  }
}

}  // namespace bloomsrv::resp
