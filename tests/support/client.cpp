#include "support/client.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <utility>

namespace bloomsrv::testing {

std::string format_request(std::string_view method, std::string_view target, std::string_view body,
                           std::string_view headers) {
  std::string text(method);
  text.append(" ").append(target).append(" HTTP/1.1\r\nHost: localhost\r\n").append(headers);
  if (body.data() != nullptr) text += "Content-Length: " + std::to_string(body.size()) + "\r\n";
  return text.append("\r\n").append(body);
}

std::string format_command(const std::vector<std::string>& words) {
  std::string text = "*" + std::to_string(words.size()) + "\r\n";
  for (const std::string& word : words)
    text.append("$").append(std::to_string(word.size())).append("\r\n").append(word) += "\r\n";
  return text;
}

bool Client::fill_input_buffer() {
  char bytes[65536];
  const ssize_t size = receive_some(bytes);
  if (size < 0 && errno != ECONNRESET) {
    throw std::system_error(errno, std::generic_category(), "recv");
  }
  if (size > 0) input_.append(bytes, size);
  return size > 0;
}

Response Client::receive_response(bool head_only) {
  namespace http = boost::beast::http;
  http::response_parser<http::string_body> parser;
  parser.body_limit(UINT64_MAX);
  parser.skip(head_only);
  while (!parser.is_done()) {
    boost::beast::error_code error = http::error::need_more;
    if (!input_.empty()) input_.erase(0, parser.put(boost::asio::buffer(input_), error));
    if (error == http::error::need_more) {
      if (fill_input_buffer()) continue;
      if (!parser.got_some()) throw std::runtime_error("connection closed before a response");
      parser.put_eof(error);
    }
    if (error) throw std::runtime_error("invalid HTTP response: " + error.message());
  }
  Response response{parser.get().result_int(), {}, std::move(parser.get().body())};
  for (const auto& field : parser.get()) {
    response.headers[boost::to_lower_copy(std::string(field.name_string()))] = field.value();
  }
  return response;
}

Response Client::send_request(std::string_view method, std::string_view target,
                              std::string_view body, std::string_view headers) {
  send(format_request(method, target, body, headers));
  return receive_response(method == "HEAD");
}

void Client::wait_for_bytes(std::size_t size) {
  while (input_.size() < size) {
    if (!fill_input_buffer())
      throw std::runtime_error("connection closed after partial reply: " + input_.substr(0, 200));
  }
}

std::string Client::receive_reply() {
  std::string reply;
  std::size_t start = 0;
  for (long pending_value_count = 1; pending_value_count != 0; --pending_value_count) {
    std::size_t end = 0;
    while ((end = input_.find('\n', start)) == std::string::npos) wait_for_bytes(input_.size() + 1);
    const char type = input_[start];
    const long size = type == ':' ? 0 : std::max(-1L, std::strtol(&input_[start + 1], nullptr, 10));
    reply.append(start == 0 ? "" : " ").append(input_, start, end - 1 - start);
    start = end + 1;
    if ((type == '$' || type == '=') && size >= 0) {
      wait_for_bytes(start + size + 2);
      reply.append(" ").append(input_, start, size);
      start += size + 2;
    }
    if (size > 0) pending_value_count += type == '*' ? size : type == '%' ? 2 * size : 0;
  }
  input_.erase(0, start);
  return reply;
}

std::string Client::receive_bytes(std::size_t size) {
  wait_for_bytes(size);
  std::string bytes = input_.substr(0, size);
  input_.erase(0, size);
  return bytes;
}

std::string Client::receive_until_close() {
  while (fill_input_buffer()) {
  }
  return std::exchange(input_, {});
}

}  // namespace bloomsrv::testing
