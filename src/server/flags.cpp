#include "server/flags.hpp"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <set>

#include "server/database.hpp"
#include "server/option_values.hpp"
#include "util/text.hpp"

namespace bloomsrv::cli {
namespace {

std::chrono::milliseconds parse_milliseconds(std::string_view text) {
  return std::chrono::milliseconds(parse_number(text, 0, 60'000));
}

/// Throws std::invalid_argument with `message` unless `condition` is true.
void require_valid(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

/// Parses NAME or lower(NAME).
lookup::SourceColumn parse_source_column(const std::string& text) {
  constexpr std::string_view function_prefix = "lower(";
  if (!boost::istarts_with(text, function_prefix) || !text.ends_with(')')) return {text};
  return {parse_text(text.substr(function_prefix.size(), text.size() - function_prefix.size() - 1)),
          true};
}

using enum Flag::Kind;

constexpr Flag flag_table[] = {
    {"host", "HOST", "Address or host name to listen on (127.0.0.1)",
     [](Options& options, std::string_view text) { options.host = parse_text(text); }},
    {"port", "PORT", "Port for HTTP; 0 picks a free one (3000)",
     [](Options& options, std::string_view text) { options.port = parse_number(text, 0, 65535); }},
    {"resp-port", "PORT", "Port for Redis clients (off)",
     [](Options& options, std::string_view text) {
       options.resp_port = parse_number(text, 0, 65535);
     }},
    {"threads", "N", "Event loops, and threads that apply writes (the CPUs that it may use)",
     [](Options& options, std::string_view text) {
       options.threads = parse_number(text, 1, 1024);
     }},
    {"instruction-set", "NAME", "avx512, avx2 or portable, for measuring (the fastest there is)",
     [](Options& options, std::string_view text) {
       options.instruction_set = parse_choice(text, {"avx512", "avx2", "portable"});
     }},
    {"max-memory", "SIZE", "Memory for all filters, such as 4GiB (up to 75% of what is there)",
     [](Options& options, std::string_view text) { options.max_memory = parse_size(text); }},
    {"data-dir", "PATH", "Where the filters are kept (./bloomsrv-data)",
     [](Options& options, std::string_view text) { options.data_dir = parse_text(text); }},
    {"sync", "always|second", "When the journal reaches the disk (always)",
     [](Options& options, std::string_view text) {
       options.sync = parse_choice(text, {"always", "second"}) == "always"
                          ? storage::SyncPolicy::always
                          : storage::SyncPolicy::second;
     }},
    {"snapshot-after", "SIZE", "The minimum journal size that triggers a snapshot (128MiB)",
     [](Options& options, std::string_view text) {
       options.snapshot_after_bytes = parse_size(text);
     }},
    {"in-memory", nullptr, "Keep nothing on disk",
     [](Options& options, std::string_view text) { options.in_memory = parse_switch(text); }},
    {"token", "TOKEN", "Require this for every call (none)",
     [](Options& options, std::string_view text) { options.token.token = net::parse_token(text); },
     safeguard},
    {"token-file", "PATH", "The same from a file, which SIGHUP reloads",
     [](Options& options, std::string_view text) { options.token.file = parse_text(text); },
     safeguard},
    {"read-token", "TOKEN", "A second token, for lookups, info and metrics only",
     [](Options& options, std::string_view text) {
       options.read_token.token = net::parse_token(text);
     }},
    {"read-token-file", "PATH", "The same from a file, which SIGHUP reloads",
     [](Options& options, std::string_view text) { options.read_token.file = parse_text(text); }},
    {"access-file", "PATH", "Tokens with a prefix and rights each, as JSON, which SIGHUP reloads",
     [](Options& options, std::string_view text) { options.access_file = parse_text(text); },
     safeguard},
    {"tls-cert", "PATH", "Serve TLS on both ports with this PEM chain, which SIGHUP reloads",
     [](Options& options, std::string_view text) { options.tls_cert = parse_text(text); },
     safeguard},
    {"tls-key", "PATH", "Its PEM key",
     [](Options& options, std::string_view text) { options.tls_key = parse_text(text); },
     safeguard},
    {"log-level", "LEVEL", "debug, info, warning, error or off (info)",
     [](Options& options, std::string_view text) {
       options.log_level = parse_choice(text, {"debug", "info", "warning", "error", "off"});
     }},
    {"stop-delay-ms", "N", "After SIGTERM, serve this long with /readyz failing (0)",
     [](Options& options, std::string_view text) {
       options.limits.stop_delay = parse_milliseconds(text);
     }},
    {"allow-origin", "ORIGIN", "A web origin that may call the API; repeat it for more",
     [](Options& options, std::string_view text) {
       for (std::string& origin : parse_origins(text)) {
         options.allowed_origins.push_back(std::move(origin));
       }
     },
     list},
    {"allow-host", "NAME",
     "A name by which browsers may reach a server that has no token; repeat it for more",
     [](Options& options, std::string_view text) {
       for (std::string& host : parse_host_names(text)) {
         options.allowed_hosts.push_back(std::move(host));
       }
     },
     list},
    {"default-item-count", "N", "The capacity of a filter that BF.ADD creates (100)",
     [](Options& options, std::string_view text) {
       options.bloom_defaults.item_count = parse_number(text, 1, max_item_count);
     }},
    {"default-false-positive-rate", "RATE", "The rate of such a filter (0.01)",
     [](Options& options, std::string_view text) {
       const double rate = try_parse_number<double>(text).value_or(0);
       require_valid(rate >= min_false_positive_rate && rate < 1,
                     "expected a number of at least 1e-15 and below 1");
       options.bloom_defaults.false_positive_rate = rate;
     }},
    {"redisbloom-layout", nullptr,
     "During a switch from Redis: let BF.* and CF.* create filters that merge with RedisBloom's",
     [](Options& options, std::string_view text) {
       options.redisbloom_layout = parse_switch(text);
     }},
    {"compat-replies", nullptr, "Reply as the Rust bloomsrv 0.1.1 does",
     [](Options& options, std::string_view text) { options.compat_replies = parse_switch(text); }},
    {"cluster-url", "URL", "Share the filters with other replicas through this PostgreSQL database",
     [](Options& options, std::string_view text) {
       options.cluster_url = parse_database_url(parse_text(text));
     },
     safeguard},
    {"cluster-freshness-ms", "N|auto",
     "How long other replicas' writes wait so that this one's reads need not (auto)",
     [](Options& options, std::string_view text) {
       const std::optional number = try_parse_number<unsigned>(text);
       require_valid(text == "auto" || (number && *number <= 1000),
                     "expected auto, or a whole number from 0 to 1000");
       if (number) options.cluster_freshness = std::chrono::milliseconds(*number);
     }},
    {"source-url", "URL", "The PostgreSQL database behind /check and /register",
     [](Options& options, std::string_view text) {
       options.source.url = parse_database_url(parse_text(text));
     }},
    {"source-table", "NAME", "Its table, or SCHEMA.TABLE (users)",
     [](Options& options, std::string_view text) { options.source.table = parse_text(text); }},
    {"source-column", "NAME",
     "A column to keep a filter over, or lower(NAME); repeat it for more (username)",
     [](Options& options, std::string_view text) {
       options.source.columns.push_back(parse_source_column(parse_text(text)));
     },
     list},
    {"register-columns", "NAME,...", "The columns that /register may fill (the source columns)",
     [](Options& options, std::string_view text) {
       options.source.register_columns = parse_list(text);
     }},
    {"source-freshness-ms", "N", "How soon another program's row is sure to be seen (100)",
     [](Options& options, std::string_view text) {
       options.source.freshness = parse_milliseconds(text);
     }},
};

}  // namespace

std::span<const Flag> get_flags() { return flag_table; }

void finalize_options(Options& options) {
  for (const net::TokenSource& source : {options.token, options.read_token}) {
    require_valid(source.token.empty() || source.file.empty(),
                  "give --token or --token-file, and --read-token or --read-token-file, not both");
  }
  require_valid(
      options.token.is_set() || !options.access_file.empty() || !options.read_token.is_set(),
      "--read-token needs a --token too");
  require_valid(!options.in_memory || options.cluster_url.empty(),
                "give --in-memory or --cluster-url, not both");
  require_valid(options.tls_cert.empty() == options.tls_key.empty(),
                "--tls-cert and --tls-key must be given together");
  std::vector<lookup::SourceColumn>& columns = options.source.columns;
  if (columns.empty()) columns = {{"username"}};
  // As with other options, repeating the same value is not an error.
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  std::set<std::string_view> names;
  for (const lookup::SourceColumn& column : columns) names.insert(column.name);
  static_assert(lookup::max_columns == 12);
  require_valid(names.size() == columns.size() && names.size() <= lookup::max_columns,
                "--source-column must name each column once, and 12 at most");
  const std::vector<std::string>& register_columns = options.source.register_columns;
  require_valid(
      std::set(register_columns.begin(), register_columns.end()).size() == register_columns.size(),
      "--register-columns must name each column once");
}

}  // namespace bloomsrv::cli
