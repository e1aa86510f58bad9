// RedisBloom serves a filter from its first chunk on, and would report its items absent until the
// last. Each filter is therefore loaded under a temporary key, and then renamed.

#include <format>
#include <ranges>

#include "cli/commands/copy/redis_address.hpp"
#include "cli/io/interruption.hpp"
#include "core/redisbloom/dump.hpp"
#include "operations/identity.hpp"
#include "operations/names.hpp"

namespace bloomsrv::cli {
namespace {

constexpr int max_pending_replies = 16;
constexpr std::size_t exists_batch_size = 500;
// The temporary key of a killed copy expires this long after its last chunk.
constexpr const char* temporary_key_ttl_ms = "600000";

/// Writes filters to a Redis or a Redis Cluster with BF.LOADCHUNK.
class RedisDestination final : public CopyDestination {
 public:
  RedisDestination(const Location& location, const CopyOptions& options, OmissionLog& omissions)
      : address_(resolve_redis_address(location)),
        nodes_(address_),
        options_(options),
        replace_(options.if_present == IfPresent::replace),
        omissions_(omissions) {}

  /// Deletes the temporary key that an error or a signal has left, to free its memory.
  ~RedisDestination() override {
    try {
      // Use a new connection, because the current one may have stopped in the middle of a command.
      if (has_temporary_key_)
        client::RedisNodes(address_).get_node(key_).execute_command({"DEL", temporary_key_});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the key will expire.
    }
  }
  RedisDestination(const RedisDestination&) = delete;
  RedisDestination& operator=(const RedisDestination&) = delete;

  void prepare(CopySource& source) override {
    source.verify_integrity();
    if (replace_) return;
    const std::vector names = source.list_names();
    std::vector<std::string> existing;
    for (const auto group : names | std::views::chunk(exists_batch_size)) {
      throw_if_interrupted();
      for (const std::string& name : group) {
        const std::string key = engine::name_to_key(name);
        nodes_.get_node(key).send({"EXISTS", key});
      }
      for (const std::string& name : group) {
        if (nodes_.get_node(engine::name_to_key(name)).receive().get_integer() != 0)
          existing.push_back(name);
      }
    }
    reject_existing_names(existing, options_, false);
  }

  void begin_filter(std::string_view name, Time ttl_ms) override {
    name_ = name;
    key_ = engine::name_to_key(name);
    ttl_ms_ = ttl_ms;
    node_ = &nodes_.get_node(key_);
    temporary_key_ = make_temporary_key();
    reader_.reset();
    if (replace_ && !check_replaced_key()) return;
    reader_.emplace(
        redisbloom::make_file_to_dump_reader([this](std::int64_t iterator, std::string_view chunk) {
          if (options_.dry_run) return;
          has_temporary_key_ = true;
          send_pipelined({"BF.LOADCHUNK", temporary_key_, std::to_string(iterator), chunk});
          send_pipelined({"PEXPIRE", temporary_key_, temporary_key_ttl_ms});
        }));
  }

  void write_data(std::string_view bytes) override try {
    if (reader_) reader_->feed(bytes);
  } catch (const redisbloom::UnsupportedKindError& error) {
    reader_.reset();
    error_ = error.what();
  }

  void end_filter() override {
    if (!reader_) return omissions_.record_failed(name_, error_);
    if (!reader_->wanted().empty()) throw FormatError("the filter is truncated");
    if (options_.dry_run) return report_dry_run(name_, key_exists_, options_.if_present);
    receive_pending_replies();
    // One transaction, so that a killed copy leaves no temporary key without an expiry.
    send_pipelined({"MULTI"});
    ttl_ms_ == never ? send_pipelined({"PERSIST", temporary_key_})
                     : send_pipelined({"PEXPIRE", temporary_key_, std::to_string(ttl_ms_ + 1)});
    send_pipelined({replace_ ? "RENAME" : "RENAMENX", temporary_key_, key_});
    node_->send({"EXEC"});
    receive_pending_replies();
    const client::RedisReply rename_reply = node_->receive().get_array(2)[1];
    if (rename_reply.get_error() == "ERR no such key")
      return omissions_.record_failed(name_, "its TTL expired during the copy");
    rename_reply.require_success();
    has_temporary_key_ = !replace_ && rename_reply.get_integer() != 1;
    if (!has_temporary_key_) return;
    drop_filter();
    omissions_.record_failed(name_, "another client created the key during the copy");
  }

  void drop_filter() override {
    if (!has_temporary_key_) return;
    send_pipelined({"DEL", temporary_key_});
    receive_pending_replies();
    has_temporary_key_ = false;
  }

  void finish() override {}

 private:
  /// Returns false, and sets `error_`, if `key_` has a type that must not be overwritten. RENAME
  /// itself overwrites any type.
  bool check_replaced_key() {
    if (options_.force && !options_.dry_run) return true;
    const std::string type(node_->execute_command({"TYPE", key_}).get_text());
    key_exists_ = type != "none";
    if (options_.force || !key_exists_ || type == redis_bloom_type || type == redis_cuckoo_type)
      return true;
    error_ =
        std::format("Redis has a key of the type {} with that name; --force overwrites it", type);
    return false;
  }

  /// The result starts with `key_`, so that an ACL pattern such as ~ads:* covers it. In a cluster
  /// it also has the slot of `key_`, through a hash tag at its end if necessary.
  [[nodiscard]] std::string make_temporary_key() const {
    std::string prefix = key_.substr(0, engine::max_key_bytes - suffix_.size()) + suffix_;
    const std::int64_t slot = nodes_.get_slot(key_);
    if (nodes_.get_slot(prefix) == slot) return prefix;
    std::string candidate = std::format("{}{{{}}}", prefix, key_);
    // A key that contains a brace cannot be a hash tag, but some number gives each slot.
    for (int number = 0; nodes_.get_slot(candidate) != slot; ++number)
      candidate = std::format("{}{{{}}}", prefix, number);
    return candidate;
  }

  void send_pipelined(const client::RedisConnection::Command& command) {
    node_->send(command);
    if (++pending_reply_count_ == max_pending_replies) receive_pending_replies();
  }

  void receive_pending_replies() {
    for (; pending_reply_count_ != 0; --pending_reply_count_) {
      const client::RedisReply reply = node_->receive();
      if (reply.get_error().starts_with("NOPERM")) {
        throw std::runtime_error(std::format(
            "Redis answered: {}; the user needs write access to '{}' and to the temporary key '{}'",
            reply.get_error(), name_, engine::key_to_name(temporary_key_)));
      }
      reply.require_success();
    }
  }

  const client::RedisAddress address_;
  client::RedisNodes nodes_;
  const CopyOptions options_;
  const bool replace_;
  OmissionLog& omissions_;
  const std::string suffix_ =
      std::format("{}{:016x}", temporary_key_marker, engine::make_random_seed());

  // The state of the current filter. `reader_` is unset if the filter cannot be copied.
  std::string name_;
  std::string key_;
  std::string temporary_key_;
  bool key_exists_ = false;
  bool has_temporary_key_ = false;
  std::string error_;
  Time ttl_ms_ = never;
  client::RedisConnection* node_ = nullptr;
  std::optional<FilterReader> reader_;
  int pending_reply_count_ = 0;
};

}  // namespace

std::unique_ptr<CopyDestination> open_redis_destination(const Location& location,
                                                        const CopyOptions& options,
                                                        OmissionLog& omissions) {
  if (options.if_present == IfPresent::merge) {
    throw std::invalid_argument(
        "Redis cannot merge filters; --merge from it into a bloomsrv, and then copy back with "
        "--replace");
  }
  return std::make_unique<RedisDestination>(location, options, omissions);
}

}  // namespace bloomsrv::cli
