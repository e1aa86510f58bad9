#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "net/input_buffer.hpp"

namespace bloomsrv::net {

/// What the connection must do before it calls `Session::process_input` again.
enum class NextAction {
  /// Read more bytes from the client.
  read_input,
  /// Wait until the session calls `wake`. The input must not move meanwhile.
  wait_for_wake,
  /// Let other clients run.
  yield,
  /// Like `yield`, but in the middle of a batch. The batch holds memory that other clients may be
  /// waiting for, so it continues even if the client does not read its replies.
  run_next_slice,
  /// Wait until the output has been sent, because more of the same reply follows.
  drain_output,
  /// Send the output and close the connection.
  close,
};

/// A rule that the connection enforces, and for which the session formats the error reply.
enum class Violation { stalled_request, unread_replies, plain_text };

/// The protocol state of one client. It converts input bytes to output bytes, and has no socket. It
/// must limit the input that it leaves unconsumed, because the buffer grows for as long as it
/// returns `NextAction::read_input`.
class Session {
 public:
  virtual ~Session() = default;

  /// Called before any other method, with the client's IP address and port.
  virtual void set_peer_address(const std::string& /*address*/) {}

  /// Consumes requests from `input`, and appends their replies to `output`.
  virtual NextAction process_input(InputBuffer& input, std::string& output) = 0;

  /// Returns true if more input is expected even though the input buffer is empty.
  [[nodiscard]] virtual bool is_mid_request() const = 0;

  /// Returns false if the server requires a token and the client has no valid one. Such a client is
  /// not read from while it has unread replies, and is closed when idle for
  /// `Limits::stall_timeout`.
  [[nodiscard]] virtual bool is_authenticated() const = 0;

  /// Returns true during a reply whose end is marked only by closing the connection.
  [[nodiscard]] virtual bool is_reply_unframed() const { return false; }

  /// Appends to `output` the error reply that is sent before the connection closes.
  virtual void write_violation_error(Violation violation, std::string_view reason,
                                     std::string& output) = 0;
};

/// Creates a session. `wake` may be called from any thread, once for each
/// `NextAction::wait_for_wake`.
using SessionFactory = std::function<std::unique_ptr<Session>(std::function<void()> wake)>;

}  // namespace bloomsrv::net
