#include "client/redis.hpp"

#include <hiredis/hiredis.h>

#include <bitset>
#include <boost/algorithm/string/split.hpp>
#include <boost/crc.hpp>
#include <boost/url.hpp>
#include <format>
#include <map>

#include "util/text.hpp"

namespace bloomsrv::client {
namespace {

constexpr unsigned slot_count = 16384;

/// Returns the field `name` of the HELLO reply, or "". Every user may call HELLO, whereas INFO is
/// in the ACL category @dangerous.
std::string get_hello_field(RedisConnection& node, std::string_view name) {
  const std::vector fields = node.execute_command({"HELLO", "2"}).get_array();
  for (std::size_t i = 0; i + 1 < fields.size(); i += 2) {
    if (fields[i].get_text() == name) return std::string(fields[i + 1].get_text());
  }
  return "";
}

bool is_cluster(RedisConnection& node) {
  const RedisReply info = node.execute_command({"INFO", "cluster"});
  if (info.get_error().empty()) return info.get_text().contains("cluster_enabled:1");
  if (info.get_error().starts_with("NOAUTH")) {
    throw std::runtime_error(
        "Redis needs a password; put it in the URL, or in --from-token-file or --to-token-file");
  }
  return get_hello_field(node, "mode") == "cluster";
}

using SlotSet = std::bitset<slot_count>;

void add_slot_range(SlotSet& slots, std::int64_t first, std::int64_t last) {
  if (first < 0 || last >= slot_count)
    throw std::runtime_error(std::format("Redis sent the invalid slot range {}-{}", first, last));
  for (std::int64_t slot = first; slot <= last; ++slot) slots.set(slot);
}

std::vector<std::string> split_text(std::string_view text, char separator) {
  std::vector<std::string> fields;
  boost::split(fields, text, [separator](char byte) { return byte == separator; });
  return fields;
}

/// Returns the slots of `node`. Throws if it is importing or migrating a slot, which only its own
/// line of CLUSTER NODES shows.
SlotSet get_owned_slots(RedisConnection& node) {
  constexpr std::size_t flags_index = 2;
  constexpr std::size_t first_slot_index = 8;
  SlotSet slots;
  for (const std::string& line :
       split_text(node.execute_command({"CLUSTER", "NODES"}).get_text(), '\n')) {
    const std::vector fields = split_text(line, ' ');
    if (fields.size() < first_slot_index || !fields[flags_index].contains("myself")) continue;
    // Each is SLOT, FIRST-LAST, [SLOT->-NODE] or [SLOT-<-NODE].
    for (const std::string& field : std::span(fields).subspan(first_slot_index)) {
      const std::vector bounds = split_text(field, '-');
      if (field.starts_with('[')) {
        throw std::runtime_error(std::format(
            "the Redis Cluster is migrating slot {}, so filters could be missed; run the command "
            "again when the migration has finished",
            bounds.front().substr(1)));
      }
      add_slot_range(slots, try_parse_number<std::int64_t>(bounds.front()).value_or(-1),
                     try_parse_number<std::int64_t>(bounds.back()).value_or(-1));
    }
  }
  return slots;
}

}  // namespace

bool RedisReply::is_null() const { return reply_->type == REDIS_REPLY_NIL; }

std::string_view RedisReply::get_error() const {
  return reply_->type == REDIS_REPLY_ERROR ? std::string_view(reply_->str, reply_->len) : "";
}

void RedisReply::require_success() const {
  if (get_error().empty()) return;
  const std::string_view code = get_error().substr(0, get_error().find(' '));
  const bool is_redirect = code == "MOVED" || code == "ASK" || code == "TRYAGAIN";
  throw std::runtime_error(
      std::format("Redis answered: {}{}", get_error(),
                  is_redirect ? "; the cluster is migrating a slot or has failed over, so run the "
                                "command again when that has finished"
                              : ""));
}

void RedisReply::require_type(bool is_expected) const {
  require_success();
  if (!is_expected) throw std::runtime_error("Redis sent a reply of an unexpected type or size");
}

std::int64_t RedisReply::get_integer() const {
  require_type(reply_->type == REDIS_REPLY_INTEGER);
  return reply_->integer;
}

std::string_view RedisReply::get_text() const {
  if (is_null()) return "";
  require_type(reply_->type == REDIS_REPLY_STRING || reply_->type == REDIS_REPLY_STATUS);
  return {reply_->str, reply_->len};
}

std::vector<RedisReply> RedisReply::get_array(std::size_t min_size) const {
  require_type(reply_->type == REDIS_REPLY_ARRAY && reply_->elements >= min_size);
  std::vector<RedisReply> elements;
  for (const redisReply* element : std::span(reply_->element, reply_->elements))
    elements.emplace_back(std::shared_ptr<const redisReply>(reply_, element));
  return elements;
}

RedisAddress::RedisAddress(std::string_view url) {
  const auto parsed = boost::urls::parse_uri(url);
  if (parsed && parsed->path().size() > 1) database = parsed->path().substr(1);
  if (!parsed || parsed->encoded_host().empty() || parsed->has_query() || parsed->has_fragment() ||
      !(database.empty() || try_parse_number<unsigned>(database))) {
    throw std::invalid_argument(
        "the URL of a Redis must be redis://[USER:PASSWORD@]HOST:PORT[/DB], or the same with "
        "rediss; percent-encode the password, or put it in a token file");
  }
  server = {parsed->scheme() == "rediss", std::string(parsed->encoded_host()),
            parsed->has_port() ? std::string(parsed->port()) : "6379", parsed->password()};
  user = parsed->user();
}

RedisConnection::RedisConnection(const RedisAddress& address)
    : stream_(address.server), reader_(redisReaderCreate(), redisReaderFree), input_(256 << 10, 0) {
  if (!reader_) throw std::bad_alloc();
  const std::string& password = address.server.token;
  // As in redis-cli, userinfo without a colon is the password.
  Command auth{"AUTH"};
  if (!address.user.empty()) auth.emplace_back(address.user);
  if (!password.empty()) auth.emplace_back(password);
  if (auth.size() > 1) execute_command(auth).require_success();
  if (!address.database.empty()) execute_command({"SELECT", address.database}).require_success();
}

void RedisConnection::send(const Command& command) {
  std::vector<const char*> arguments;
  std::vector<std::size_t> sizes;
  for (const std::string_view argument : command) {
    arguments.push_back(argument.data());
    sizes.push_back(argument.size());
  }
  char* text = nullptr;
  const auto size = redisFormatCommandArgv(&text, static_cast<int>(arguments.size()),
                                           arguments.data(), sizes.data());
  const std::unique_ptr<char, void (*)(char*)> owner(text, redisFreeCommand);
  if (size < 0) throw std::bad_alloc();
  send_buffer_.append(text, size);
}

RedisReply RedisConnection::receive() {
  stream_.write(send_buffer_);
  send_buffer_.clear();
  for (void* reply = nullptr; redisReaderGetReply(reader_.get(), &reply) == REDIS_OK;) {
    if (reply != nullptr) return RedisReply({static_cast<redisReply*>(reply), freeReplyObject});
    const std::size_t size = stream_.read_some(input_);
    if (size == 0)
      throw ConnectionError("Redis closed the connection; if it uses TLS, write rediss://");
    redisReaderFeed(reader_.get(), input_.data(), size);
  }
  throw std::runtime_error(std::format("the server does not speak the Redis protocol: {}",
                                       static_cast<const char*>(reader_->errstr)));
}

RedisNodes::RedisNodes(const RedisAddress& address) {
  RedisConnection seed_node(address);
  if (!is_cluster(seed_node)) {
    nodes_.push_back(std::move(seed_node));
    return;
  }
  std::map<std::pair<std::string, std::string>, std::size_t> node_indices;
  for (const RedisReply& range : seed_node.execute_command({"CLUSTER", "SLOTS"}).get_array(1)) {
    const std::vector fields = range.get_array(3);
    const std::vector primary = fields[2].get_array(2);
    RedisAddress node = address;
    // Nodes usually announce IP addresses, and have a certificate for the cluster's host name.
    node.server.host_alias = address.server.host;
    // A node that does not know its own address leaves it empty.
    if (const std::string host(primary[0].get_text()); !host.empty())
      node.server.host = host.contains(':') ? "[" + host + "]" : host;
    node.server.port = std::to_string(primary[1].get_integer());
    const auto [position, is_new] =
        node_indices.try_emplace({node.server.host, node.server.port}, nodes_.size());
    if (is_new) nodes_.emplace_back(node);
    slots_.push_back({fields[0].get_integer(), fields[1].get_integer(), position->second});
  }
}

std::int64_t RedisNodes::get_slot(std::string_view key) const {
  if (slots_.empty()) return 0;
  // A non-empty hash tag, the text in the first braces, alone determines the slot.
  const std::size_t open = key.find('{');
  if (const std::size_t close = key.find('}', open);
      close != std::string_view::npos && close > open + 1)
    key = key.substr(open + 1, close - open - 1);
  boost::crc_xmodem_t checksum;
  checksum.process_bytes(key.data(), key.size());
  return checksum.checksum() % slot_count;
}

RedisConnection& RedisNodes::get_node(std::string_view key) {
  const std::int64_t slot = get_slot(key);
  for (const SlotRange& range : slots_) {
    if (range.first <= slot && slot <= range.last) return nodes_[range.node_index];
  }
  return nodes_.front();
}

void RedisNodes::require_stable_slots() {
  if (slots_.empty()) return;
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    SlotSet expected;
    for (const SlotRange& range : slots_) {
      if (range.node_index == index) add_slot_range(expected, range.first, range.last);
    }
    if (get_owned_slots(nodes_[index]) != expected) {
      throw std::runtime_error(
          "the Redis Cluster has moved slots between nodes, so filters could be missed; run the "
          "command again when the resharding or failover has finished");
    }
  }
}

void RedisNodes::require_current_data() {
  if (!slots_.empty()) return;
  RedisConnection& node = nodes_.front();
  const RedisReply info = node.execute_command({"INFO", "replication"});
  if (info.get_error().empty()) {
    if (!info.get_text().contains("master_link_status:down")) return;
    throw std::runtime_error(
        "Redis is a replica whose link to its primary is down, so its data may be stale; copy from "
        "the primary, or promote the replica with REPLICAOF NO ONE");
  }
  if (get_hello_field(node, "role") != "replica") return;
  throw std::runtime_error(std::format(
      "Redis is a replica, and the link to its primary cannot be checked: {}; copy from the "
      "primary, or allow this user to call INFO",
      info.get_error()));
}

}  // namespace bloomsrv::client
