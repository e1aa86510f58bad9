#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <deque>
#include <functional>

#include "engine/reads.hpp"
#include "net/limits.hpp"
#include "resp/commands.hpp"
#include "resp/pattern.hpp"

namespace bloomsrv::resp {
namespace {

using engine::KeyPattern;
using engine::ListedFilter;
using engine::OperationResult;
using engine::Status;
using engine::Store;

std::string_view get_type_name(Kind kind) {
  return kind == Kind::cuckoo ? "MBbloomCF" : "MBbloom--";
}

// The maximum number of names that are listed in one turn.
constexpr std::size_t page_size = 4096;
// Matching takes time in proportion to the names' length, so a turn ends after this many bytes.
constexpr std::size_t max_name_bytes_per_turn = 256 << 10;
// KEYS replies in one turn if there are fewer filters than this.
constexpr std::size_t first_keys_page_size = max_name_bytes_per_turn / engine::max_key_bytes;

/// Queues `KeyOperation{key}` for each key as one transaction, and replies with the number of
/// operations that succeeded.
template <typename KeyOperation>
void queue_key_count(CommandContext& call) {
  struct KeyCount {
    std::uint64_t count = 0;
    std::optional<Error> error;
  };
  const auto key_count = std::make_shared<KeyCount>();
  const std::vector names(call.arguments.begin() + 1, call.arguments.end());
  call.pipeline.begin_transaction();
  for (const std::string_view name : names) {
    call.queue_operation(KeyOperation{name},
                         [counter = key_count.get()](const OperationResult& result, std::string&) {
                           if (result.is_ok()) {
                             ++counter->count;
                           } else if (result.status != Status::not_found) {
                             counter->error = to_error(result);
                           }
                         });
  }
  call.pipeline.end_transaction();
  call.queue_reply([key_count](const Writer& writer) {
    key_count->error ? writer.write_error(key_count->error->text)
                     : writer.write_integer(key_count->count);
  });
}

/// Returns the number of leading filters in `page` to match in one turn: at least 1, unless `page`
/// is empty.
std::size_t get_turn_filter_count(std::span<const ListedFilter> page) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < page.size() && bytes < max_name_bytes_per_turn; ++count)
    bytes += page[count].name.size();
  return count;
}

/// Appends each key in `page` that matches `pattern` as a bulk string, and returns their number.
std::size_t append_matches(std::span<const ListedFilter> page, const KeyPattern& pattern,
                           std::string& out) {
  std::size_t match_count = 0;
  for (const ListedFilter& filter : page) {
    const std::string key = engine::name_to_key(filter.name);
    if (!pattern.matches(key)) continue;
    Writer{out, false}.write_bulk(key);
    ++match_count;
  }
  return match_count;
}

void write_matches(const Writer& writer, std::span<const ListedFilter> page,
                   const KeyPattern& pattern) {
  std::string keys;
  writer.write_array_header(append_matches(page, pattern, keys));
  writer.out += keys;
}

/// The reply to a KEYS that takes several turns. The array's length comes first, so it collects all
/// the matches before it sends any.
class KeysReply {
 public:
  KeysReply(ServerContext& server, const engine::Pipeline& pipeline, engine::Scope scope,
            KeyPattern pattern)
      : store_(server.store),
        scope_(scope),
        pattern_(std::move(pattern)),
        reservation_(server.listing_budget, pipeline) {}

  StreamState run_turn(std::string& out) {
    return is_complete_ ? send_chunk(out) : collect_page(out);
  }

 private:
  // A reply up to this size needs no reservation.
  static constexpr std::size_t max_unreserved_bytes = 64 << 10;

  struct Matches {
    std::deque<std::string> chunks;
    std::size_t count = 0;
    std::size_t bytes = 0;
    /// The last name that has been examined.
    std::string cursor;
  };

  StreamState collect_page(std::string& out) {
    if (needs_reservation_ && !reservation_.acquire_or_wait()) return StreamState::waiting;
    const std::vector page =
        engine::to_listed_filters(scope_.list(store_, matches_.cursor, page_limit_));
    if (store_.get_catalog().get_generation() != generation_) {
      Writer{out, false}.write_error(to_error({Status::replica_stale}).text);
      return StreamState::finished;
    }
    const std::size_t count = get_turn_filter_count(page);
    std::string chunk;
    matches_.count += append_matches(std::span(page).first(count), pattern_, chunk);
    matches_.bytes += chunk.size();
    chunk.shrink_to_fit();
    if (!chunk.empty()) matches_.chunks.push_back(std::move(chunk));
    needs_reservation_ |= matches_.bytes > max_unreserved_bytes;
    if (needs_reservation_ && !reservation_.acquire_or_wait()) {
      // Any number of clients can be waiting, so each frees its matches and starts again later.
      matches_ = {};
      return StreamState::waiting;
    }
    is_complete_ = count == page.size() && count < page_limit_;
    if (is_complete_) {
      Writer{out, false}.write_array_header(matches_.count);
      return send_chunk(out);
    }
    matches_.cursor = page[count - 1].name;
    page_limit_ = std::min(page_size, 2 * count);
    return StreamState::more;
  }

  StreamState send_chunk(std::string& out) {
    if (!matches_.chunks.empty()) {
      out += matches_.chunks.front();
      matches_.bytes -= matches_.chunks.front().size();
      matches_.chunks.pop_front();
    }
    if (needs_reservation_) reservation_.resize(matches_.bytes);
    return matches_.chunks.empty() ? StreamState::finished : StreamState::more;
  }

  const Store& store_;
  const engine::Scope scope_;
  const KeyPattern pattern_;
  const std::uint64_t generation_ = store_.get_catalog().get_generation();
  ListingReservation reservation_;
  Matches matches_;
  std::size_t page_limit_ = first_keys_page_size;
  bool needs_reservation_ = false;
  bool is_complete_ = false;
};

// A cursor is the first 48 bits of an id, so it needs no state and fits in a JavaScript number.
constexpr std::int64_t cursor_end = std::int64_t{1} << 48;

// Extra ids to list, because a page must not end between ids that share a cursor. In practice,
// eight ids never share one.
constexpr std::size_t extra_id_count = 8;

std::uint64_t get_cursor(const ListedFilter& filter) {
  return boost::endian::load_big_u48(filter.id.data());
}

void write_scan_page(const Writer& writer, std::vector<ListedFilter> page, std::size_t count,
                     const KeyPattern& pattern, std::optional<std::string_view> type) {
  count = std::min(count, get_turn_filter_count(page));
  while (count < page.size() && get_cursor(page[count]) == get_cursor(page[count - 1])) ++count;
  writer.write_array_header(2);
  writer.write_bulk(std::to_string(count < page.size() ? get_cursor(page[count]) : 0));
  page.resize(std::min(count, page.size()));
  if (type)
    std::erase_if(page, [&](const ListedFilter& filter) {
      return !equals_ignore_case(*type, get_type_name(filter.kind));
    });
  write_matches(writer, page, pattern);
}

}  // namespace

void handle_del(CommandContext& call) { queue_key_count<engine::Delete>(call); }
void handle_exists(CommandContext& call) { queue_key_count<engine::Describe>(call); }

void handle_type(CommandContext& call) {
  call.queue_read(
      engine::Describe{call.arguments[1]}, [](const Writer& writer, const OperationResult& result) {
        writer.write_status(result.is_ok() ? get_type_name(result.get_filter_info().settings.kind)
                                           : "none");
      });
}

void handle_keys(CommandContext& call) {
  // In a transaction, KEYS lists all filters atomically.
  const bool is_in_exec = call.client.is_in_exec;
  const std::size_t limit = is_in_exec ? SIZE_MAX / 8 : first_keys_page_size;
  KeyPattern pattern = parse_pattern(call.arguments[1]);
  call.client.needs_listing_budget |= is_in_exec && call.server.store.size() > first_keys_page_size;
  call.queue_read(engine::List{limit}, [pattern = std::move(pattern), limit, &server = call.server,
                                        &pipeline = call.pipeline,
                                        scope = call.pipeline.get_scope(),
                                        &reply_stream = call.stream](
                                           const Writer& writer, const OperationResult& result) {
    // Only a transaction can exceed this limit before the connection enforces it.
    if (writer.out.size() > net::Limits().max_client_unread_bytes) {
      return writer.write_error("ERR the replies to this transaction exceed the limit of 256 MiB");
    }
    const std::vector<ListedFilter>& page = result.details->list;
    if (page.size() < limit) return write_matches(writer, page, pattern);
    reply_stream = std::bind_front(&KeysReply::run_turn,
                                   std::make_shared<KeysReply>(server, pipeline, scope, pattern));
  });
}

void handle_scan(CommandContext& call) {
  const std::span arguments = call.arguments;
  const std::int64_t cursor = parse_integer(arguments[1]).value_or(-1);
  if (cursor < 0 || cursor >= cursor_end) throw Error{"ERR invalid cursor"};
  if (arguments.size() % 2 != 0) throw Error{"ERR syntax error"};
  std::string_view pattern = "*";
  std::int64_t count = 10;
  std::optional<std::string_view> type;
  for (std::size_t i = 2; i < arguments.size(); i += 2) {
    if (equals_ignore_case(arguments[i], "match")) {
      pattern = arguments[i + 1];
    } else if (equals_ignore_case(arguments[i], "type")) {
      type = arguments[i + 1];
    } else {
      count = equals_ignore_case(arguments[i], "count")
                  ? parse_integer(arguments[i + 1]).value_or(0)
                  : 0;
      if (count < 1) throw Error{"ERR syntax error"};
    }
  }
  FilterId first_id{};
  boost::endian::store_big_u48(first_id.data(), cursor);
  const std::size_t size = std::min<std::size_t>(count, page_size);
  call.queue_read(engine::List{size + extra_id_count, first_id},
                  [size, type, compiled_pattern = parse_pattern(pattern)](
                      const Writer& writer, const OperationResult& result) {
                    write_scan_page(writer, result.details->list, size, compiled_pattern, type);
                  });
}

void handle_dbsize(CommandContext& call) {
  call.queue_read(engine::CountFilters{}, [](const Writer& writer, const OperationResult& result) {
    writer.write_integer(result.details->filter_count);
  });
}

void handle_flush(CommandContext& call) {
  const std::span arguments = call.arguments;
  if (arguments.size() > 2 || (arguments.size() == 2 && !equals_ignore_case(arguments[1], "sync") &&
                               !equals_ignore_case(arguments[1], "async"))) {
    throw Error{"ERR syntax error"};
  }
  call.queue_operation(engine::DeleteAll{}, call.make_status_reply());
}

void handle_memory(CommandContext& call) {
  if (!equals_ignore_case(call.arguments[1], "usage"))
    throw make_unknown_subcommand_error(call.arguments[1]);
  if (call.arguments.size() < 3) throw make_arity_error("memory|usage");
  call.convert_keys_to_names(2, 3);
  call.queue_read(engine::Describe{call.arguments[2], engine::Describe::stats},
                  [](const Writer& writer, const OperationResult& result) {
                    result.is_ok() ? writer.write_integer(result.get_filter_info().stats.size_bytes)
                                   : writer.write_null();
                  });
}

}  // namespace bloomsrv::resp
