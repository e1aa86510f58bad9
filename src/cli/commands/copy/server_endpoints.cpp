#include <algorithm>
#include <cassert>
#include <format>
#include <nlohmann/json.hpp>
#include <set>

#include "bloomsrv/filter_file.hpp"
#include "cli/commands/copy/endpoints.hpp"
#include "cli/io/interruption.hpp"
#include "operations/names.hpp"

namespace bloomsrv::cli {
namespace {

using client::Connection;
using Json = nlohmann::ordered_json;

// The minimum size of each HTTP chunk of a restore, except the last.
constexpr std::size_t request_chunk_bytes = 128 << 10;
// With --replace or --merge, a new restore starts after this many bytes, so that the server never
// holds two copies of many filters.
constexpr std::uint64_t max_restore_bytes = 32 << 20;

client::Response send_get_request(const client::Address& address, const std::string& target,
                                  const std::function<void(std::string_view)>& on_body_chunk = {}) {
  Connection connection(address.server);
  connection.send({"GET", target});
  return connection.receive(on_body_chunk);
}

Json parse_json_body(client::Response response) {
  Json body = Json::parse(std::move(response).require_success().body, nullptr, false);
  if (!body.is_structured()) throw std::runtime_error("the server is not a bloomsrv");
  return body;
}

Json get_json(const client::Address& address, const std::string& target) {
  return parse_json_body(send_get_request(address, target));
}

std::string get_filter_path(client::Address address, std::string_view name) {
  address.name = name;
  return address.get_filter_path();
}

using FilterVisitor = std::function<void(const std::string& name, const Json& description)>;

/// Calls `visit` for each existing filter that `address` covers, in the order of their names.
void for_each_filter(const client::Address& address, const FilterVisitor& visit) {
  if (!address.name.empty()) {
    client::Response response = send_get_request(address, address.get_filter_path());
    if (response.status != 404) visit(address.name, parse_json_body(std::move(response)));
    return;
  }
  constexpr std::size_t page_size = 10'000;
  for (std::string after;;) {
    throw_if_interrupted();
    const Json page =
        get_json(address, std::format("{}/filters?limit={}&after={}", address.prefix, page_size,
                                      client::encode_url_component(after)));
    for (const Json& filter : page) visit(after = filter.at("name"), filter);
    if (page.size() < page_size) return;
  }
}

/// Reads one filter's export, or a backup of the matching filters, from a bloomsrv.
class ServerSource final : public CopySource {
 public:
  ServerSource(client::Address address, std::string pattern)
      : address_(std::move(address)), pattern_(std::move(pattern)) {
    if (is_single_filter() && pattern_ != "*")
      throw std::invalid_argument(
          "--match selects among a server's filters, and FROM is one filter");
  }

  [[nodiscard]] bool is_single_filter() const override { return !address_.name.empty(); }

  std::vector<std::string> list_names() override {
    if (is_single_filter()) return {address_.name};
    std::vector<std::string> matching;
    for_each_filter(address_, [&](const std::string& name, const Json&) {
      if (engine::matches_pattern(pattern_, engine::name_to_key(name))) matching.push_back(name);
    });
    return matching;
  }

  void send_filters(engine::FilterSink& sink) override try {
    if (is_single_filter()) {
      const Json ttl = get_json(address_, address_.get_filter_path()).at("ttl_seconds");
      sink.begin_filter(address_.name, ttl.is_null() ? never : 1000 * ttl.get<Time>());
      send_get_request(address_, address_.get_filter_path() + "/export", [&](auto bytes) {
        sink.write_data(bytes);
      }).require_success();
      return sink.end_filter();
    }
    engine::BackupReader backup(sink);
    send_get_request(address_,
                     address_.prefix + "/backup?match=" + client::encode_url_component(pattern_),
                     [&](auto bytes) { backup.feed(bytes); })
        .require_success();
    static_cast<void>(backup.finish());
  } catch (const FormatError& error) {
    throw std::runtime_error(std::format("the server sent invalid data: {}", error.what()));
  }

 private:
  const client::Address address_;
  const std::string pattern_;
};

/// Throws if the copy must not start.
void check_server_destination(const client::Address& address, const CopyOptions& options,
                              CopySource& source) {
  if (!address.name.empty()) require_single_filter(source);
  if (options.if_present != IfPresent::reject) return source.verify_integrity();
  if (!address.name.empty()) {
    // The restore rejects an existing name too, so a token without the right `read` is no error.
    if (send_get_request(address, address.get_filter_path()).status == 200)
      reject_existing_names({address.name}, options);
    return;
  }
  std::vector<std::string> existing;
  std::optional<std::vector<std::string>> source_names;
  for_each_filter(address, [&](const std::string& name, const Json&) {
    // The filter of a two-tier lookup is listed, and is in no backup.
    if (name.starts_with("source:")) return;
    if (!source_names) source_names = source.list_names();
    if (std::ranges::binary_search(*source_names, name)) existing.push_back(name);
  });
  reject_existing_names(existing, options);
}

/// Writes filters to a bloomsrv with PUT /restore. Without --replace or --merge there is one
/// restore, so the copy is atomic.
class ServerDestination final : public CopyDestination {
 public:
  ServerDestination(client::Address address, const CopyOptions& options, OmissionLog& omissions)
      : address_(std::move(address)), options_(options), omissions_(omissions) {}

  void prepare(CopySource& source) override {
    check_server_destination(address_, options_, source);
    is_from_redis_ = source.is_redis();
  }

  void begin_filter(std::string_view name, Time ttl_ms) override {
    if (!writer_) begin_request();
    name_ = address_.name.empty() ? name : address_.name;
    writer_->begin_filter(name_, ttl_ms);
  }
  void write_data(std::string_view bytes) override {
    writer_->write_data(bytes);
    if (send_buffer_.size() >= request_chunk_bytes) flush_send_buffer();
  }
  void drop_filter() override { writer_->drop_filter(); }
  void end_filter() override {
    if (options_.if_present != IfPresent::reject && sent_bytes_ >= max_restore_bytes)
      finish_request();
  }

  void finish() override { finish_request(); }

 private:
  void finish_request() {
    if (!writer_) return;
    writer_->finish();
    writer_.reset();
    flush_send_buffer();
    client::Response response = commit_restore();
    const Json reply = Json::parse(response.body, nullptr, false);
    if (!reply.contains("not_merged"))
      return static_cast<void>(std::move(response).require_success());
    for (const Json& filter : reply["not_merged"]) {
      const std::string name = filter.at("name");
      omissions_.record_failed(name, filter.at("error").get<std::string>());
    }
  }

  /// Ends the request body, and returns the response. The server may apply the restore from here
  /// on.
  client::Response commit_restore() try {
    assert(send_buffer_.empty());
    flush_send_buffer();
    client::Response response = connection_->receive();
    // A proxy sends these statuses if its own connection failed.
    if (response.status == 502 || response.status == 504)
      throw_result_unknown(response.format_error());
    return response;
  } catch (const client::ConnectionError& error) {
    throw_result_unknown(error.what());
  }

  [[noreturn]] void throw_result_unknown(std::string_view cause) const {
    throw std::runtime_error(
        std::format("{}; the restore was sent, and may or may not have been applied; to find out, "
                    "check the filter '{}' at the destination with bloomsrv info",
                    cause, name_));
  }

  [[nodiscard]] const char* get_restore_query() const {
    if (options_.if_present == IfPresent::reject) return "";
    if (options_.if_present == IfPresent::replace) return "?replace=true";
    // Without adopt_ttl, a filter that BF.ADD created at the destination would outlive its Redis
    // key forever.
    return is_from_redis_ ? "?merge=true&adopt_ttl=true" : "?merge=true";
  }

  void begin_request() {
    connection_.emplace(address_.server);
    connection_->send_header(
        {"PUT", address_.prefix + "/restore" + get_restore_query(), "application/octet-stream"});
    writer_.emplace(send_buffer_);
    sent_bytes_ = 0;
  }

  /// Sends `send_buffer_` as one HTTP chunk. An empty buffer ends the request body.
  void flush_send_buffer() try {
    connection_->send_chunk(send_buffer_);
    sent_bytes_ += send_buffer_.size();
    send_buffer_.clear();
  } catch (const client::ConnectionError&) {
    // The server may have sent an error response before it closed the connection.
    connection_->receive().require_success();
    throw;
  }

  const client::Address address_;
  const CopyOptions options_;
  OmissionLog& omissions_;
  bool is_from_redis_ = false;
  std::string name_;
  std::optional<Connection> connection_;
  std::string send_buffer_;
  std::optional<engine::BackupWriter> writer_;
  std::uint64_t sent_bytes_ = 0;
};

/// The destination for --dry-run. To predict a merge, it downloads the destination's filter and
/// merges the two in memory.
class ServerDryRun final : public CopyDestination {
 public:
  ServerDryRun(client::Address address, const CopyOptions& options, OmissionLog& omissions)
      : address_(std::move(address)), options_(options), omissions_(omissions) {}

  void prepare(CopySource& source) override {
    check_server_destination(address_, options_, source);
    for_each_filter(address_,
                    [&](const std::string& name, const Json&) { existing_names_.insert(name); });
  }

  void begin_filter(std::string_view name, Time) override {
    name_ = address_.name.empty() ? name : address_.name;
    reader_.reset();
    if (options_.if_present == IfPresent::merge && existing_names_.contains(name_))
      reader_.emplace();
  }
  void write_data(std::string_view bytes) override {
    if (reader_) reader_->feed(bytes);
  }
  void drop_filter() override {}
  void end_filter() override {
    if (reader_) {
      const Filter source(std::move(*reader_));
      FilterReader target_reader;
      send_get_request(address_, get_filter_path(address_, name_) + "/export",
                       [&](std::string_view bytes) { target_reader.feed(bytes); })
          .require_success();
      Filter target(std::move(target_reader));
      if (const std::optional error = merge_filters(target, source, name_))
        return omissions_.record_failed(name_, *error);
    }
    report_dry_run(name_, existing_names_.contains(name_), options_.if_present);
  }
  void finish() override {}

 private:
  const client::Address address_;
  const CopyOptions options_;
  OmissionLog& omissions_;
  std::set<std::string> existing_names_;
  std::string name_;
  // Set if the current filter would be merged.
  std::optional<FilterReader> reader_;
};

}  // namespace

std::unique_ptr<CopySource> open_server_source(client::Address address,
                                               const std::string& pattern) {
  return std::make_unique<ServerSource>(std::move(address), pattern);
}

std::unique_ptr<CopyDestination> open_server_destination(client::Address address,
                                                         const CopyOptions& options,
                                                         OmissionLog& omissions) {
  if (options.dry_run)
    return std::make_unique<ServerDryRun>(std::move(address), options, omissions);
  return std::make_unique<ServerDestination>(std::move(address), options, omissions);
}

}  // namespace bloomsrv::cli
