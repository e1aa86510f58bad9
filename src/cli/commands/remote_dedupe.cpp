#include "cli/commands/remote_dedupe.hpp"

#include <poll.h>

#include <algorithm>

#include "cli/io/delivery_tracker.hpp"
#include "cli/io/held_claims.hpp"
#include "cli/io/interruption.hpp"
#include "cli/io/output.hpp"
#include "cli/io/progress_bar.hpp"

namespace bloomsrv::cli {
namespace {

using namespace std::chrono_literals;
using client::ClaimStatus;

constexpr auto min_busy_backoff = 5ms;
constexpr auto max_busy_backoff = 250ms;
constexpr auto busy_notice_delay = 5s;
// Bounds the renewals if a slow reader has many small batches in its pipe.
constexpr std::size_t max_held_claim_count = 256;

/// Rows in input order, and their items.
struct RowBatch {
  std::vector<items::Row> rows;
  std::vector<std::string_view> items;
};

class RemoteDedupe {
 public:
  /// `description` is the JSON of GET /filters/NAME.
  RemoteDedupe(client::RemoteFilter& filter, const http::Json& description,
               std::chrono::seconds lease)
      : filter_(filter),
        renews_items_(description.value("renew", false)),
        claims_(filter,
                find_item_type(description.value("item_type", "")).value_or(ItemType::bytes),
                lease),
        output_([this] { update_claims(); }) {}

  void process_input(ItemInput& input) {
    ProgressBar progress(input.get_total_size(), is_stdout_a_file());
    std::uint64_t item_count = 0;
    for (InputChunk chunk; read_chunk(input, chunk);) {
      process_chunk(chunk);
      if (chunk.is_followed_by_pause) settle_claims([&] { return input.is_readable(); });
      item_count += chunk.items.get_all().size();
      progress.show_bytes(input.get_position(), item_count);
    }
    settle_claims();
  }

 private:
  /// Calls `input.read_next`. An input error or a stop signal does not affect the rows already
  /// printed, so their items are added first.
  bool read_chunk(ItemInput& input, InputChunk& chunk) try {
    return input.read_next(chunk);
  } catch (const std::runtime_error&) {
    settle_claims();
    throw;
  }

  /// Returns once no row of `chunk` is busy.
  void process_chunk(const InputChunk& chunk) {
    RowBatch busy_rows = process_rows(chunk.rows, chunk.items.get_all());
    auto notice_time = std::chrono::steady_clock::now() + busy_notice_delay;
    for (auto backoff = min_busy_backoff; !busy_rows.rows.empty();
         backoff = std::min(2 * backoff, max_busy_backoff)) {
      // Two processes that each waited with open claims would deadlock.
      settle_claims();
      if (std::chrono::steady_clock::now() >= notice_time) {
        fmt::print(stderr, "bloomsrv: waiting for {} rows whose items another client has claimed\n",
                   busy_rows.rows.size());
        notice_time = std::chrono::steady_clock::time_point::max();
      }
      // Unlike sleep_for, poll() returns after a signal.
      poll(nullptr, 0, static_cast<int>(backoff.count()));
      busy_rows = process_rows(busy_rows.rows, busy_rows.items);
    }
  }

  /// Processes `rows` in as many batches as the server's limits require. Returns the busy rows.
  RowBatch process_rows(std::span<const items::Row> rows, std::span<const std::string_view> items) {
    RowBatch busy_rows;
    while (!rows.empty()) {
      stop_if_interrupted();
      std::size_t row_count = 1;
      std::size_t item_count = rows.front().item_count;
      while (row_count < rows.size() &&
             item_count + rows[row_count].item_count <= max_item_count_) {
        item_count += rows[row_count++].item_count;
      }
      std::vector<ClaimStatus> statuses;
      try {
        statuses = claims_.open_claim(items.first(item_count));
      } catch (const client::ClaimOverMemoryLimit&) {
        // Completing the held claims frees their memory, so the batch may then fit as it is.
        const bool has_held_claims = claims_.get_claim_count() != 0;
        if (!has_held_claims && row_count == 1) throw;
        if (!has_held_claims) max_item_count_ = item_count / 2;
        settle_claims();
        continue;
      }
      process_batch(rows.first(row_count), items.first(item_count), statuses, busy_rows);
      rows = rows.subspan(row_count);
      items = items.subspan(item_count);
    }
    stop_if_interrupted();
    return busy_rows;
  }

  /// Prints each of `rows` that has a claimed item, or is valid and has no item. Appends to
  /// `busy_rows` each other row that has a busy item. `statuses` are those of the newest claim.
  void process_batch(std::span<const items::Row> rows, std::span<const std::string_view> items,
                     std::span<const ClaimStatus> statuses, RowBatch& busy_rows) {
    text_.clear();
    row_ends_.clear();
    // Element i is the number of claimed items in the first i rows of `text_`.
    claimed_counts_.assign(1, 0);
    std::size_t item_index = 0;
    for (const items::Row& row : rows) {
      const std::span row_statuses = statuses.subspan(item_index, row.item_count);
      const std::size_t claimed_count = std::ranges::count(row_statuses, ClaimStatus::claimed);
      if (claimed_count != 0 || (row.item_count == 0 && !row.is_invalid)) {
        text_ += row.text;
        if (!row.text.ends_with('\n')) text_ += '\n';
        row_ends_.push_back(text_.size());
        claimed_counts_.push_back(claimed_counts_.back() + claimed_count);
      } else if (std::ranges::contains(row_statuses, ClaimStatus::busy)) {
        busy_rows.rows.push_back(row);
        busy_rows.items.append_range(items.subspan(item_index, row.item_count));
      }
      item_index += row.item_count;
    }
    const std::size_t written_row_count = output_.write_rows(text_, row_ends_);
    claims_.mark_printed(claimed_counts_[written_row_count], output_.get_written_size());
    if (renews_items_) renew_seen_items(items, statuses);
    update_claims();
    if (claims_.get_claim_count() >= max_held_claim_count) settle_claims();
  }

  /// A claim does not restart the time of an item in a window, and an add does.
  void renew_seen_items(std::span<const std::string_view> items,
                        std::span<const ClaimStatus> statuses) {
    std::vector<std::string_view> seen_items;
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (statuses[i] == ClaimStatus::seen) seen_items.push_back(items[i]);
    }
    add_remote_items(filter_, seen_items);
  }

  /// Completes the claims whose rows are delivered and renews the others, without waiting for the
  /// reader.
  void update_claims() {
    claims_.complete_claims(output_.poll_delivered_size());
    claims_.renew_leases();
  }

  /// Waits for the reader and completes all claims, unless `is_cancelled` returns true first.
  void settle_claims(const std::function<bool()>& is_cancelled = [] { return false; }) {
    if (claims_.get_claim_count() != 0 && output_.wait_until_delivered(is_cancelled))
      claims_.complete_claims(output_.get_written_size());
  }

  void stop_if_interrupted() {
    if (stop_signal == 0) return;
    settle_claims();
    throw Interrupted();
  }

  client::RemoteFilter& filter_;
  const bool renews_items_;
  HeldClaims claims_;
  DeliveryTracker output_;
  std::size_t max_item_count_ = client::max_items_per_claim;
  // The buffers of `process_batch`.
  std::string text_;
  std::vector<std::size_t> row_ends_;
  std::vector<std::size_t> claimed_counts_;
};

}  // namespace

void dedupe_with_claims(ItemInput& input, const Location& location, std::chrono::seconds lease) {
  client::Address address = resolve_server_address(location);
  // A stop signal cancels no request. The final add and release must still be sent, and a release
  // could overtake a cancelled claim.
  address.server.check_interrupted = [] {};
  client::RemoteFilter filter(address);
  const std::optional<http::Json> description = filter.describe_filter();
  if (!description) throw std::runtime_error("there is no filter at " + location.url_or_path);
  RemoteDedupe(filter, *description, lease).process_input(input);
}

}  // namespace bloomsrv::cli
