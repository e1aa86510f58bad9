#include <algorithm>
#include <format>

#include "engine/reads.hpp"
#include "http/filter_json.hpp"
#include "http/handlers.hpp"

namespace bloomsrv::http {
namespace {

// Limits on the names searched and the filters described before other clients get a turn.
constexpr std::size_t max_names_per_turn = 4096;
constexpr std::size_t max_filters_per_turn = 256;

/// Streams the filter list in pages, so that a long list uses little memory and does not block
/// other clients.
class FilterListDownload final : public Download {
 public:
  FilterListDownload(const RequestContext& context, std::size_t limit)
      : store_(context.api.store),
        scope_(context.pipeline.get_scope()),
        prefix_(context.query["prefix"].value_or("")),
        after_(context.query["after"].value_or("")),
        search_text_(context.query["contains"]),
        remaining_count_(limit) {}

  /// Takes the `result` of a read that found the catalog up to date. Must be called before
  /// prepare().
  void set_result(const engine::OperationResult& result) {
    if (!result.is_ok()) error_ = to_http_error(result);
    generation_ = store_.get_catalog().get_generation();
  }

  /// With ?contains=, counts the matching names for X-Total-Count, one page per call.
  Readiness prepare() override {
    if (error_) throw Error(*error_);
    if (!search_text_) return Readiness::ready;
    const std::vector<NamedEntry> page = read_next_page(last_counted_name_, max_names_per_turn);
    match_count_ += std::ranges::count_if(
        page, [&](const NamedEntry& filter) { return matches_search(filter.name); });
    if (page.size() == max_names_per_turn) return Readiness::pending;
    headers_ = std::format("X-Total-Count: {}\r\n", match_count_);
    return Readiness::ready;
  }

  bool produce_chunk(std::string& body) override {
    const std::size_t max_count = std::min(remaining_count_, max_filters_per_turn);
    const std::size_t page_size = search_text_ ? max_names_per_turn : max_count;
    const std::vector<NamedEntry> page = read_next_page(after_, page_size);
    bool has_more = page.size() == page_size;
    std::size_t count = 0;
    for (const NamedEntry& filter : page) {
      if (!matches_search(filter.name)) continue;
      body += std::exchange(has_opened_array_, true) ? ',' : '[';
      body += format_json(describe_filter(
          filter.name, engine::make_filter_info(*filter.entry, engine::Describe::stats,
                                                store_.get_elapsed_time())));
      if (++count != max_count) continue;
      after_ = filter.name;
      has_more = true;
      break;
    }
    remaining_count_ -= count;
    if (has_more && remaining_count_ != 0) return true;
    body += has_opened_array_ ? "]" : "[]";
    return false;
  }

  [[nodiscard]] std::string_view get_headers() const override { return headers_; }

 private:
  /// Returns up to `size` filters whose names follow `after`, and sets `after` to the last name.
  /// Throws a 503 if the catalog's generation has changed.
  std::vector<NamedEntry> read_next_page(std::string& after, std::size_t size) const {
    std::vector<NamedEntry> page = scope_.list(store_, after, size, prefix_);
    if (store_.get_catalog().get_generation() != generation_)
      throw to_http_error({engine::Status::replica_stale});
    if (!page.empty()) after = page.back().name;
    return page;
  }

  /// Returns true if there is no search text, or `name` contains it, ignoring ASCII case.
  [[nodiscard]] bool matches_search(std::string_view name) const {
    const auto to_lower = [](char byte) { return byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte; };
    return !search_text_ ||
           std::search(name.begin(), name.end(), search_text_->begin(), search_text_->end(),
                       [&](char a, char b) { return to_lower(a) == to_lower(b); }) != name.end();
  }

  const engine::Store& store_;
  const engine::Scope scope_;
  const std::string prefix_;
  std::string after_;
  const std::optional<std::string> search_text_;
  std::size_t remaining_count_;
  bool has_opened_array_ = false;
  std::optional<Error> error_;
  std::uint64_t generation_ = 0;
  std::string last_counted_name_;
  std::size_t match_count_ = 0;
  std::string headers_;
};

}  // namespace

void handle_list(RequestContext& context) {
  const std::optional limit = context.query["limit"];
  auto listing = std::make_unique<FilterListDownload>(
      context, limit ? read_integer({{"limit", parse_field_value(*limit)}}, "limit", 1, UINT32_MAX)
                     : SIZE_MAX);
  context.pipeline.queue(engine::List{.limit = 1},
                         [&download = *listing](const engine::OperationResult& result,
                                                std::string&) { download.set_result(result); });
  context.download = std::move(listing);
}

}  // namespace bloomsrv::http
