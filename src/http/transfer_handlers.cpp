#include <format>

#include "http/filter_json.hpp"
#include "http/handlers.hpp"
#include "operations/names.hpp"
#include "pipeline/importer.hpp"
#include "transfer/exports.hpp"
#include "util/text.hpp"

namespace bloomsrv::http {
namespace {

using engine::OperationResult;
using engine::Status;
using IfPresent = engine::Import::IfPresent;

/// Streams an engine::Export: a filter file or a backup.
class ExportDownload : public Download {
 public:
  /// Queues `operation`, which opens the export stream, and makes `download` the request's
  /// response.
  static void start_export(RequestContext& context, engine::Read operation,
                           std::unique_ptr<ExportDownload> download) {
    context.pipeline.queue(operation,
                           [&self = *download](const OperationResult& result, std::string&) {
                             if (result.is_ok()) {
                               self.stream_ = result.details->stream;
                             } else {
                               self.error_ = to_http_error(result);
                             }
                           });
    context.download = std::move(download);
  }

  bool produce_chunk(std::string& body) override {
    return with_stream([&](engine::Export& stream) { return stream.write(body); });
  }
  [[nodiscard]] std::string_view get_content_type() const override {
    return "application/octet-stream";
  }

 protected:
  /// Returns `action(stream)`. Throws an Error if the stream failed to open or was cancelled.
  template <typename Action>
  std::invoke_result_t<Action, engine::Export&> with_stream(Action action) const try {
    if (error_) throw Error(*error_);
    return action(*stream_);
  } catch (const engine::Export::Cancelled& cancelled) {
    throw Error{503, cancelled.what()};
  }

 private:
  std::optional<Error> error_;
  std::shared_ptr<engine::Export> stream_;
};

/// Streams one filter's file, with an ETag and support for If-None-Match.
class FilterExportDownload final : public ExportDownload {
 public:
  FilterExportDownload(bool is_dense, std::string_view if_none_match)
      : is_dense_(is_dense), if_none_match_(if_none_match) {}

  Readiness prepare() override {
    const std::optional tag =
        with_stream([](engine::Export& stream) { return stream.advance_tag(); });
    if (!tag) return Readiness::pending;
    const std::string text = std::format("\"{:016x}\"", *tag);
    headers_ = std::format("ETag: {}\r\n", text);
    return if_none_match_ == "*" || if_none_match_.contains(text) ? Readiness::not_modified
                                                                  : Readiness::ready;
  }

  [[nodiscard]] std::optional<std::uint64_t> get_content_length() const override {
    if (!is_dense_) return std::nullopt;
    return with_stream([](const engine::Export& stream) { return stream.stream_size; });
  }
  [[nodiscard]] std::string_view get_headers() const override { return headers_; }

 private:
  const bool is_dense_;
  const std::string if_none_match_;
  std::string headers_;
};

/// Formats the 409 body of a merging restore in which some filters could not be merged.
std::string format_partial_merge_reply(const OperationResult& result) {
  Json list = Json::array();
  for (const auto& [name, message] : result.details->merge_failures)
    list.push_back({{"name", name}, {"error", message}});
  const std::string summary =
      std::format("Filter '{}' was left as it was{}. {}", list[0]["name"].get<std::string>(),
                  list.size() > 1 ? std::format(", one of {}", list.size()) : "",
                  list[0]["error"].get<std::string>());
  return format_json({{"error", summary},
                      {"restored", result.details->filter_count},
                      {"not_merged", std::move(list)}});
}

/// The filter version in an If-Match header, or std::nullopt if the header is absent or "*".
std::optional<std::uint64_t> read_expected_version(const RequestContext& context) {
  const std::string_view tag = context.head.if_match.value_or("*");
  if (tag == "*") return std::nullopt;
  constexpr std::size_t digit_count = 16;
  if (tag.size() == digit_count + 2 && tag.starts_with('"') && tag.ends_with('"')) {
    if (const std::optional version =
            try_parse_number<std::uint64_t>(tag.substr(1, digit_count), 16))
      return version;
  }
  throw Error{412, "If-Match must be * or one ETag from a GET of the filter, with its quotes"};
}

/// Imports a filter file or, if the path names no filter, restores a backup.
class ImportUpload final : public Upload {
 public:
  ImportUpload(const RequestContext& context, IfPresent if_present)
      : importer_(context.filter_name.empty()
                      ? engine::Importer(context.api.store, context.pipeline.get_scope())
                      : engine::Importer(context.api.store, context.filter_name)),
        name_(context.filter_name),
        if_present_(if_present),
        keeps_expiry_(!name_.empty() && context.query.get_boolean("keep_ttl")),
        adopts_expiry_(name_.empty() && context.query.get_boolean("adopt_ttl")),
        must_exist_(context.head.if_match.has_value()),
        expected_version_(read_expected_version(context)) {}

  std::size_t consume_body(std::string_view body, bool is_last,
                           engine::Pipeline& pipeline) override {
    if (!std::exchange(has_started_, true) && !(is_last && body.empty())) {
      queue_name_check(name_.empty() ? pipeline.get_scope().prefix : name_, !name_.empty(),
                       pipeline);
      return 0;
    }
    const std::expected consumed_bytes = importer_.feed(body);
    // A null pointer means that the stream is valid so far.
    const OperationResult* failure = consumed_bytes ? nullptr : &consumed_bytes.error();
    std::optional<std::expected<engine::Import, OperationResult>> finished;
    if (failure == nullptr && is_last) {
      finished = importer_.finish(if_present_);
      if (*finished) {
        queue_import(std::move(**finished), pipeline);
        return body.size();
      }
      failure = &finished->error();
    }
    if (try_queue_restore_name_check(failure, pipeline)) return consumed_bytes.value_or(0);
    if (failure != nullptr) throw to_http_error(*failure);
    return *consumed_bytes;
  }

  [[nodiscard]] const std::optional<Error>& get_error() const override { return error_; }
  [[nodiscard]] Error annotate_error(const Error& error) const override { return error; }
  void write_response(const ResponseWriter& writer, std::string& out) const override {
    writer.write_json(
        out, status_, {response_body_},
        status_ == 200 ? "" : Error{status_, {}, {}, "cannot_merge"}.format_headers());
  }

 private:
  /// Checks, once, a name of the backup that appears to be in use. That error takes precedence over
  /// `failure`, which may be null, unless the file is invalid or forbidden. Returns whether it
  /// queued the check.
  bool try_queue_restore_name_check(const OperationResult* failure, engine::Pipeline& pipeline) {
    const bool is_fatal = failure != nullptr && (failure->status == Status::invalid_file ||
                                                 failure->status == Status::forbidden);
    if (!name_.empty() || if_present_ != IfPresent::reject || importer_.get_name_in_use().empty() ||
        is_fatal || std::exchange(has_checked_name_, true)) {
      return false;
    }
    queue_name_check(importer_.get_name_in_use(), true, pipeline);
    if (failure != nullptr) error_ = to_http_error(*failure);
    return true;
  }

  void queue_import(engine::Import mutation, engine::Pipeline& pipeline) {
    mutation.keeps_expiry = keeps_expiry_;
    mutation.adopts_expiry = adopts_expiry_;
    mutation.must_exist = must_exist_;
    mutation.expected_version = expected_version_;
    pipeline.queue(std::move(mutation), [this](const OperationResult& result, std::string&) {
      if (!result.is_ok()) return set_error(result);
      if (!name_.empty()) {
        response_body_ =
            format_creation_reply(result.get_filter_info().id, name_, "Filter imported");
      } else if (!result.details || result.details->merge_failures.empty()) {
        const std::size_t filter_count = result.details ? result.details->filter_count : 0;
        response_body_ = format_json({{"restored", filter_count}, {"message", "Backup restored"}});
      } else {
        status_ = 409;
        response_body_ = format_partial_merge_reply(result);
      }
    });
  }

  /// Queues a check of `name`, so that a conflict is reported before gigabytes are uploaded. A
  /// conflict is the result of a write and must be ordered as one, so that check is queued as a
  /// mutation that changes nothing. Either operation also updates a replica's available memory.
  void queue_name_check(std::string_view name, bool is_import_target, engine::Pipeline& pipeline) {
    pipeline.queue(is_import_target && if_present_ == IfPresent::reject
                       ? engine::Operation::Request(engine::CheckNameFree{name})
                       : engine::Describe{name},
                   [this](const OperationResult& result, std::string&) {
                     if (!result.is_ok_or_not_found()) set_error(result);
                   });
  }

  void set_error(const OperationResult& result) {
    error_ = result.status == Status::name_in_use
                 ? make_already_exists_error(result.name, "?replace=true")
                 : to_http_error(result);
  }

  engine::Importer importer_;
  const std::string name_;
  const IfPresent if_present_;
  const bool keeps_expiry_;
  const bool adopts_expiry_;
  const bool must_exist_;
  const std::optional<std::uint64_t> expected_version_;
  bool has_started_ = false;
  bool has_checked_name_ = false;
  unsigned status_ = 200;
  std::string response_body_;
  std::optional<Error> error_;
};

}  // namespace

void handle_export(RequestContext& context) {
  // HTTP/1.0 has no chunked encoding, so its client needs a Content-Length to detect truncation.
  const bool is_dense = !context.head.is_http11;
  ExportDownload::start_export(
      context, engine::BeginExport{context.filter_name, is_dense},
      std::make_unique<FilterExportDownload>(is_dense, context.head.if_none_match));
}

void handle_backup(RequestContext& context) {
  const std::string_view pattern = context.query["match"].value_or("*");
  if (pattern.size() > engine::max_pattern_bytes)
    throw make_bad_request_error("match exceeds the limit of 1 KiB");
  ExportDownload::start_export(context, engine::BeginBackup{pattern},
                               std::make_unique<ExportDownload>());
}

void handle_import(RequestContext& context) {
  if (!engine::is_valid_name(context.filter_name))
    throw make_bad_request_error(std::format("name {}", engine::name_rule));
  const bool replace = context.query.get_boolean("replace");
  if (!context.pipeline.get_scope().contains(context.filter_name))
    throw to_http_error({Status::forbidden, context.filter_name});
  for (const engine::ReadOnlyFilter& read_only : context.api.store.get_read_only_filters()) {
    if (read_only.name == context.filter_name)
      throw to_http_error({Status::read_only, context.filter_name});
  }
  context.upload =
      std::make_unique<ImportUpload>(context, replace ? IfPresent::replace : IfPresent::reject);
}

void handle_restore(RequestContext& context) {
  const bool replace = context.query.get_boolean("replace");
  const bool merge = context.query.get_boolean("merge");
  if (replace && merge) throw make_bad_request_error("Give replace or merge, not both");
  if (!merge && context.query.get_boolean("adopt_ttl"))
    throw make_bad_request_error("adopt_ttl requires merge=true");
  context.upload = std::make_unique<ImportUpload>(context, merge     ? IfPresent::merge
                                                           : replace ? IfPresent::replace
                                                                     : IfPresent::reject);
}

}  // namespace bloomsrv::http
