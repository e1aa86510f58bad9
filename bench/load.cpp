#include "load.hpp"

#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <optional>
#include <stdexcept>

#include "keys.hpp"
#include "support/channel.hpp"

namespace bloomsrv::bench {
namespace {

struct LoadConnection {
  std::optional<testing::Channel> channel;
  double sent_at = 0;
  std::size_t pending_reply_count = 0;
  bool expects_http = false;
  std::string input;
};

void throw_server_error(std::string_view reply) {
  throw std::runtime_error("request failed: " + std::string(reply.substr(0, 300)));
}

/// Removes the complete HTTP responses from `input`, and returns their count.
std::size_t consume_responses(std::string& input) {
  constexpr std::string_view length_field = "Content-Length: ";
  std::string_view remaining = input;
  std::size_t count = 0;
  for (std::size_t header_size = 0;
       (header_size = remaining.find("\r\n\r\n")) != std::string_view::npos; ++count) {
    if (!remaining.starts_with("HTTP/1.1 200")) throw_server_error(remaining);
    const std::size_t size =
        header_size + 4 +
        std::strtoul(&remaining[remaining.find(length_field) + length_field.size()], nullptr, 10);
    if (remaining.size() < size) break;
    remaining.remove_prefix(size);
  }
  input.erase(0, input.size() - remaining.size());
  return count;
}

/// Clears `input` and returns its line count. Throws if it holds a RESP error.
std::size_t consume_lines(std::string& input) {
  if (input.contains('-')) throw_server_error(input);
  const std::size_t count = std::count(input.begin(), input.end(), '\n');
  input.clear();
  return count;
}

}  // namespace

double get_cpu_seconds(pid_t pid) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) {
    throw std::runtime_error("cannot read the CPU time of process " + std::to_string(pid));
  }
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double get_monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Measurement run_load(const Endpoint& server, Load load) {
  RequestTemplate& request_template = load.request_template;
  const int epoll_fd = epoll_create1(0);
  std::vector<LoadConnection> connections(load.connection_count);
  for (LoadConnection& connection : connections) {
    connection.channel.emplace(server.port, server.uses_tls).complete_handshake();
    epoll_event event{EPOLLIN, {&connection}};
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, connection.channel->get_descriptor(), &event);
  }

  std::uint64_t item_count = 0;
  std::uint64_t member_key = 0;
  std::size_t in_flight = 0;
  const double start = get_monotonic_seconds();
  const double cpu_at_start = get_cpu_seconds(server.pid);
  const auto send_next = [&](LoadConnection& connection) {
    connection.sent_at = get_monotonic_seconds();
    if (item_count >= load.max_items || connection.sent_at > start + load.seconds) return;
    for (const std::size_t offset : request_template.key_offsets) {
      const bool is_member = load.member_count != 0 && (load.only_members || item_count % 2 == 0);
      if (is_member && ++member_key == load.member_count) member_key = 0;
      write_key_digits(&request_template.bytes[offset],
                       is_member ? member_key : load.first_key + item_count);
      ++item_count;
    }
    const RequestTemplate& request =
        load.get_request ? load.get_request(&connection - connections.data()) : request_template;
    item_count += request.item_count;
    connection.channel->send(request.bytes);
    connection.pending_reply_count = request.response_count + request.reply_line_count;
    connection.expects_http = request.response_count != 0;
    ++in_flight;
  };

  std::vector<double> latencies;
  std::for_each(connections.begin(), connections.end(), send_next);
  while (in_flight != 0) {
    epoll_event events[64];
    const int ready_count = epoll_wait(epoll_fd, events, 64, server.shares_load_cpu ? 1000 : 0);
    if (get_monotonic_seconds() > start + load.seconds + 60)
      throw_server_error("no reply within the 60 s timeout");
    for (int i = 0; i < ready_count; ++i) {
      LoadConnection& connection = *static_cast<LoadConnection*>(events[i].data.ptr);
      char bytes[65536];
      const ssize_t size = connection.channel->receive_some(bytes);
      if (size <= 0) throw_server_error("the connection closed");
      connection.input.append(bytes, size);
      connection.pending_reply_count -= connection.expects_http
                                            ? consume_responses(connection.input)
                                            : consume_lines(connection.input);
      if (connection.pending_reply_count != 0) continue;
      latencies.push_back(1e6 * (get_monotonic_seconds() - connection.sent_at));
      --in_flight;
      send_next(connection);
    }
  }
  const double millions = 1e-6 * static_cast<double>(item_count);
  Measurement result{millions / (get_cpu_seconds(server.pid) - cpu_at_start),
                     millions / (get_monotonic_seconds() - start)};
  close(epoll_fd);
  std::sort(latencies.begin(), latencies.end());
  result.p50_us = latencies[latencies.size() / 2];
  result.p99_us = latencies[latencies.size() * 99 / 100];
  result.max_latency_us = latencies.back();
  return result;
}

}  // namespace bloomsrv::bench
