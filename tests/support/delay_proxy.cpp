#include "support/delay_proxy.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <list>
#include <system_error>

#include "support/process.hpp"

namespace bloomsrv::testing {
namespace {

using Clock = std::chrono::steady_clock;

/// One direction of a proxied connection. Owns the socket `from`.
class Flow {
 public:
  Flow(int from, int to) : from_(from), to_(to) {}
  ~Flow() { close(from_); }
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;

  /// Appends the events that this flow waits for to `sockets`, and lowers `wake_time` to the next
  /// chunk's due time.
  void add_poll_targets(std::vector<pollfd>& sockets, Clock::time_point& wake_time) const {
    if (can_read()) sockets.push_back({from_, POLLIN, 0});
    if (is_due()) {
      sockets.push_back({to_, POLLOUT, 0});
    } else if (!chunks_.empty()) {
      wake_time = std::min(wake_time, chunks_.front().due_time);
    }
  }

  /// Reads available input, and sends the chunks that are due. Returns false once the end of the
  /// stream is due.
  bool forward_chunks(Clock::duration delay) {
    if (can_read()) read_chunk(delay);
    while (is_due()) {
      std::string& bytes = chunks_.front().bytes;
      if (bytes.empty()) return false;
      const ssize_t sent = send(to_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent < 0 && errno == EAGAIN) break;
      // Drop the chunk if the receiver has closed: the opposite flow may still have data to send.
      bytes.erase(0, sent < 0 ? bytes.size() : sent);
      if (bytes.empty()) chunks_.pop_front();
    }
    return true;
  }

 private:
  struct Chunk {
    Clock::time_point due_time;
    /// Empty for the end of the stream.
    std::string bytes;
  };

  /// The chunk limit bounds memory if the receiver stops reading.
  [[nodiscard]] bool can_read() const {
    return chunks_.empty() || (!chunks_.back().bytes.empty() && chunks_.size() < 4096);
  }
  [[nodiscard]] bool is_due() const {
    return !chunks_.empty() && chunks_.front().due_time <= Clock::now();
  }

  void read_chunk(Clock::duration delay) {
    std::array<char, 1 << 16> buffer;
    const ssize_t size = recv(from_, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) return;
    chunks_.push_back(
        {Clock::now() + delay, std::string(buffer.data(), std::max<ssize_t>(size, 0))});
  }

  const int from_;
  const int to_;
  std::deque<Chunk> chunks_;
};

struct ProxiedConnection {
  ProxiedConnection(int client, int server)
      : upstream(client, server), downstream(server, client) {}

  Flow upstream;
  Flow downstream;
};

void accept_connection(int listener, std::uint16_t target_port,
                       std::list<ProxiedConnection>& connections) {
  const int client = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
  if (client < 0) return;
  const int on = 1;
  setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (const int server = connect_to(target_port); server >= 0) {
    connections.emplace_back(client, server);
  } else {
    close(client);
  }
}

}  // namespace

DelayProxy::DelayProxy(std::uint16_t target_port)
    : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener_, generic, size) != 0 || listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    const int error = errno;
    close(listener_);
    throw std::system_error(error, std::generic_category(), "listen");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this, target_port] { run_event_loop(target_port); });
}

DelayProxy::~DelayProxy() {
  // The thread's poll reports the shutdown as POLLHUP.
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

void DelayProxy::run_event_loop(std::uint16_t target_port) const {
  for (std::list<ProxiedConnection> connections;;) {
    std::vector<pollfd> sockets{{listener_, POLLIN, 0}};
    Clock::time_point wake_time = Clock::now() + std::chrono::milliseconds(500);
    for (const ProxiedConnection& connection : connections) {
      connection.upstream.add_poll_targets(sockets, wake_time);
      connection.downstream.add_poll_targets(sockets, wake_time);
    }
    const timespec poll_timeout{0, std::max(wake_time - Clock::now(), Clock::duration()).count()};
    ppoll(sockets.data(), sockets.size(), &poll_timeout, nullptr);
    if ((sockets[0].revents & POLLHUP) != 0) return;
    if (sockets[0].revents != 0) accept_connection(listener_, target_port, connections);
    const Clock::duration delay = round_trip_.load() / 2;
    connections.remove_if([&](ProxiedConnection& connection) {
      return !connection.upstream.forward_chunks(delay) ||
             !connection.downstream.forward_chunks(delay);
    });
  }
}

}  // namespace bloomsrv::testing
