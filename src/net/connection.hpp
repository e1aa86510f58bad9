#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <memory>
#include <string>

#include "net/input_budget.hpp"
#include "net/limits.hpp"
#include "net/server_status.hpp"
#include "net/session.hpp"
#include "net/tls.hpp"
#include "net/transport.hpp"
#include "util/thread_checker.hpp"

namespace bloomsrv::net {

/// State that the connections of all event loops share.
struct SharedState {
  SharedState(const Limits& server_limits, const Tls& server_tls)
      : limits(server_limits), tls(server_tls), input_budget(server_limits.max_total_input_bytes) {}

  const Limits limits;
  const Tls& tls;
  ServerStatus status;
  InputBudget input_budget;
  std::atomic<std::size_t> unread_bytes = 0;
};

/// Transfers bytes between a socket and a Session. Its pending asynchronous operations own it.
/// REQUIRES: all calls are on the thread of its event loop.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, SharedState& shared, const SessionFactory& make_session);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Sets the socket options, and starts the TLS handshake or the first read.
  void start();

  /// Adds `elapsed` to the time without progress, and enforces `Limits::stall_timeout`. One timer
  /// for each event loop is far cheaper than one for each read.
  void check_timeout(std::chrono::milliseconds elapsed);

  /// Closes as soon as no request is in flight.
  void close_when_idle();
  void close();

 private:
  /// The lifecycle state. Once started, a connection only moves to later enumerators.
  enum class Phase {
    /// The TLS handshake is in progress.
    handshake,
    /// Reads requests and sends replies.
    serving,
    /// The session has ended. Its last replies are sent, and input is discarded until the client
    /// closes. Closing with unread input would reset the connection, and could lose those replies.
    lingering,
    /// The client has closed its side. The remaining replies are sent.
    flushing,
  };

  /// What the input side waits for. A write may be pending in any of these states.
  enum class WaitReason { none, socket, budget, session };

  /// Runs the session on the buffered input, sends its output and enforces the backlog limits.
  void process_input();
  /// Starts the next I/O operation of the current phase, unless that operation is pending or must
  /// wait for a write.
  void advance_phase();
  /// Reads more input or reschedules the session, unless back-pressure applies.
  void continue_serving();
  /// If `is_enabled`, the kernel resets the connection however it ends, even if the process is
  /// killed, so the client cannot mistake a truncated reply for a complete one.
  void set_reset_on_close(bool is_enabled);
  /// Closes without a reset, after sending the TLS close_notify alert if TLS is in use.
  void close_gracefully();
  /// Sends the session's error reply for `violation`, and enters `Phase::lingering`.
  void reject_and_close(Violation violation, std::string_view reason);
  [[nodiscard]] bool is_idle() const;
  /// Keeps the connection alive until a callback from `make_resume_callback` runs.
  void suspend_for(WaitReason reason);
  /// Returns a callback, callable from any thread, that ends a `suspend_for` and runs `action` on
  /// the event loop.
  std::function<void()> make_resume_callback(void (Connection::*action)());
  /// Schedules `process_input` to run after the event loop's other connections.
  void yield_to_event_loop();

  void start_read();
  void handle_read(const boost::system::error_code& error, std::size_t size);
  void release_idle_buffers();
  /// Reads the input that is available without blocking, up to `max_read_ahead_bytes`.
  void read_ahead();
  /// Grows a full input buffer, or shrinks an oversized one. Returns false if the connection was
  /// suspended to wait for the InputBudget.
  bool ensure_input_capacity();
  void grow_and_read();
  /// Releases the reservation if the buffer is small and the backlog is empty. A large request thus
  /// keeps its reservation until its reply is sent, which also bounds the memory of such replies.
  void release_reservation();
  [[nodiscard]] std::size_t get_next_capacity() const;

  /// Writes `output_` without blocking, and appends the unsent part to `backlog_`.
  void flush_output();
  void write_backlog();

  ThreadChecker thread_checker_;
  Transport transport_;
  SharedState& shared_;
  InputBuffer input_;
  InputBudget::Reservation reservation_;
  std::unique_ptr<Session> session_;
  std::string output_;
  // Output that the socket has not accepted yet.
  std::list<std::string> backlog_;
  std::size_t backlog_bytes_ = 0;
  std::size_t front_sent_bytes_ = 0;

  Phase phase_ = Phase::serving;
  // The latest result of `Session::process_input`.
  NextAction next_action_ = NextAction::read_input;
  WaitReason wait_reason_ = WaitReason::none;
  // Keeps the connection alive between `suspend_for` and the resume callback.
  std::shared_ptr<Connection> suspended_self_;
  std::chrono::milliseconds stall_duration_{};
  std::size_t bytes_since_progress_ = 0;
  int socket_queue_bytes_ = 0;
  bool has_received_ = false;
  bool has_read_since_check_ = false;
  bool has_large_buffers_ = false;
  bool resets_on_close_ = false;
  bool is_server_stopping_ = false;
};

}  // namespace bloomsrv::net
