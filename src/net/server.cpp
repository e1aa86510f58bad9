#include "net/server.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>
#include <optional>
#include <thread>
#include <vector>

#include "net/connection.hpp"

namespace bloomsrv::net {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

/// One thread's connections, and the timer that checks their timeouts.
class EventLoop {
 public:
  explicit EventLoop(SharedState& shared) : shared_(shared) { schedule_timeout_check(); }

  asio::io_context& get_context() { return context_; }

  void add_connection(Socket socket, const SessionFactory& make_session) {
    asio::post(context_, [this, &make_session, socket = std::move(socket)]() mutable {
      const auto connection =
          std::make_shared<Connection>(std::move(socket), shared_, make_session);
      connections_.push_back(connection);
      connection->start();
    });
  }

  void stop() {
    asio::post(context_, [this] {
      stop_deadline_ = std::chrono::steady_clock::now() + shared_.limits.stop_timeout;
      for_each_connection([](Connection& connection) { connection.close_when_idle(); });
      timer_.cancel();
    });
  }

 private:
  template <typename Visitor>
  void for_each_connection(Visitor visit) {
    std::erase_if(connections_, [&](const std::weak_ptr<Connection>& weak) {
      const auto connection = weak.lock();
      if (connection) visit(*connection);
      return !connection;
    });
  }

  // The pending timer is also what keeps the loop running.
  void schedule_timeout_check() {
    const std::chrono::milliseconds period =
        stop_deadline_ ? 10ms : shared_.limits.stall_timeout / 30;
    timer_.expires_after(period);
    timer_.async_wait([this, period](const error_code&) {
      const bool is_past_deadline =
          stop_deadline_ && std::chrono::steady_clock::now() > *stop_deadline_;
      for_each_connection([&](Connection& connection) {
        is_past_deadline ? connection.close() : connection.check_timeout(period);
      });
      if (!stop_deadline_ || !connections_.empty()) schedule_timeout_check();
    });
  }

  SharedState& shared_;
  asio::io_context context_{1};
  asio::steady_timer timer_{context_};
  std::vector<std::weak_ptr<Connection>> connections_;
  std::optional<std::chrono::steady_clock::time_point> stop_deadline_;
};

struct Listener {
  tcp::acceptor acceptor;
  asio::steady_timer retry_timer;
  SessionFactory make_session;
  bool is_failing = false;
};

}  // namespace

class Server::Impl {
 public:
  Impl(unsigned thread_count, const Limits& limits, const Tls& tls) : shared_(limits, tls) {
    for (unsigned i = 0; i < thread_count; ++i)
      loops_.push_back(std::make_unique<EventLoop>(shared_));
  }

  Address listen(const std::string& host, std::uint16_t port, SessionFactory make_session) {
    const auto endpoints = tcp::resolver(get_main_context())
                               .resolve(host, std::to_string(port), tcp::resolver::numeric_service);
    // For a name such as localhost, prefer IPv4: clients that try only one address family use it.
    const auto ipv4 = std::find_if(endpoints.begin(), endpoints.end(), [](const auto& candidate) {
      return candidate.endpoint().address().is_v4();
    });
    const tcp::endpoint endpoint = (ipv4 != endpoints.end() ? ipv4 : endpoints.begin())->endpoint();
    listeners_.push_back({tcp::acceptor(get_main_context(), endpoint),
                          asio::steady_timer(get_main_context()), std::move(make_session)});
    start_accept(listeners_.back());
    return {endpoint.address().to_string(), listeners_.back().acceptor.local_endpoint().port(),
            endpoint.address().is_loopback()};
  }

  void handle_signals(std::function<void()> reload) {
    reload_ = std::move(reload);
    signals_.emplace(get_main_context(), SIGTERM, SIGINT, SIGHUP);
    wait_for_signal();
  }

  [[nodiscard]] const ServerStatus& get_status() const { return shared_.status; }

  void run() {
    std::vector<std::jthread> threads;
    for (std::size_t i = 1; i < loops_.size(); ++i) {
      threads.emplace_back([this, i] { loops_[i]->get_context().run(); });
    }
    get_main_context().run();
  }

  void stop() {
    shared_.status.is_stopping = true;
    asio::post(get_main_context(), [this] {
      if (signals_) signals_->cancel();
      for (Listener& listener : listeners_) listener.acceptor.close();
      for (const auto& loop : loops_) loop->stop();
    });
  }

 private:
  asio::io_context& get_main_context() { return loops_.front()->get_context(); }

  void wait_for_signal() {
    signals_->async_wait([this](const error_code& error, int signal) {
      if (error) return;
      if (signal == SIGHUP) {
        reload_();
        return wait_for_signal();
      }
      // A second signal skips the rest of `stop_delay`.
      if (stop_timer_) return static_cast<void>(stop_timer_->cancel());
      shared_.status.is_stopping = true;
      spdlog::info("stopping");
      stop_timer_.emplace(get_main_context(), shared_.limits.stop_delay);
      stop_timer_->async_wait([this](const error_code&) { stop(); });
      wait_for_signal();
    });
  }

  void start_accept(Listener& listener) {
    EventLoop& loop = *loops_[accept_count_++ % loops_.size()];
    listener.acceptor.async_accept(
        loop.get_context(), [this, &listener, &loop](const error_code& error, Socket socket) {
          if (!listener.acceptor.is_open()) return;
          if (error) return retry_accept(listener, error);
          listener.is_failing = false;
          loop.add_connection(std::move(socket), listener.make_session);
          start_accept(listener);
        });
  }

  /// Retries after a delay. When no file descriptor is available, accept fails immediately, so an
  /// immediate retry would busy-loop.
  void retry_accept(Listener& listener, const error_code& error) {
    if (!listener.is_failing)
      spdlog::warn("cannot accept connections, retrying: {}", error.message());
    listener.is_failing = true;
    listener.retry_timer.expires_after(50ms);
    listener.retry_timer.async_wait(
        [this, &listener](const error_code&) { start_accept(listener); });
  }

  SharedState shared_;
  std::vector<std::unique_ptr<EventLoop>> loops_;
  std::list<Listener> listeners_;
  std::optional<asio::signal_set> signals_;
  std::function<void()> reload_;
  std::optional<asio::steady_timer> stop_timer_;
  std::size_t accept_count_ = 0;
};

Server::Server(unsigned thread_count, const Limits& limits, const Tls& tls)
    : impl_(std::make_unique<Impl>(thread_count, limits, tls)) {}

Server::~Server() = default;

Address Server::listen(const std::string& host, std::uint16_t port, SessionFactory make_session) {
  try {
    return impl_->listen(host, port, std::move(make_session));
  } catch (const boost::system::system_error& error) {
    throw std::system_error(error.code());
  }
}

void Server::handle_signals(std::function<void()> reload) {
  impl_->handle_signals(std::move(reload));
}
const ServerStatus& Server::get_status() const { return impl_->get_status(); }
void Server::run() { impl_->run(); }
void Server::stop() { impl_->stop(); }

}  // namespace bloomsrv::net
