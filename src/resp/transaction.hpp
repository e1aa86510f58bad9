#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "resp/commands.hpp"

namespace bloomsrv::resp {

/// The commands between MULTI and EXEC, stored in RESP encoding.
class Transaction {
 public:
  /// `shared_bytes` counts the estimated memory of all clients' transactions, up to `limit_bytes`.
  Transaction(std::atomic<std::size_t>& shared_bytes, std::size_t limit_bytes)
      : shared_bytes_(shared_bytes), limit_bytes_(limit_bytes) {}
  ~Transaction() { shared_bytes_ -= memory_bytes_; }
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  /// Appends the command in `call`. Throws Error if the transaction would exceed a limit.
  void add_command(const Command& command, const CommandContext& call) {
    if (is_aborted_) return;
    const std::size_t argument_count = call.arguments.size() + call.parser.tail.argument_count;
    const std::size_t operation_count =
        (command.flags & Command::has_keys) != 0 ? argument_count - 1 : 1;
    operation_count_ += operation_count;
    large_reply_count_ += (command.flags & Command::ends_batch) != 0 ? 1 : 0;
    if (operation_count_ > max_operations || large_reply_count_ > max_large_replies) {
      throw Error{
          "ERR a transaction may hold 500,000 commands or keys, and 16 commands with large "
          "replies"};
    }
    std::size_t size = call.parser.tail.bytes.size();
    for (const std::string_view argument : call.arguments)
      size += argument.size() + min_framing_bytes;
    const std::size_t memory_bytes = size + operation_count * engine::scratch_per_operation +
                                     (argument_count - 1) * engine::scratch_per_item;
    memory_bytes_ += memory_bytes;
    const bool is_over_shared_limit =
        (shared_bytes_ += memory_bytes) > limit_bytes_ && commands_.size() + size > max_small_bytes;
    if (is_over_shared_limit || commands_.size() + size > max_bytes) {
      throw Error{
          "ERR a transaction may hold 64 MiB, and those of all clients together only what "
          "--max-memory "
          "allows for"};
    }
    const Writer writer{commands_, false};
    writer.write_array_header(argument_count);
    for (const std::string_view argument : call.arguments) writer.write_bulk(argument);
    commands_ += call.parser.tail.bytes;
    ++command_count_;
  }

  /// Frees the commands after one was rejected. EXEC then fails.
  void mark_aborted() {
    is_aborted_ = true;
    shared_bytes_ -= std::exchange(memory_bytes_, 0);
    std::string().swap(commands_);
  }

  /// Only a large transaction is subject to the shared memory limit and to the stall timeout.
  [[nodiscard]] bool is_large() const { return commands_.size() > max_small_bytes; }
  [[nodiscard]] bool has_large_replies() const { return large_reply_count_ != 0; }
  [[nodiscard]] bool is_aborted() const { return is_aborted_; }
  [[nodiscard]] std::string_view get_commands() const { return commands_; }
  [[nodiscard]] std::size_t size() const { return command_count_; }

 private:
  static constexpr std::size_t max_operations = 500'000;
  static constexpr std::size_t max_large_replies = 16;
  static constexpr std::size_t max_bytes = 64 << 20;
  static constexpr std::size_t max_small_bytes = 64 << 10;
  // "$0" and two CRLFs.
  static constexpr std::size_t min_framing_bytes = 6;

  std::atomic<std::size_t>& shared_bytes_;
  const std::size_t limit_bytes_;
  std::string commands_;
  std::size_t memory_bytes_ = 0;
  std::size_t command_count_ = 0;
  std::size_t operation_count_ = 0;
  std::size_t large_reply_count_ = 0;
  bool is_aborted_ = false;
};

}  // namespace bloomsrv::resp
