#include <format>

#include "core/filter_internals.hpp"
#include "core/redisbloom/dump.hpp"
#include "core/redisbloom/headers.hpp"
#include "operations/identity.hpp"
#include "pipeline/importer.hpp"
#include "resp/commands.hpp"
#include "resp/filter_command_helpers.hpp"

namespace bloomsrv::resp {

using engine::Family;
using engine::OperationResult;

namespace {

// The iterator of a dump in the native format fits in a JavaScript number. From the lowest bit up,
// it holds the number of chunks sent, a random dump id, and the two flags below.
constexpr std::int64_t chunks_per_dump = 1 << 24;
constexpr std::int64_t last_chunk_flag = std::int64_t{1} << 51;
// RedisBloom's iterators are offsets, which are far smaller.
constexpr std::int64_t native_dump_flag = std::int64_t{1} << 52;

constexpr const char* too_many_transfers_message =
    "ERR 1,000 dumps or loads are already in progress";
constexpr const char* concurrent_load_message =
    "ERR another load of this key is in progress; if it has been abandoned, start again from the "
    "first chunk and send all chunks on one connection";
constexpr const char* interleaved_load_message =
    "ERR the chunk may belong to another unfinished load of this key on this connection; start "
    "again from the first chunk on a new connection, and send one dump at a time";

}  // namespace

/// A LOADCHUNK sequence in progress, in the native format or in RedisBloom's.
class Load {
 public:
  Load(engine::Store& store, std::string_view name) : importer(store, name) {}

  /// A RedisBloom chunk does not identify its dump, so a contended load of such a dump accepts
  /// chunks only from the connection that began it. The native format has chained checksums.
  [[nodiscard]] bool accepts_client(std::uint64_t client_id) const {
    return !redisbloom_converter_ || !is_contended || client_id == last_client_id;
  }

  /// Returns how far the load of the key `name` has got, or std::nullopt unless the dump is
  /// RedisBloom's.
  [[nodiscard]] std::optional<LoadPosition> get_position(const std::string& name) const {
    if (!redisbloom_converter_) return std::nullopt;
    return LoadPosition{name, last_client_id, last_iterator, history_hash};
  }

  /// Whether the chunk can only be the first of a dump.
  static bool is_first_chunk(std::int64_t iterator, std::string_view chunk) {
    return iterator == redisbloom::header_iterator ||
           (iterator % chunks_per_dump == 1 && is_native_format(chunk));
  }

  /// Passes `chunk` to the importer. Throws Error if it is invalid or out of order.
  void add_chunk(Family family, std::int64_t iterator, std::string_view chunk) try {
    const std::int64_t previous_iterator = std::exchange(last_iterator, iterator);
    const auto feed_importer = [&](std::string_view bytes) {
      if (const std::expected fed = importer.feed(bytes); !fed) throw to_error(fed.error());
    };
    if (redisbloom_converter_)
      return redisbloom_converter_->feed_chunk(iterator, chunk, feed_importer);
    if (previous_iterator == 0 && !is_native_format(chunk)) {
      using redisbloom::DumpType;
      std::string file_header;
      redisbloom_converter_.emplace(family == Family::cuckoo ? DumpType::cuckoo : DumpType::bloom,
                                    chunk, file_header);
      return feed_importer(file_header);
    }
    if (previous_iterator != 0 &&
        (iterator | last_chunk_flag) != ((previous_iterator + 1) | last_chunk_flag))
      throw FormatError("a chunk is out of order");
    feed_importer(chunk);
  } catch (const FormatError& error) {
    throw to_error(OperationResult{engine::Status::invalid_file}.with_detail(
        &engine::ResultDetails::text, error.what()));
  }

  engine::Importer importer;
  // These describe the latest chunk.
  std::int64_t last_iterator = 0;
  std::uint64_t last_command_hash = 0;
  std::uint64_t last_client_id = 0;
  /// The chained hash of the commands so far.
  std::uint64_t history_hash = 0;
  /// Whether another connection may be sending a different dump to the key.
  bool is_contended = false;
  /// Whether one connection sent the first chunk twice, perhaps for two dumps with equal headers.
  bool has_repeated_first_chunk = false;

 private:
  static bool is_native_format(std::string_view chunk) { return chunk.starts_with("BLOOMFLT"); }

  std::optional<redisbloom::DumpToFileConverter> redisbloom_converter_;
};

namespace {

std::int64_t parse_iterator(std::string_view text, Family family) {
  const std::int64_t iterator = parse_integer(text).value_or(-1);
  if (iterator < 0 || iterator >= 2 * native_dump_flag) {
    throw Error{family == Family::cuckoo ? "Invalid position"
                                         : "ERR Second argument must be numeric"};
  }
  return iterator;
}

void write_chunk(const Writer& writer, std::int64_t iterator, std::string_view chunk) {
  writer.write_array_header(2);
  writer.write_integer(iterator);
  writer.write_bulk(chunk);
}

constexpr const char* unknown_iterator_message =
    "ERR the iterator is unknown, used or expired; start again from 0";

/// Writes the chunk after `iterator`. If `dump` is null, it is taken from `server.dumps`. It stays
/// there until the client reads past the last chunk, so that the client can retry a request.
void write_native_chunk(const Writer& writer, ServerContext& server, std::string_view name,
                        std::shared_ptr<engine::Export> dump, std::int64_t iterator) try {
  const std::pair id(std::string(name), (iterator & ~last_chunk_flag) / chunks_per_dump);
  if (!dump) dump = server.dumps.take(id);
  if ((iterator & last_chunk_flag) != 0) return write_chunk(writer, 0, "");
  if (!dump) return writer.write_error(unknown_iterator_message);
  const std::optional chunk = dump->get_chunk(iterator % chunks_per_dump);
  if (!server.dumps.put(id, std::move(dump))) return writer.write_error(too_many_transfers_message);
  if (!chunk) return writer.write_error(unknown_iterator_message);
  write_chunk(writer, (iterator + 1) | (chunk->is_last ? last_chunk_flag : 0), chunk->bytes);
} catch (const engine::Export::Cancelled& cancelled) {
  writer.write_error(std::format("ERR {}", cancelled.what()));
}

void queue_scandump(CommandContext& call, Family family) {
  const std::int64_t iterator = parse_iterator(call.arguments[2], family);
  if (iterator >= native_dump_flag) {
    return call.queue_read(
        engine::Lookup{call.arguments[1]},
        [&server = call.server, iterator](const Writer& writer, const OperationResult& result) {
          write_native_chunk(writer, server, result.name, nullptr, iterator);
        });
  }
  call.queue_read(
      engine::ReadDump{call.arguments[1], iterator, family},
      [&server = call.server](const Writer& writer, const OperationResult& result) {
        if (!result.is_ok()) return writer.write_error(to_error(result).text);
        if (!result.details) return writer.write_error(unknown_iterator_message);
        if (!result.details->stream)
          return write_chunk(writer, result.details->next_iterator, result.details->text);
        const auto id = static_cast<std::int64_t>(engine::make_random_seed() % (1 << 27));
        write_native_chunk(writer, server, result.name, result.details->stream,
                           native_dump_flag + id * chunks_per_dump);
      });
}

/// Replies to a chunk that belongs to no load in progress: OK if it is a retry of the last chunk of
/// a finished load, and otherwise an error.
void reply_to_unmatched_chunk(CommandContext& call, std::uint64_t command_hash) {
  call.queue_read(engine::Describe{call.arguments[1]}, [&server = call.server, command_hash](
                                                           const Writer& writer,
                                                           const OperationResult& result) {
    result.is_ok() && server.finished_loads.contains({result.get_filter_info().id, command_hash})
        ? writer.write_status("OK")
        : writer.write_error(
              "ERR the chunk is out of order, or the load has expired; start again from the first");
  });
}

/// Returns whether the filter `name` was loaded by `command_hash` and is unmodified. A repeated
/// single-chunk dump may be a retry, or an attempt to undo later mutations, so OK is correct only
/// if there have been none.
bool is_already_loaded(ServerContext& server, std::string_view name, std::uint64_t command_hash) {
  const engine::EntryPointer entry = server.store.get_catalog().find(name);
  return entry && FilterInternals::get_revision(entry->filter) == 0 &&
         server.finished_loads.contains({entry->id, command_hash});
}

/// One LOADCHUNK command.
struct LoadCommand {
  Family family;
  const std::string& name;
  std::int64_t iterator;
  std::string_view chunk;
  std::uint64_t hash;
  std::uint64_t client_id;
};

/// Records that a load was dropped at `position`, although its client may still send the next
/// chunk.
void record_interrupted_load(ServerContext& server, const std::optional<LoadPosition>& position) {
  if (position) server.interrupted_loads.put(*position, nullptr);
}

/// Returns whether the chunk after `position` could also continue an interrupted load whose earlier
/// chunks were different.
bool is_ambiguous_position(ServerContext& server, const LoadPosition& position) {
  return server.interrupted_loads.has_key_in_range(
      {position.name, position.client_id, position.iterator, 0},
      {position.name, position.client_id, position.iterator, UINT64_MAX},
      [&](const LoadPosition& other) { return other.history_hash != position.history_hash; });
}

/// Returns a new load for a first chunk. `replaced` is the key's unfinished load, or null.
std::shared_ptr<Load> begin_load(ServerContext& server, const std::string& name,
                                 const Load* replaced) {
  if (replaced != nullptr) {
    // The client of a replaced load may still send its remaining chunks.
    server.contended_loads.put(name, nullptr);
    record_interrupted_load(server, replaced->get_position(name));
  }
  auto load = std::make_shared<Load>(server.store, name);
  load->is_contended = replaced != nullptr || server.contended_loads.contains(name);
  return load;
}

/// Throws Error if the chunk may belong to another dump than that of `load`. The load then stays in
/// `server.loads` only if its connection tells its own chunks from the others.
void reject_foreign_chunk(ServerContext& server, const std::shared_ptr<Load>& load,
                          const LoadCommand& command) {
  const std::optional position = load->get_position(command.name);
  const bool repeats_iterator = command.iterator == load->last_iterator;
  if (position && command.client_id == position->client_id) {
    if (!repeats_iterator && !is_ambiguous_position(server, *position)) return;
    server.contended_loads.put(command.name, nullptr);
    record_interrupted_load(server, position);
    throw Error{interleaved_load_message};
  }
  if (!repeats_iterator && load->accepts_client(command.client_id)) return;
  load->is_contended = true;
  server.loads.put(command.name, load);
  throw Error{concurrent_load_message};
}

/// Passes the chunk to `load`, which must not be in `server.loads`. Throws Error.
void add_chunk_to_load(ServerContext& server, Load& load, const LoadCommand& command) {
  const std::optional position = load.get_position(command.name);
  try {
    load.add_chunk(command.family, command.iterator, command.chunk);
  } catch (const Error&) {
    // The load is dropped. If its previous chunk had another sender, that one has not been told.
    const bool is_other_client =
        load.last_client_id != 0 && command.client_id != load.last_client_id;
    if (is_other_client) server.contended_loads.put(command.name, nullptr);
    if (is_other_client || load.is_contended || load.has_repeated_first_chunk)
      record_interrupted_load(server, position);
    throw;
  }
  load.history_hash = hash_item(std::to_string(command.hash), load.history_hash).low;
}

/// Passes the chunk to its key's load, and returns that load if there is one. An incomplete load
/// stays in `server.loads`. Throws Error.
std::shared_ptr<Load> feed_load(ServerContext& server, const LoadCommand& command) {
  const std::string& name = command.name;
  std::shared_ptr<Load> load = server.loads.take(name);
  const bool is_first = Load::is_first_chunk(command.iterator, command.chunk);
  // A client resends a chunk if its reply was lost.
  const bool is_retry =
      load && load->last_command_hash == command.hash && load->accepts_client(command.client_id);
  if (is_first && !is_retry) {
    load = begin_load(server, name, load.get());
  } else if (!load || command.iterator == 0) {
    return nullptr;
  } else if (!is_retry) {
    reject_foreign_chunk(server, load, command);
  } else if (is_first && command.client_id == load->last_client_id) {
    load->has_repeated_first_chunk = true;
  }
  if (!is_retry) add_chunk_to_load(server, *load, command);
  load->last_command_hash = command.hash;
  load->last_client_id = command.client_id;
  if (!load->importer.is_complete() && !server.loads.put(name, load))
    throw Error{too_many_transfers_message};
  return load;
}

void queue_loadchunk(CommandContext& call, Family family) {
  const std::string name(require_valid_name(call.arguments[1]));
  const std::int64_t iterator = parse_iterator(call.arguments[2], family);
  // Checks the scope early: no operation is queued before the last chunk, and clients share loads.
  if (!call.pipeline.get_scope().contains(name)) throw to_error({engine::Status::forbidden, name});
  const std::string_view chunk = call.arguments[3];
  const bool is_first = Load::is_first_chunk(iterator, chunk);
  const std::uint64_t command_hash = hash_item(chunk, hash_item(name, iterator).low).low;
  const std::lock_guard lock(
      call.server.load_mutexes[std::hash<std::string>()(name) % call.server.load_mutexes.size()]);
  const std::shared_ptr<Load> load =
      feed_load(call.server, {family, name, iterator, chunk, command_hash, call.client.id});
  if (!load) return reply_to_unmatched_chunk(call, command_hash);
  if (!load->importer.is_complete()) {
    if (!is_first) return call.queue_status_reply("OK");
    // A replica that is catching up would reject the last chunk, whereas a read waits for the
    // catch-up.
    return call.queue_read(
        engine::CountFilters{},
        [](const Writer& writer, const OperationResult&) { writer.write_status("OK"); });
  }
  std::expected mutation = load->importer.finish(engine::Import::IfPresent::reject);
  if (!mutation) throw to_error(mutation.error());
  // If `finished_loads` is full, only a retry of this command would fail.
  call.server.finished_loads.put({mutation->id, command_hash}, nullptr);
  call.queue_operation(std::move(*mutation), [&server = call.server, load, is_first, command_hash,
                                              reply = make_create_reply(call, family)](
                                                 const OperationResult& result, std::string& out) {
    if (is_first && result.status == engine::Status::name_in_use &&
        is_already_loaded(server, result.name, command_hash)) {
      return Writer{out, false}.write_status("OK");
    }
    reply(result, out);
  });
}

}  // namespace

void handle_bf_scandump(CommandContext& call) { queue_scandump(call, Family::bloom); }
void handle_cf_scandump(CommandContext& call) { queue_scandump(call, Family::cuckoo); }
void handle_bf_loadchunk(CommandContext& call) { queue_loadchunk(call, Family::bloom); }
void handle_cf_loadchunk(CommandContext& call) { queue_loadchunk(call, Family::cuckoo); }

void handle_bf_debug(CommandContext& call) {
  call.queue_read(engine::Describe{call.arguments[1], engine::Describe::layers, Family::bloom},
                  [](const Writer& writer, const OperationResult& result) {
                    if (!result.is_ok()) return writer.write_error(to_error(result).text);
                    const auto& layers = result.get_filter_info().layers;
                    const FilterStats& stats = result.get_filter_info().stats;
                    writer.write_array_header(1 + layers.size());
                    writer.write_bulk(std::format("size:{}", stats.inserted));
                    for (const auto& [shape, inserted] : layers) {
                      // The size of a shape is rounded up to a multiple of the cache line size.
                      const std::uint64_t bytes = std::min(shape.size_bytes(), stats.size_bytes);
                      writer.write_bulk(std::format(
                          "bytes:{} bits:{} hashes:{} hashwidth:128 capacity:{} size:{}", bytes,
                          8 * bytes, shape.hash_count, shape.capacity, inserted));
                    }
                  });
}

}  // namespace bloomsrv::resp
