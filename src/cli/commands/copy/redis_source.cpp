// Reads RedisBloom's filters concurrently with their writers.
//
// Adds only set bits, so the layers that a Bloom filter's header lists hold all that it held then,
// whenever they are read. A cuckoo filter moves its entries, so it must be read in one transaction,
// or be shown not to have changed meanwhile.

#include <algorithm>
#include <cassert>
#include <deque>
#include <format>
#include <map>
#include <numeric>
#include <ranges>
#include <thread>

#include "cli/commands/copy/redis_address.hpp"
#include "cli/io/interruption.hpp"
#include "core/redisbloom/dump.hpp"
#include "core/redisbloom/headers.hpp"
#include "operations/names.hpp"

namespace bloomsrv::cli {
namespace {

using namespace std::chrono_literals;
using client::RedisConnection;
using client::RedisReply;
using engine::FilterSink;
using redisbloom::DumpType;

constexpr std::size_t keys_per_round_trip = 500;
// The maximum total size of the filters whose chunks are requested in one pipeline.
constexpr std::uint64_t max_pipelined_bytes = 32 << 20;
constexpr int max_attempts = 6;

/// The key of a filter, and the node that holds it.
struct RedisKey {
  [[nodiscard]] std::string get_filter_name() const { return engine::key_to_name(bytes); }
  [[nodiscard]] bool is_cuckoo() const { return type == DumpType::cuckoo; }
  void request_chunk(std::int64_t iterator) const {
    node->send({is_cuckoo() ? "CF.SCANDUMP" : "BF.SCANDUMP", bytes, std::to_string(iterator)});
  }

  std::string bytes;
  DumpType type;
  RedisConnection* node;
};

/// Returns true if `reply` means that the key was deleted or now has another type.
bool is_key_missing(const RedisReply& reply) {
  return reply.get_error() == "ERR not found" || reply.get_error().starts_with("WRONGTYPE");
}

/// A parsed SCANDUMP reply. `bytes` points into `reply`.
struct DumpChunk {
  /// A missing key yields the iterator 0, like the end of a dump.
  explicit DumpChunk(const RedisReply& scandump_reply) : reply(scandump_reply) {
    if (is_key_missing(reply)) return;
    const std::vector fields = reply.get_array(2);
    iterator = fields[0].get_integer();
    bytes = fields[1].get_text();
  }

  RedisReply reply;
  std::int64_t iterator = 0;
  std::string_view bytes;
};

/// One attempt to read one filter.
class DumpAttempt {
 public:
  static void request_header(const RedisKey& key) {
    key.request_chunk(0);
    key.node->send({"PTTL", key.bytes});
  }

  /// Receives the replies to `request_header`.
  explicit DumpAttempt(const RedisKey& source) : key(source), header(source.node->receive()) {
    const std::int64_t pttl_ms = key.node->receive().get_integer();
    ttl_ms_ = pttl_ms < 0 ? never : pttl_ms;
    try {
      if (header.iterator == redisbloom::header_iterator)
        converter_.emplace(key.type, header.bytes, file_header_);
    } catch (const FormatError& error) {
      error_message = error.what();
    }
  }

  /// Returns the total size of the layers, or std::nullopt unless the dump is in RedisBloom's
  /// format.
  [[nodiscard]] std::optional<std::uint64_t> get_size_bytes() const {
    if (!converter_) return std::nullopt;
    const std::vector sizes = converter_->get_layer_sizes();
    return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0});
  }

  /// Returns true if the source is a bloomsrv that has begun a dump in its own format, which it
  /// retains until the dump has been read.
  [[nodiscard]] bool is_open_at_source() const {
    return header.iterator > redisbloom::header_iterator;
  }

  /// Pipelines the requests for all chunks, and then for the header again. REQUIRES:
  /// `get_size_bytes()` has a value.
  void request_all_chunks() {
    assert(converter_.has_value());
    if (key.is_cuckoo()) key.node->send({"MULTI"});
    std::int64_t iterator = redisbloom::header_iterator;
    for (const std::uint64_t size : converter_->get_layer_sizes()) {
      for (std::uint64_t offset = 0; offset < size;
           offset += redisbloom::chunk_bytes, ++requested_count_)
        key.request_chunk(iterator + static_cast<std::int64_t>(offset));
      iterator += static_cast<std::int64_t>(size);
    }
    key.request_chunk(0);
    if (key.is_cuckoo()) key.node->send({"EXEC"});
  }

  /// Receives the replies to `request_all_chunks`, and sends the filter to `sink`. Returns false,
  /// with no filter completed in `sink`, if concurrent writes made the dump inconsistent.
  bool receive_all_chunks(FilterSink& sink) {
    std::vector<RedisReply> replies;
    while (replies.size() < requested_count_ + (key.is_cuckoo() ? 3 : 1))
      replies.push_back(key.node->receive());
    if (key.is_cuckoo()) replies = replies.back().get_array(requested_count_ + 1);
    if (!is_continued_by(DumpChunk(replies.back()))) return false;
    auto next = replies.begin();
    return convert_chunks(
        sink, [&] { return DumpChunk(next + 1 != replies.end() ? *next++ : *next); },
        [] { return true; });
  }

  /// Like `receive_all_chunks`, but with one round trip for each chunk. REQUIRES: a cuckoo filter's
  /// key was WATCHed before its header was read.
  bool stream_chunks(FilterSink& sink) {
    if (header.iterator == 0) return send_empty_filter(sink);
    if (!converter_) return forward_chunks(sink);
    const auto next_chunk = [&] {
      key.request_chunk(converter_->get_iterator());
      return DumpChunk(key.node->receive());
    };
    return convert_chunks(sink, next_chunk, [&] {
      if (key.is_cuckoo()) {
        key.node->execute_command({"MULTI"}).require_success();
        const RedisReply result = key.node->execute_command({"EXEC"});
        result.require_success();
        return !result.is_null();
      }
      key.request_chunk(0);
      return is_continued_by(DumpChunk(key.node->receive()));
    });
  }

  const RedisKey& key;
  const DumpChunk header;
  /// The reason why the header is invalid, or empty.
  std::string error_message;

 private:
  /// Returns true if the re-read header `later` shows that the chunks read since `header` are
  /// usable.
  [[nodiscard]] bool is_continued_by(const DumpChunk& later) const try {
    using redisbloom::BloomHeader;
    using redisbloom::CuckooHeader;
    if (key.is_cuckoo())
      return CuckooHeader::parse(later.bytes).layers == CuckooHeader::parse(header.bytes).layers;
    return BloomHeader::parse(later.bytes).is_extension_of(BloomHeader::parse(header.bytes));
  } catch (const FormatError&) {
    return false;
  }

  /// Converts the chunks from `next_chunk` to a filter file in `sink`. Drops the filter, and
  /// returns false, if a chunk is out of sequence or `is_consistent` returns false.
  template <typename NextChunk, typename IsConsistent>
  bool convert_chunks(FilterSink& sink, NextChunk next_chunk, IsConsistent is_consistent) {
    sink.begin_filter(key.get_filter_name(), ttl_ms_);
    sink.write_data(file_header_);
    while (!converter_->is_complete()) {
      const DumpChunk chunk = next_chunk();
      if (!converter_->is_next_chunk(chunk.iterator, chunk.bytes.size())) break;
      converter_->feed_chunk(chunk.iterator, chunk.bytes,
                             [&](std::string_view file_bytes) { sink.write_data(file_bytes); });
    }
    const bool is_done = converter_->is_complete() && is_consistent();
    is_done ? sink.end_filter() : sink.drop_filter();
    return is_done;
  }

  /// Sends an empty cuckoo filter with the shape from CF.INFO, because RedisBloom has no dump for
  /// one.
  bool send_empty_filter(FilterSink& sink) {
    std::map<std::string_view, std::int64_t> stats;
    const RedisReply reply = key.node->execute_command({"CF.INFO", key.bytes});
    if (is_key_missing(reply)) return false;
    const std::vector info = reply.get_array();
    for (std::size_t i = 0; i + 1 < info.size(); i += 2)
      stats[info[i].get_text()] = info[i + 1].get_integer();
    const redisbloom::CuckooShape shape{static_cast<std::uint64_t>(stats["Number of buckets"]),
                                        static_cast<std::uint64_t>(stats["Bucket size"])};
    converter_.emplace(key.type, redisbloom::CuckooHeader::encode_empty(shape), file_header_);
    sink.begin_filter(key.get_filter_name(), ttl_ms_);
    sink.write_data(file_header_);
    const std::string zeros(std::min<std::uint64_t>(shape.get_size_bytes(), 1 << 20), '\0');
    for (std::uint64_t remaining_bytes = shape.get_size_bytes(); remaining_bytes != 0;) {
      const std::string_view chunk = std::string_view(zeros).substr(0, remaining_bytes);
      converter_->feed_chunk(converter_->get_iterator() + std::ssize(chunk), chunk,
                             [&](std::string_view file_bytes) { sink.write_data(file_bytes); });
      remaining_bytes -= chunk.size();
    }
    sink.end_filter();
    return true;
  }

  /// Forwards the chunks from a bloomsrv's Redis port, which already form a filter file.
  bool forward_chunks(FilterSink& sink) const {
    sink.begin_filter(key.get_filter_name(), ttl_ms_);
    for (DumpChunk chunk = header; chunk.iterator != 0;) {
      sink.write_data(chunk.bytes);
      key.request_chunk(chunk.iterator);
      const RedisReply reply = key.node->receive();
      // A dump expires if the filters before it take minutes.
      if (reply.get_error().starts_with("ERR the iterator is unknown")) {
        sink.drop_filter();
        return false;
      }
      chunk = DumpChunk(reply);
    }
    sink.end_filter();
    return true;
  }

  Time ttl_ms_;
  std::string file_header_;
  std::optional<redisbloom::DumpToFileConverter> converter_;
  std::size_t requested_count_ = 0;
};

/// Reads the filters of a Redis or a Redis Cluster. The constructor lists their keys.
class RedisSource final : public CopySource {
 public:
  RedisSource(const Location& location, const std::string& pattern, OmissionLog& omissions)
      : nodes_(resolve_redis_address(location)), omissions_(omissions) {
    nodes_.require_current_data();
    nodes_.require_stable_slots();
    for (RedisConnection& node : nodes_.get_nodes()) list_keys(node, pattern);
    // A key that migrates after this check gets a redirect, which is an error.
    nodes_.require_stable_slots();
    // SCAN may give a key twice.
    const auto identity = [](const RedisKey& key) { return std::tie(key.node, key.bytes); };
    std::ranges::sort(keys_, {}, identity);
    keys_.erase(std::unique(keys_.begin(), keys_.end(),
                            [&](const RedisKey& a, const RedisKey& b) {
                              return identity(a) == identity(b);
                            }),
                keys_.end());
  }

  [[nodiscard]] bool is_redis() const override { return true; }

  std::vector<std::string> list_names() override {
    std::vector<std::string> names;
    names.reserve(keys_.size());
    for (const RedisKey& key : keys_) names.push_back(key.get_filter_name());
    std::ranges::sort(names);
    return names;
  }

  void send_filters(FilterSink& sink) override {
    for (const auto group : keys_ | std::views::chunk(keys_per_round_trip)) send_group(group, sink);
    nodes_.require_current_data();
  }

 private:
  void list_keys(RedisConnection& node, const std::string& pattern) {
    std::string cursor = "0";
    do {
      throw_if_interrupted();
      const std::vector page =
          node.execute_command({"SCAN", cursor, "MATCH", pattern, "COUNT", "1000"}).get_array(2);
      cursor = page[0].get_text();
      const std::vector keys = page[1].get_array();
      for (const RedisReply& key : keys) node.send({"TYPE", key.get_text()});
      for (const RedisReply& key : keys) classify_key(node, key.get_text(), node.receive());
    } while (cursor != "0");
  }

  /// Adds `key` to `keys_` if its TYPE `reply` is a supported filter, and otherwise records an
  /// omission.
  void classify_key(RedisConnection& node, std::string_view key, const RedisReply& reply) {
    const std::string display_name = key.size() <= engine::max_key_bytes
                                         ? engine::key_to_name(key)
                                         : engine::key_to_name(key.substr(0, 60)) + "...";
    if (!reply.get_error().empty())
      return omissions_.record_failed(display_name,
                                      std::format("Redis answered: {}", reply.get_error()));
    const std::string_view type = reply.get_text();
    if (type == "bloomfltr") {
      omissions_.record_failed(
          display_name,
          "its type is valkey-bloom's bloomfltr, whose format is not supported; "
          "rebuild it from its items with bloomsrv load");
    } else if (type != redis_bloom_type && type != redis_cuckoo_type) {
      omissions_.record_skipped(display_name, type == "none" ? "the key no longer exists"
                                                             : std::format("its type is {}", type));
    } else if (key.contains(temporary_key_marker)) {
      omissions_.record_skipped(display_name, "it is an unfinished copy, and will expire");
    } else if (key.empty() || key.size() > engine::max_key_bytes) {
      omissions_.record_failed(display_name, "a key must be 1 to 1024 bytes");
    } else {
      keys_.push_back({std::string(key),
                       type == redis_cuckoo_type ? DumpType::cuckoo : DumpType::bloom, &node});
    }
  }

  /// Sends the filters of `keys` to `sink`. Small filters share round trips, and the others are
  /// read one by one.
  void send_group(std::span<const RedisKey> keys, FilterSink& sink) {
    for (const RedisKey& key : keys) DumpAttempt::request_header(key);
    std::deque<DumpAttempt> dumps(keys.begin(), keys.end());
    std::vector<DumpAttempt*> requested_dumps;
    std::vector<const RedisKey*> remaining_keys;
    std::uint64_t bytes = 0;
    const auto receive_requested = [&] {
      for (DumpAttempt* dump : std::exchange(requested_dumps, {})) {
        if (!dump->receive_all_chunks(sink)) remaining_keys.push_back(&dump->key);
      }
      bytes = 0;
    };
    for (DumpAttempt& dump : dumps) {
      if (dump.is_open_at_source()) {
        receive_requested();
        if (dump.stream_chunks(sink)) continue;
      }
      const std::optional size = dump.get_size_bytes();
      if (!size || *size > max_pipelined_bytes) {
        remaining_keys.push_back(&dump.key);
        continue;
      }
      if (bytes + *size > max_pipelined_bytes) receive_requested();
      dump.request_all_chunks();
      requested_dumps.push_back(&dump);
      bytes += *size;
    }
    receive_requested();
    for (const RedisKey* key : remaining_keys) send_with_retries(*key, sink);
  }

  /// Reads one filter, with up to `max_attempts` attempts and exponential backoff.
  void send_with_retries(const RedisKey& key, FilterSink& sink) {
    for (int attempt = 0; attempt < max_attempts; ++attempt) {
      std::this_thread::sleep_for(100ms * ((1 << attempt) - 1));
      throw_if_interrupted();
      key.node->execute_command({"UNWATCH"});
      const RedisReply watch_reply = key.node->execute_command({"WATCH", key.bytes});
      DumpAttempt::request_header(key);
      DumpAttempt dump(key);
      if (is_key_missing(dump.header.reply))
        return omissions_.record_skipped(key.get_filter_name(), "the key no longer exists");
      if (!dump.error_message.empty())
        return omissions_.record_failed(key.get_filter_name(), dump.error_message);
      // A Redis may split chunks at other offsets than requested, so the attempts alternate between
      // both methods.
      const std::optional size = dump.get_size_bytes();
      const bool is_pipelined = size && *size <= max_pipelined_bytes && attempt % 2 == 0;
      if (is_pipelined) {
        key.node->execute_command({"UNWATCH"});
        dump.request_all_chunks();
      } else if (key.is_cuckoo() && size) {
        watch_reply.require_success();
      }
      const bool is_done = is_pipelined ? dump.receive_all_chunks(sink) : dump.stream_chunks(sink);
      key.node->execute_command({"UNWATCH"});
      if (is_done) return;
    }
    omissions_.record_failed(
        key.get_filter_name(),
        "it kept changing while it was read; pause its writers and copy it again");
  }

  client::RedisNodes nodes_;
  OmissionLog& omissions_;
  std::vector<RedisKey> keys_;
};

}  // namespace

std::unique_ptr<CopySource> open_redis_source(const Location& location, const std::string& pattern,
                                              OmissionLog& omissions) {
  return std::make_unique<RedisSource>(location, pattern, omissions);
}

}  // namespace bloomsrv::cli
