#include <fmt/format.h>

#include <CLI/App.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <filesystem>
#include <format>

#include "cli/commands/copy/endpoints.hpp"
#include "cli/commands/item_command.hpp"
#include "cli/io/interruption.hpp"
#include "cli/io/output.hpp"
#include "cli/io/progress_bar.hpp"
#include "operations/names.hpp"
#include "operations/operation_result.hpp"

namespace bloomsrv::cli {
namespace {

struct CopyCommand {
  Location from;
  Location to;
  std::string pattern = "*";
  bool replace = false;
  bool merge = false;
  bool force = false;
  bool dry_run = false;
};

bool is_redis(const Location& location) {
  return location.url_or_path.starts_with("redis://") ||
         location.url_or_path.starts_with("rediss://");
}

/// Throws if `location` is neither a supported URL nor a plausible path. The message names `label`
/// and omits a mistyped URL, which may contain a password.
void validate_location(const Location& location, std::string_view label) {
  const std::string& url_or_path = location.url_or_path;
  if (is_redis(location) || url_or_path.starts_with("http://") ||
      url_or_path.starts_with("https://"))
    return;
  if (url_or_path == "-")
    throw std::invalid_argument(std::format("{} cannot be -; name a file", label));
  const std::size_t at_sign_index = url_or_path.rfind('@');
  const bool has_password =
      at_sign_index != std::string::npos && url_or_path.find(':') < at_sign_index;
  if (location.is_url() || (has_password && !std::filesystem::exists(url_or_path))) {
    throw std::invalid_argument(std::format(
        "{} looks like a URL, which must start with redis://, rediss://, http:// or https://",
        label));
  }
  reject_url_without_scheme(url_or_path);
}

/// Prints "LABEL NAME: REASON" to standard error, over the progress line if there is one.
void print_notice(std::string_view label, std::string_view name, std::string_view reason) {
  fmt::print(stderr, "{}{} {}{}{}\n", isatty(STDERR_FILENO) == 1 ? "\r\033[K" : "", label, name,
             reason.empty() ? "" : ": ", reason);
}

/// Forwards filters to another sink, counts them, shows progress, and checks for a stop signal.
class ProgressSink final : public engine::FilterSink {
 public:
  explicit ProgressSink(FilterSink& next) : next_(next) {}

  void begin_filter(std::string_view name, Time ttl_ms) override {
    next_.begin_filter(name, ttl_ms);
  }
  void write_data(std::string_view chunk) override {
    throw_if_interrupted();
    next_.write_data(chunk);
    byte_count += chunk.size();
    progress_.show_bytes(byte_count, filter_count, "filters");
  }
  void end_filter() override {
    next_.end_filter();
    ++filter_count;
  }
  void drop_filter() override { next_.drop_filter(); }

  std::uint64_t filter_count = 0;
  std::uint64_t byte_count = 0;

 private:
  FilterSink& next_;
  ProgressBar progress_{std::nullopt, true};
};

using OptionalAddress = std::optional<client::Address>;

/// Returns `std::nullopt` for a Redis or a file.
OptionalAddress parse_server_address(const Location& location) {
  if (!location.is_url() || is_redis(location)) return std::nullopt;
  return resolve_server_address(location);
}

/// BLOOMSRV_TOKEN does not say which server it is for, so it must never reach two of them.
void require_separate_tokens(const CopyCommand& copy, const client::Address& from,
                             const client::Address& to) {
  const bool is_same_server = from.server.uses_tls == to.server.uses_tls &&
                              boost::iequals(from.server.host, to.server.host) &&
                              from.server.port == to.server.port && from.prefix == to.prefix;
  const bool uses_variable = copy.from.token_file.empty() || copy.to.token_file.empty();
  if (is_same_server || !uses_variable || from.server.token.empty() ||
      from.server.token != to.server.token) {
    return;
  }
  throw std::invalid_argument(
      "FROM and TO are different servers, and both would receive the token in BLOOMSRV_TOKEN; "
      "unset it, and give --from-token-file and --to-token-file for the ends that need a token");
}

std::unique_ptr<CopySource> open_source(const CopyCommand& copy, const OptionalAddress& server,
                                        OmissionLog& omissions) {
  if (server) return open_server_source(*server, copy.pattern);
  if (is_redis(copy.from)) return open_redis_source(copy.from, copy.pattern, omissions);
  return open_file_source(copy.from.url_or_path, copy.pattern);
}

std::unique_ptr<CopyDestination> open_destination(const CopyCommand& copy,
                                                  const OptionalAddress& server,
                                                  const CopySource& source,
                                                  const OmissionLog& source_omissions,
                                                  OmissionLog& omissions) {
  const CopyOptions options{.if_present = copy.merge     ? IfPresent::merge
                                          : copy.replace ? IfPresent::replace
                                                         : IfPresent::reject,
                            .force = copy.force,
                            .dry_run = copy.dry_run};
  if (server) return open_server_destination(*server, options, omissions);
  if (is_redis(copy.to)) return open_redis_destination(copy.to, options, omissions);
  return open_file_destination(copy.to.url_or_path, options, source.is_single_filter(),
                               source_omissions);
}

int run_copy(CopyCommand& copy) {
  if (copy.pattern.size() > engine::max_pattern_bytes)
    throw std::invalid_argument("--match exceeds the limit of 1 KiB");
  validate_location(copy.from, "FROM");
  validate_location(copy.to, "TO");
  copy.to.ca_file = copy.from.ca_file;
  copy.to.cert_file = copy.from.cert_file;
  copy.to.key_file = copy.from.key_file;
  const OptionalAddress from_server = parse_server_address(copy.from);
  const OptionalAddress to_server = parse_server_address(copy.to);
  if (from_server && to_server) require_separate_tokens(copy, *from_server, *to_server);
  OmissionLog source_omissions;
  OmissionLog destination_omissions;
  const std::unique_ptr<CopySource> source = open_source(copy, from_server, source_omissions);
  const std::unique_ptr<CopyDestination> destination =
      open_destination(copy, to_server, *source, source_omissions, destination_omissions);
  destination->prepare(*source);
  http::Json summary;
  {
    ProgressSink progress(*destination);
    source->send_filters(progress);
    throw_if_interrupted();
    destination->finish();
    summary = {{"copied", progress.filter_count - destination_omissions.failed_count},
               {"bytes", progress.byte_count},
               {"skipped", source_omissions.skipped_count},
               {"failed", source_omissions.failed_count + destination_omissions.failed_count}};
  }
  if (copy.dry_run) summary["dry_run"] = true;
  print_json(summary);
  return summary["failed"] == 0 ? 0 : 1;
}

}  // namespace

void OmissionLog::record_skipped(std::string_view name, std::string_view reason) {
  ++skipped_count;
  print_notice("skipped", name, reason);
}

void OmissionLog::record_failed(std::string_view name, std::string_view reason) {
  ++failed_count;
  print_notice("NOT COPIED", name, reason);
}

void report_dry_run(std::string_view name, bool exists, IfPresent if_present) {
  print_notice(!exists                          ? "would copy"
               : if_present == IfPresent::merge ? "would merge"
                                                : "would replace",
               name, "");
}

void reject_existing_names(const std::vector<std::string>& names, const CopyOptions& options,
                           bool can_merge) {
  if (names.empty()) return;
  if (options.dry_run) {
    for (const std::string& name : names)
      print_notice("NOT COPIED", name, "it exists at the destination");
  }
  throw std::runtime_error(
      std::format("'{}' exists at the destination, so nothing was copied; give --replace{}",
                  names.front(), can_merge ? " or --merge" : ""));
}

void require_single_filter(CopySource& source) {
  if (const std::size_t count = source.list_names().size(); count != 1) {
    throw std::runtime_error(std::format(
        "the destination is one filter, and the source has {}; pick one with --match", count));
  }
}

std::optional<std::string> merge_filters(Filter& target, const Filter& source,
                                         std::string_view name) {
  const engine::OperationResult result =
      engine::make_merge_result(target.merge(source), name, target.settings(), source.settings());
  return result.is_ok() ? std::nullopt : std::optional(engine::format_error(result));
}

void declare_copy(CLI::App& app, Action& selected_action) {
  const auto copy = std::make_shared<CopyCommand>();
  CLI::App& command =
      declare_client_command(app, selected_action, "copy",
                             "Copy filters between servers, Redis and files, with names and expiry",
                             "bloomsrv copy redis://localhost:6379 http://localhost:3000",
                             copy->from, [copy] { return run_copy(*copy); });
  command
      .add_option("FROM", copy->from.url_or_path,
                  "http(s)://HOST:PORT[/filters/NAME], redis(s)://[USER:PASSWORD@]HOST:PORT[/DB], "
                  "a backup file or a filter file")
      ->required()
      ->type_name("");
  command.add_option("TO", copy->to.url_or_path, "The same")->required()->type_name("");
  command.add_option("--match", copy->pattern, "Copy only the names that match, as for KEYS")
      ->type_name("GLOB");
  CLI::Option* const replace =
      command.add_flag("--replace", copy->replace, "Overwrite the filters that exist at TO");
  command.add_flag("--merge", copy->merge, "Add to the filters that exist at TO")
      ->excludes(replace);
  command.add_flag("--force", copy->force, "Skip the checks that keep --replace from losing data")
      ->needs(replace);
  command.add_flag("--dry-run", copy->dry_run, "Print what would be copied, and change nothing");
  command
      .add_option("--from-token-file", copy->from.token_file,
                  "A file with FROM's token or password")
      ->type_name("PATH");
  command.add_option("--to-token-file", copy->to.token_file, "The same for TO")->type_name("PATH");
}

}  // namespace bloomsrv::cli
