#include "net/connection.hpp"

#include <linux/sockios.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <boost/asio/defer.hpp>
#include <boost/asio/post.hpp>
#include <cassert>
#include <format>

namespace bloomsrv::net {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

// Requests up to this size need no reservation from the InputBudget.
constexpr std::size_t small_buffer_bytes = 64 << 10;
// If a client keeps the socket full, up to this much is read at once, so that its writes share one
// journal sync.
constexpr std::size_t max_read_ahead_bytes = 1 << 20;
// When the total of unread replies is at its hard limit, a connection with a larger backlog is
// closed.
constexpr std::size_t large_backlog_bytes = 1 << 20;
// Shorter than the 350 s after which common load balancers drop an idle connection.
constexpr int keepalive_idle_seconds = 300;

asio::mutable_buffer to_asio_buffer(std::span<char> bytes) { return {bytes.data(), bytes.size()}; }

}  // namespace

Connection::Connection(Socket socket, SharedState& shared, const SessionFactory& make_session)
    : transport_(std::move(socket), shared.tls.get_context()),
      shared_(shared),
      input_(small_buffer_bytes),
      reservation_(shared.input_budget),
      session_(make_session(make_resume_callback(&Connection::process_input))) {
  ++shared_.status.connection_count;
  boost::system::error_code ignored;
  const auto client = transport_.socket.remote_endpoint(ignored);
  const bool is_ipv6 = client.address().is_v6();
  session_->set_peer_address((is_ipv6 ? "[" : "") + client.address().to_string() +
                             (is_ipv6 ? "]:" : ":") + std::to_string(client.port()));
}

Connection::~Connection() {
  shared_.unread_bytes -= backlog_bytes_;
  --shared_.status.connection_count;
}

void Connection::start() {
  assert(thread_checker_.is_owner_thread());
  error_code ignored;
  transport_.socket.non_blocking(true, ignored);
  transport_.socket.set_option(asio::ip::tcp::no_delay(true), ignored);
  transport_.socket.set_option(asio::socket_base::keep_alive(true), ignored);
  setsockopt(transport_.socket.native_handle(), IPPROTO_TCP, TCP_KEEPIDLE, &keepalive_idle_seconds,
             sizeof keepalive_idle_seconds);
  if (!transport_.is_secure()) return advance_phase();
  phase_ = Phase::handshake;
  transport_.async_handshake([this, self = shared_from_this()](const error_code& error) {
    phase_ = Phase::serving;
    if (!transport_.is_secure())
      return reject_and_close(Violation::plain_text, "This port expects TLS");
    error ? close() : advance_phase();
  });
}

void Connection::suspend_for(WaitReason reason) {
  wait_reason_ = reason;
  suspended_self_ = shared_from_this();
}

std::function<void()> Connection::make_resume_callback(void (Connection::*action)()) {
  return [this, action] {
    asio::post(transport_.socket.get_executor(), [this, action] {
      const auto self = std::move(suspended_self_);
      wait_reason_ = WaitReason::none;
      if (transport_.socket.is_open()) (this->*action)();
    });
  };
}

void Connection::process_input() {
  assert(thread_checker_.is_owner_thread());
  try {
    next_action_ = session_->process_input(input_, output_);
    if (session_->is_reply_unframed()) set_reset_on_close(true);
  } catch (const std::exception& error) {
    spdlog::error("closing connection after an exception: {}", error.what());
    if (resets_on_close_) return close();
    next_action_ = NextAction::close;
  }
  if (next_action_ == NextAction::close) phase_ = Phase::lingering;
  if (next_action_ == NextAction::wait_for_wake) suspend_for(WaitReason::session);
  flush_output();
  // Each new client can add one large reply before back-pressure applies, so there is also a hard
  // limit, at 1.5 times `max_total_unread_bytes`.
  if (backlog_bytes_ > large_backlog_bytes &&
      shared_.unread_bytes - backlog_bytes_ > shared_.limits.max_total_unread_bytes / 2 * 3) {
    return close();
  }
  if ((next_action_ == NextAction::read_input || next_action_ == NextAction::yield) &&
      backlog_bytes_ > shared_.limits.max_client_unread_bytes) {
    return reject_and_close(Violation::unread_replies,
                            std::format("More than {} MiB of replies have not been read",
                                        shared_.limits.max_client_unread_bytes >> 20));
  }
  advance_phase();
}

void Connection::reject_and_close(Violation violation, std::string_view reason) {
  session_->write_violation_error(violation, reason, output_);
  phase_ = Phase::lingering;
  stall_duration_ = {};
  flush_output();
  advance_phase();
}

void Connection::advance_phase() {
  assert(thread_checker_.is_owner_thread());
  if (!transport_.socket.is_open()) return;
  const bool has_sent_all = backlog_.empty();
  if (has_sent_all && is_server_stopping_ && (is_idle() || !has_received_))
    return close_gracefully();
  switch (phase_) {
    case Phase::handshake:
      return;
    case Phase::serving:
      return continue_serving();
    case Phase::lingering:
      if (has_sent_all) {
        set_reset_on_close(false);
        transport_.shut_down_output([self = shared_from_this()] {});
      }
      if (wait_reason_ != WaitReason::none) return;
      input_.consume(input_.size());
      return start_read();
    case Phase::flushing:
      if (has_sent_all) close_gracefully();
  }
}

void Connection::continue_serving() {
  const bool may_read_with_backlog = next_action_ != NextAction::drain_output &&
                                     session_->is_authenticated() &&
                                     shared_.unread_bytes <= shared_.limits.max_total_unread_bytes;
  if (wait_reason_ != WaitReason::none) return;
  if (!backlog_.empty() && !may_read_with_backlog && next_action_ != NextAction::run_next_slice)
    return;
  next_action_ == NextAction::read_input ? start_read() : yield_to_event_loop();
}

void Connection::set_reset_on_close(bool is_enabled) {
  if (std::exchange(resets_on_close_, is_enabled) == is_enabled) return;
  error_code ignored;
  transport_.socket.set_option(asio::socket_base::linger(is_enabled, 0), ignored);
}

void Connection::yield_to_event_loop() {
  suspend_for(WaitReason::session);
  std::invoke(make_resume_callback(&Connection::process_input));
}

bool Connection::is_idle() const {
  return phase_ == Phase::serving && next_action_ == NextAction::read_input && backlog_.empty() &&
         input_.size() == 0 && !session_->is_mid_request();
}

void Connection::start_read() {
  assert(wait_reason_ == WaitReason::none);
  if (!ensure_input_capacity()) return;
  wait_reason_ = WaitReason::socket;
  // Asio attempts a read immediately, which would find no data right after a reply. After the other
  // connections have run, the next request has usually arrived.
  asio::defer(transport_.socket.get_executor(), [this, self = shared_from_this()]() mutable {
    transport_.async_read_some(to_asio_buffer(input_.prepare_write()),
                               [self = std::move(self)](const error_code& error, std::size_t size) {
                                 self->handle_read(error, size);
                               });
  });
}

void Connection::handle_read(const error_code& error, std::size_t size) {
  wait_reason_ = WaitReason::none;
  if (error == asio::error::operation_aborted && transport_.socket.is_open())
    return release_idle_buffers();
  if (error) {
    phase_ = Phase::flushing;
    return Transport::is_end_of_input(error) ? advance_phase() : close();
  }
  if (phase_ != Phase::serving || !transport_.socket.is_open()) return advance_phase();
  const std::size_t previous_size = input_.size();
  input_.commit(size);
  read_ahead();
  // While the buffer holds a reservation, only `small_buffer_bytes` of input count as progress, so
  // that a slow sender cannot keep shared memory indefinitely.
  bytes_since_progress_ += input_.size() - previous_size;
  if (input_.capacity() == small_buffer_bytes || bytes_since_progress_ >= small_buffer_bytes) {
    bytes_since_progress_ = 0;
    stall_duration_ = {};
  }
  has_received_ = has_read_since_check_ = true;
  has_large_buffers_ |= input_.size() > 4096;
  process_input();
}

void Connection::release_idle_buffers() {
  if (is_idle()) {
    input_.release_pages();
    std::string().swap(output_);
    has_large_buffers_ = false;
  }
  advance_phase();
}

void Connection::read_ahead() {
  const auto may_have_more = [&] {
    return transport_.is_secure()
               ? input_.size() >= Transport::max_tls_record_bytes && backlog_.empty()
               : input_.size() == input_.capacity();
  };
  for (std::size_t size = 1; size != 0 && may_have_more(); input_.commit(size)) {
    if (input_.size() == input_.capacity()) {
      if (input_.capacity() >= max_read_ahead_bytes || !reservation_.try_grow(get_next_capacity()))
        return;
      input_.reallocate(get_next_capacity());
    }
    size = transport_.try_read(to_asio_buffer(input_.prepare_write()));
  }
}

std::size_t Connection::get_next_capacity() const {
  const std::size_t capacity = input_.capacity();
  return capacity < max_read_ahead_bytes ? 4 * capacity : capacity + capacity / 2;
}

bool Connection::ensure_input_capacity() {
  if (input_.size() == input_.capacity()) {
    if (reservation_.grow_or_wait(get_next_capacity(),
                                  make_resume_callback(&Connection::grow_and_read))) {
      input_.reallocate(get_next_capacity());
      return true;
    }
    suspend_for(WaitReason::budget);
    return false;
  }
  if (input_.capacity() > small_buffer_bytes && input_.size() < small_buffer_bytes) {
    input_.reallocate(small_buffer_bytes);
    release_reservation();
  }
  return true;
}

void Connection::release_reservation() {
  if (backlog_.empty() && input_.capacity() == small_buffer_bytes &&
      wait_reason_ != WaitReason::budget) {
    reservation_.release();
  }
}

void Connection::grow_and_read() {
  input_.reallocate(get_next_capacity());
  advance_phase();
}

void Connection::flush_output() {
  if (output_.empty()) return;
  const bool was_backlog_empty = backlog_.empty();
  if (was_backlog_empty) {
    error_code error;
    front_sent_bytes_ = transport_.try_write(asio::buffer(output_), error);
    if (error && error != asio::error::would_block) return close();
    if (front_sent_bytes_ == output_.size()) {
      if (output_.capacity() > small_buffer_bytes) std::string().swap(output_);
      has_large_buffers_ |= output_.capacity() > 4096;
      output_.clear();
      return;
    }
  }
  backlog_bytes_ += output_.size();
  shared_.unread_bytes += output_.size();
  // The first backlog element is being written, so it must not be reallocated.
  if (backlog_.size() > 1 && backlog_.back().size() + output_.size() <= small_buffer_bytes) {
    backlog_.back() += output_;
  } else {
    backlog_.push_back(std::move(output_));
    if (backlog_.back().capacity() / 8 * 7 > backlog_.back().size())
      backlog_.back().shrink_to_fit();
  }
  output_.clear();
  if (was_backlog_empty) write_backlog();
}

void Connection::write_backlog() {
  assert(!backlog_.empty() && front_sent_bytes_ < backlog_.front().size());
  transport_.async_write_some(
      asio::buffer(backlog_.front()) + front_sent_bytes_,
      [this, self = shared_from_this()](const error_code& error, std::size_t size) {
        if (error) return close();
        stall_duration_ = {};
        front_sent_bytes_ += size;
        if (front_sent_bytes_ == backlog_.front().size()) {
          backlog_bytes_ -= front_sent_bytes_;
          shared_.unread_bytes -= front_sent_bytes_;
          front_sent_bytes_ = 0;
          backlog_.pop_front();
        }
        backlog_.empty() ? release_reservation() : write_backlog();
        advance_phase();
      });
}

void Connection::check_timeout(std::chrono::milliseconds elapsed) {
  assert(thread_checker_.is_owner_thread());
  const bool is_waiting_on_server =
      wait_reason_ == WaitReason::budget || wait_reason_ == WaitReason::session;
  // The pending read refers to the buffer, so cancel the read; `handle_read` then frees the pages.
  if (error_code ignored;
      !std::exchange(has_read_since_check_, false) && has_large_buffers_ && is_idle())
    transport_.socket.cancel(ignored);
  if ((is_waiting_on_server && backlog_.empty()) || (is_idle() && session_->is_authenticated())) {
    stall_duration_ = {};
    return;
  }
  // The socket becomes writable only when much of its send buffer is free, which is rare for a slow
  // reader. A change in the length of the send queue therefore counts as progress.
  if (int queued_bytes = 0;
      !backlog_.empty() && ioctl(transport_.socket.native_handle(), SIOCOUTQ, &queued_bytes) == 0 &&
      queued_bytes != std::exchange(socket_queue_bytes_, queued_bytes)) {
    stall_duration_ = {};
  }
  stall_duration_ += elapsed;
  // A connection that has sent its last reply must not delay a shutdown.
  const bool is_lingering_at_stop =
      is_server_stopping_ && phase_ == Phase::lingering && backlog_.empty();
  if (stall_duration_ <=
      (is_lingering_at_stop ? std::chrono::seconds(1) : shared_.limits.stall_timeout))
    return;
  if (is_idle()) return close_gracefully();
  if (phase_ != Phase::serving || next_action_ != NextAction::read_input || !backlog_.empty())
    return close();
  reject_and_close(
      Violation::stalled_request,
      std::format("The request made no progress for {} s",
                  std::chrono::duration<double>(shared_.limits.stall_timeout).count()));
}

void Connection::close_when_idle() {
  is_server_stopping_ = true;
  advance_phase();
}

void Connection::close_gracefully() {
  set_reset_on_close(false);
  if (!transport_.is_secure() || phase_ == Phase::handshake) return close();
  phase_ = std::max(phase_, Phase::lingering);
  transport_.shut_down_output([self = shared_from_this()] { self->close(); });
}

void Connection::close() {
  error_code ignored;
  transport_.socket.close(ignored);
}

}  // namespace bloomsrv::net
