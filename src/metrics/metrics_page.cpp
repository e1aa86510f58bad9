#include "metrics/metrics_page.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <format>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "metrics/counters.hpp"

namespace bloomsrv::metrics {
namespace {

constexpr Protocol protocols[] = {http, resp};

/// Returns `name="value"`. `value` contains no newline, so quoting is the only escaping needed.
std::string format_label(std::string_view name, std::string_view value) {
  return (std::ostringstream() << name << '=' << std::quoted(value)).str();
}

std::string format_label(Protocol protocol) {
  return format_label("protocol", protocol == http ? "http" : "resp");
}

template <typename Projection>
std::uint64_t sum_shards(Protocol protocol, Projection projection) {
  std::uint64_t sum = 0;
  for (const Counters& counters : all_counters[protocol]) sum += std::invoke(projection, counters);
  return sum;
}

/// Appends metrics to `out` in the Prometheus text format.
class PrometheusWriter {
 public:
  void begin_family(std::string_view name, std::string_view type, std::string_view help) {
    family_name_ = name;
    out += std::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  }

  template <typename Number>
  void write_sample(const std::string& labels, Number value, std::string_view suffix = {}) {
    // std::format would write 0.0001 as 1e-04.
    out += fmt::format("{}{}{} {}\n", family_name_, suffix,
                       labels.empty() ? "" : "{" + labels + "}", +value);
  }

  template <typename Number>
  void write_scalar(std::string_view name, std::string_view help, Number value) {
    begin_family(name, name.ends_with("_total") ? "counter" : "gauge", help);
    write_sample("", value);
  }

  std::string out;

 private:
  std::string_view family_name_;
};

void write_traffic(PrometheusWriter& writer, const std::array<const CallCounters*, 2>& calls) {
  writer.begin_family("bloomsrv_requests_total", "counter",
                      "Requests answered, by route or command.");
  for (const Protocol protocol : protocols) {
    const auto write_call_sample = [&](std::string_view call, std::uint64_t count) {
      writer.write_sample(format_label(protocol) + "," + format_label("call", call), count);
    };
    for (std::size_t call = 0; call < calls[protocol]->names.size(); ++call) {
      write_call_sample(calls[protocol]->names[call], calls[protocol]->get_total(call));
    }
    write_call_sample("other", sum_shards(protocol, &Counters::other_requests));
  }
  writer.begin_family("bloomsrv_errors_total", "counter", "Error replies, by HTTP status.");
  for (const Protocol protocol : protocols) {
    for (std::size_t i = 0; i < all_counters[0][0].errors.size(); ++i) {
      const std::uint64_t count =
          sum_shards(protocol, [&](const Counters& counters) { return counters.errors[i].load(); });
      if (count == 0 && i != 0) continue;
      writer.write_sample(
          format_label(protocol) + "," +
              format_label("status", protocol == http ? std::to_string(400 + i) : "error"),
          count);
    }
  }
  writer.begin_family("bloomsrv_items_total", "counter",
                      "Items sent to be looked up, added or removed.");
  for (const Protocol protocol : protocols)
    writer.write_sample(format_label(protocol), sum_shards(protocol, &Counters::items));
}

void write_latencies(PrometheusWriter& writer) {
  writer.begin_family("bloomsrv_request_duration_seconds", "histogram",
                      "Time from a whole request to its reply.");
  for (const Protocol protocol : protocols) {
    std::uint64_t count = 0;
    for (std::size_t i = 0; i <= latency_bounds_us.size(); ++i) {
      count += sum_shards(protocol,
                          [&](const Counters& counters) { return counters.latencies[i].load(); });
      const std::string bound =
          i == latency_bounds_us.size()
              ? "+Inf"
              : fmt::to_string(static_cast<double>(latency_bounds_us[i]) / 1e6);
      writer.write_sample(format_label(protocol) + "," + format_label("le", bound), count,
                          "_bucket");
    }
    writer.write_sample(format_label(protocol),
                        static_cast<double>(sum_shards(protocol, &Counters::latency_ns)) / 1e9,
                        "_sum");
    writer.write_sample(format_label(protocol), count, "_count");
  }
}

/// Writes the lookup and add counters by result. Each of `rows` is a label prefix and its counts.
void write_result_counters(
    PrometheusWriter& writer, std::string_view lookups_metric, std::string_view adds_metric,
    const std::vector<std::pair<std::string, engine::Traffic::Counts>>& rows) {
  using engine::Traffic;
  const auto write_event = [&](Traffic::Event event, const char* result) {
    for (const auto& [labels, counts] : rows)
      writer.write_sample(labels + format_label("result", result), counts[event]);
  };
  writer.begin_family(lookups_metric, "counter", "Items looked up, by whether they were found.");
  write_event(Traffic::hit, "hit");
  write_event(Traffic::miss, "miss");
  writer.begin_family(adds_metric, "counter", "Items sent to be added, by what became of them.");
  write_event(Traffic::new_add, "new");
  write_event(Traffic::repeated_add, "repeated");
  write_event(Traffic::rejected_add, "refused");
}

void write_store(PrometheusWriter& writer, const engine::Store& store) {
  write_result_counters(writer, "bloomsrv_lookups_total", "bloomsrv_adds_total",
                        {{"", store.get_traffic().get_totals()}});
  if (const std::optional replica = store.get_replica_state()) {
    using Seconds = std::chrono::duration<double>;
    writer.write_scalar("bloomsrv_replica_freshness_seconds",
                        "The replica's lease, or 0 while it has none.",
                        Seconds(replica->freshness).count());
    writer.write_scalar("bloomsrv_replica_lag_seconds",
                        "Time since the start of its latest finished catch-up.",
                        Seconds(replica->lag).count());
  }
  writer.write_scalar("bloomsrv_memory_used_bytes", "Memory that filters and claims have reserved.",
                      store.get_catalog().get_used_bytes());
  writer.write_scalar("bloomsrv_memory_limit_bytes", "Memory that filters may reserve.",
                      store.get_catalog().get_max_memory());
  const engine::JournalState journal = store.get_journal_state();
  writer.write_scalar("bloomsrv_journal_bytes", "Journal since the last snapshot.", journal.bytes);
  writer.write_scalar("bloomsrv_snapshot_running", "Whether a snapshot is being written.",
                      journal.is_snapshot_running);
  writer.write_scalar("bloomsrv_snapshots_total", "Snapshots written.", journal.snapshots);
  writer.write_scalar("bloomsrv_snapshot_failures_total", "Snapshots that failed.",
                      journal.failed_snapshots);
}

void write_claims(PrometheusWriter& writer, const engine::ClaimStats& stats) {
  writer.write_scalar("bloomsrv_claims_open", "Claims that hold items.", stats.open_count);
  writer.write_scalar("bloomsrv_claimed_items", "Items that claims hold.", stats.item_count);
  writer.write_scalar("bloomsrv_claims_completed_total", "Claims whose items were all added.",
                      stats.completed_count);
  writer.write_scalar("bloomsrv_claims_expired_total",
                      "Claims that still held items when their lease ended.", stats.expired_count);
  writer.write_scalar("bloomsrv_claims_released_total", "Claims that a client released.",
                      stats.released_count);
}

/// Returns the used fraction of the capacity. Duplicates in a counting filter use no capacity. A
/// Bloom filter can be full before its item count reaches the capacity, because that count omits
/// adds that were false positives.
double compute_fill_ratio(const Filter& filter, const FilterStats& stats) {
  if (stats.is_full && filter.settings().expansion == 0) return 1;
  std::uint64_t item_count = stats.inserted;
  if (filter.settings().counting) {
    item_count = 0;
    for (const auto& [shape, layer_item_count] : filter.layers()) item_count += layer_item_count;
  }
  return static_cast<double>(item_count) / std::max(1.0, static_cast<double>(stats.capacity));
}

void write_filters(PrometheusWriter& writer, const engine::Store& store,
                   const FilterSelector& filters) {
  writer.write_scalar("bloomsrv_filters", "Filters.", filters.get_scanned_count());
  struct Row {
    std::string labels;
    FilterStats stats;
    double fill_ratio;
    double target_rate;
    Kind kind;
    bool is_fixed;
  };
  std::vector<Row> rows;
  std::vector<std::pair<std::string, engine::Traffic::Counts>> traffic_rows;
  for (const auto& [name, entry] : filters.get_selected()) {
    const Settings& settings = entry->filter.settings();
    const FilterStats stats = entry->filter.stats();
    rows.push_back({format_label("filter", name), stats, compute_fill_ratio(entry->filter, stats),
                    settings.target_rate(), settings.kind,
                    settings.expansion == 0 && settings.kind != Kind::frozen});
    traffic_rows.emplace_back(
        rows.back().labels + ",",
        store.get_traffic().find_stats(name).value_or(engine::Traffic::Stats()).counts);
  }
  write_result_counters(writer, "bloomsrv_filter_lookups_total", "bloomsrv_filter_adds_total",
                        traffic_rows);
  const auto write_gauge = [&](std::string_view name, std::string_view help, auto get_value) {
    writer.begin_family(name, "gauge", help);
    for (const Row& row : rows) writer.write_sample(row.labels, get_value(row));
  };
  writer.begin_family("bloomsrv_filter_info", "gauge", "The kind, as a label.");
  for (const Row& row : rows)
    writer.write_sample(row.labels + "," + format_label("kind", name_of(row.kind)), 1);
  write_gauge("bloomsrv_filter_items",
              "Adds that found their item new, less those removed or expired.",
              [](const Row& row) { return row.stats.inserted; });
  write_gauge("bloomsrv_filter_removed_items", "Removes that found their item.",
              [](const Row& row) { return row.stats.removed; });
  write_gauge("bloomsrv_filter_fill_ratio",
              "Distinct items over the capacity of the layers so far.",
              [](const Row& row) { return row.fill_ratio; });
  write_gauge("bloomsrv_filter_fixed",
              "Whether it refuses items when it is full, and does not grow.",
              [](const Row& row) { return row.is_fixed; });
  write_gauge("bloomsrv_filter_size_bytes", "Size of the bits.",
              [](const Row& row) { return row.stats.size_bytes; });
  write_gauge("bloomsrv_filter_false_positive_ratio",
              "The current rate, from the bits that are set.",
              [](const Row& row) { return row.stats.current_false_positive_rate; });
  write_gauge("bloomsrv_filter_target_false_positive_ratio", "The rate that was asked for.",
              [](const Row& row) { return row.target_rate; });
}

}  // namespace

std::uint64_t get_resident_bytes() {
  std::uint64_t page_count = 0;
  std::ifstream("/proc/self/statm") >> page_count >> page_count;
  return page_count * getpagesize();
}

std::string MetricsPage::render(const FilterSelector& filters) const {
  store.get_traffic().decay();
  PrometheusWriter writer;
  writer.begin_family("bloomsrv_build_info", "gauge", "The version, as a label.");
  writer.write_sample(format_label("version", BLOOMSRV_VERSION), 1);
  writer.write_scalar("bloomsrv_ready", "Whether /readyz succeeds.",
                      !status.is_stopping && !store.get_unavailable_reason());
  writer.write_scalar("bloomsrv_connections", "Open connections.", status.connection_count.load());
  writer.write_scalar("process_resident_memory_bytes", "Resident memory.", get_resident_bytes());
  if (source != nullptr) {
    writer.write_scalar("bloomsrv_source_fresh", "Whether /check is using its filter.",
                        source->is_fresh());
  }
  write_traffic(writer, calls);
  write_latencies(writer);
  write_store(writer, store);
  write_claims(writer, store.get_catalog().get_claims().get_stats());
  write_filters(writer, store, filters);
  return std::move(writer.out);
}

}  // namespace bloomsrv::metrics
