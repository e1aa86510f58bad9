#include "pipeline/audit.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <mutex>

#include "operations/identity.hpp"

namespace bloomsrv::engine {
namespace {

/// Returns a copy of the server's logger that ignores the configured level.
spdlog::logger& get_audit_logger() {
  static const std::shared_ptr logger = [] {
    std::shared_ptr copy = spdlog::default_logger()->clone("audit");
    copy->set_level(spdlog::level::info);
    return copy;
  }();
  return *logger;
}

/// Returns whether this token has set the same expiry recently. Many clients repeat it with each
/// add, so it is logged once a minute. A shorter expiry is logged more often, since the name could
/// by then belong to a new filter.
bool is_repeated_expiry(std::string_view name, std::chrono::milliseconds expiry,
                        std::string_view token_name) {
  using namespace std::chrono_literals;
  struct LoggedExpiry {
    std::uint64_t key;
    Instant quiet_until;
  };
  static const std::uint64_t seed = make_random_seed();
  static std::mutex mutex;
  static std::array<LoggedExpiry, 16 << 10> recent;
  const Hash hash = hash_item(name, hash_item(token_name, seed + expiry.count()).low);
  const Instant now = get_uptime();
  const std::lock_guard lock(mutex);
  LoggedExpiry& last = recent[hash.high % recent.size()];
  if (last.key == hash.low && now < last.quiet_until) return true;
  last = {hash.low, now + std::min<std::chrono::milliseconds>(expiry, 1min)};
  return false;
}

std::string describe_expiry(const Expire& expire, const OperationResult& result,
                            std::string_view token_name) {
  if (result.has_destroyed_filter) return fmt::format("delete filter={:?}", expire.name);
  const auto* const date = std::get_if<ExpiryDate>(&expire.expiry);
  const auto expiry =
      date != nullptr ? date->date : std::get<std::chrono::milliseconds>(expire.expiry);
  if (is_repeated_expiry(expire.name, expiry, token_name)) return "";
  return fmt::format("expire filter={:?} {}={}", expire.name, date != nullptr ? "at_ms" : "in_ms",
                     expiry.count());
}

/// Returns the log text, which is empty if there is nothing to log. Names are quoted and escaped,
/// so none can imitate a field or a line.
std::string describe_mutation(const Mutation& mutation, const OperationResult& result,
                              std::string_view token_name) {
  if (const auto* const clear = std::get_if<Clear>(&mutation))
    return fmt::format("clear filter={:?}", clear->name);
  if (const auto* const request = std::get_if<Delete>(&mutation))
    return fmt::format("delete filter={:?}", result.is_ok() ? result.name : request->name);
  if (const auto* const expire = std::get_if<Expire>(&mutation))
    return describe_expiry(*expire, result, token_name);
  if (const auto* const flush = std::get_if<DeleteAll>(&mutation))
    return fmt::format("flush prefix={:?}", flush->prefix);
  if (const auto* const rename = std::get_if<Rename>(&mutation)) {
    if (result.is_ok() && !result.has_destroyed_filter) return "";
    return fmt::format("replace filter={:?} from={:?}", rename->to, rename->name);
  }
  const auto& import = std::get<Import>(mutation);
  if (!import.is_restore)
    return fmt::format("replace filter={:?}",
                       std::string_view(import.staged_filters->front().name));
  constexpr std::array choices{"refuse", "replace", "merge"};
  return fmt::format("restore filters={} if_present={}", import.staged_filters->size(),
                     choices.at(static_cast<std::size_t>(import.if_present)));
}

}  // namespace

bool may_destroy(const Mutation& mutation) {
  if (const auto* const rename = std::get_if<Rename>(&mutation)) return rename->replace;
  if (const auto* const import = std::get_if<Import>(&mutation))
    return import->is_restore || import->if_present == Import::IfPresent::replace;
  if (const auto* const expire = std::get_if<Expire>(&mutation))
    return !std::holds_alternative<NoExpiry>(expire->expiry) &&
           (expire->conditions & Expire::if_later) == 0;
  return std::holds_alternative<Clear>(mutation) || std::holds_alternative<Delete>(mutation) ||
         std::holds_alternative<DeleteAll>(mutation);
}

void log_destruction(const Mutation& mutation, const OperationResult& result,
                     std::string_view token_name, std::string_view address) {
  if (!result.is_ok() && result.status != Status::commit_unknown) return;
  if (spdlog::get_level() == spdlog::level::off) return;
  const std::string description = describe_mutation(mutation, result, token_name);
  if (description.empty()) return;
  get_audit_logger().info("audit: {} token={:?} client={}{}", description, token_name, address,
                          result.is_ok() ? "" : " unconfirmed");
}

}  // namespace bloomsrv::engine
