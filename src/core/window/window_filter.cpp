#include "core/window/window_filter.hpp"

#include <format>
#include <utility>

#include "core/window/generations.hpp"
#include "core/window/stamped_tables.hpp"

namespace bloomsrv::window {
namespace {

/// The kind `window`, whose items are in stamped tables. A filter that was stored in format 1 also
/// has generations until they expire, and gets its first table with its next add.
///
/// The filter has a local clock, at a fixed offset from the caller's. Moving the filter to another
/// clock changes only that offset.
class WindowFilter final : public FilterImpl {
 public:
  /// The size of the first part's descriptor: the time on the caller's clock and on the local
  /// clock, the table count, and the state of the stamps.
  static constexpr std::size_t clock_descriptor_size = 8 + 8 + 4 + StampedTables::fields_size;

  WindowFilter(const Settings& settings, const std::optional<table::Geometry>& first_table)
      : settings_(settings), tables_(settings), generations_(settings) {
    if (first_table) tables_.stack.layers.emplace_back(*first_table);
    tables_.stack.set_live_stamps(0);
  }

  void contains(std::span<const Hash> hashes, Answer* found, Time now) const override {
    generations_.find(hashes, found, to_local_time(now));
    tables_.find(hashes, found, to_local_time(now));
  }

  AddResult add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                AddPolicy options) override {
    if (options.rules == Rules::format_1 && tables_.stack.layers.empty()) {
      return generations_.replay_add(context, hashes, added, now_);
    }
    const AddResult result = tables_.add(context, hashes, added, now_, get_table_rate());
    if (!generations_.empty()) {
      std::array<Answer, max_items_per_lock> is_in_generation{};
      generations_.find(hashes, is_in_generation.data(), now_);
      for (std::size_t i = 0; i < hashes.size(); ++i) added[i] &= is_in_generation[i] ^ 1;
    }
    return result;
  }

  [[nodiscard]] bool is_changed_by_repeated_add(const Settings& settings,
                                                AddPolicy) const override {
    return settings.renew;
  }

  [[nodiscard]] std::unique_ptr<FilterImpl> make_empty() const override {
    const auto& layers = tables_.stack.layers;
    auto empty = std::make_unique<WindowFilter>(
        settings_, layers.empty() ? std::nullopt : std::optional(layers.front().get_geometry()));
    empty->now_ = now_;
    empty->offset_ = offset_;
    return empty;
  }

  [[nodiscard]] FilterStats get_stats() const override {
    FilterStats stats;
    generations_.accumulate_stats(stats);
    tables_.stack.accumulate_stats(stats);
    return stats;
  }

  void append_layers(LayerList& list) const override {
    generations_.describe_layers(list);
    tables_.stack.describe_layers(list);
  }

  [[nodiscard]] std::size_t get_layer_count() const override {
    return generations_.get_layer_count() + tables_.stack.layers.size();
  }
  [[nodiscard]] std::uint64_t get_reserved_bytes() const override {
    return generations_.get_reserved_bytes() + tables_.stack.get_reserved_bytes();
  }

  [[nodiscard]] Parts serialize(const SerializeOptions& options) const override {
    std::string clock;
    ByteWriter writer{clock};
    writer(options.date != 0 ? options.date : get_time(), to_local_time(options.now),
           static_cast<std::uint32_t>(tables_.stack.layers.size()));
    tables_.write_fields(writer);
    Parts parts;
    parts.push_back(std::make_unique<Part>(std::move(clock)));
    for (const auto& layer : tables_.stack.layers)
      parts.push_back(layer.make_part(options.undo_record_count));
    generations_.append_parts(options, parts);
    return parts;
  }

  void advance_time(MutationContext& context, Time now) override {
    now_ = to_local_time(now);
    generations_.remove_expired(context, now_);
    tables_.advance(context, now_);
  }

  [[nodiscard]] Time get_next_expiry() const override {
    const Time local_expiry =
        std::min(generations_.get_next_expiry(), tables_.get_next_work_time(now_));
    return local_expiry > max_stored_time ? never : local_expiry + offset_;
  }

  [[nodiscard]] Time get_time() const override { return now_ + offset_; }
  void set_time(Time now) override { offset_ = now - now_; }

  void close_add_group() override { tables_.close_open_stamp(now_); }

  /// Advances the local clock by `duration`, and postpones the stamps of later adds by as much.
  void age_items(MutationContext& context, Time added_before, Time duration) override {
    duration = std::min(duration, max_stored_time - now_);
    tables_.postpone_stamps(added_before - offset_, duration);
    now_ += duration;
    offset_ -= duration;
    advance_time(context, get_time());
  }

 private:
  friend class WindowLoader;

  /// Converts `now` from the caller's clock to the local clock. The result is never before `now_`,
  /// and never above the maximum that a file can store.
  [[nodiscard]] Time to_local_time(Time now) const {
    return std::clamp(now - offset_, now_, max_stored_time);
  }

  /// Returns the false-positive rate that the generations leave for the tables.
  [[nodiscard]] double get_table_rate() const {
    return settings_.probe_rate() * (1 - generations_.get_rate_share());
  }

  const Settings& settings_;
  StampedTables tables_;
  Generations generations_;
  Time now_ = 0;
  // The caller's time minus the local time.
  Time offset_ = 0;
};

/// Loads a window from a file, whose parts are the clock, the tables and the generations' layers.
/// Version 1 has only the layers, and its local clock is Unix time.
class WindowLoader final : public Loader {
 public:
  explicit WindowLoader(StoredHeader header)
      : header_(std::move(header)),
        settings_(std::make_shared<Settings>(header_.settings)),
        window_(std::make_unique<WindowFilter>(*settings_, std::nullopt)),
        expects_clock_(header_.version > 1) {
    if (header_.part_count < (expects_clock_ ? 1 : 0) || header_.part_count > 2 * max_layers + 1) {
      throw FormatError(std::format("invalid part count {} for a window", header_.part_count));
    }
  }

  [[nodiscard]] std::size_t get_descriptor_size() const override {
    if (expects_clock_) return WindowFilter::clock_descriptor_size;
    return remaining_table_count_ != 0 ? StampedTables::Layer::descriptor_size
                                       : bloom::Layer::descriptor_size;
  }

  std::span<char> begin_part(ByteReader fields) override {
    if (!expects_clock_) {
      return remaining_table_count_ != 0 ? get_stack().begin_loading(header_, fields)
                                         : window_->generations_.begin_loading(header_, fields);
    }
    const auto date = fields.read_value<Time>();
    fields(window_->now_, remaining_table_count_);
    for (const Time time : {date, window_->now_}) validate_stored_time(time);
    if (remaining_table_count_ >= header_.part_count)
      throw FormatError(std::format("table count {} is not below the part count {}",
                                    remaining_table_count_, header_.part_count));
    window_->tables_.read_fields(fields, window_->now_);
    window_->set_time(date);
    return {};
  }

  void inspect_payload(std::span<const char> chunk) override {
    remaining_table_count_ != 0 ? get_stack().layers.back().load_chunk(chunk)
                                : window_->generations_.get_newest_layer().load_chunk(chunk);
  }

  void end_part() override {
    if (std::exchange(expects_clock_, false)) return;
    if (remaining_table_count_ == 0) return window_->generations_.get_newest_layer().end_loading();
    get_stack().layers.back().end_loading(get_stack().get_live_stamps());
    --remaining_table_count_;
  }

  FilterComponents finish() override {
    if (get_stack().get_max_rate() > window_->get_table_rate() ||
        (!settings_->renew && !window_->generations_.empty())) {
      throw FormatError(std::format(
          "the window's layers are invalid for its settings: false-positive rate {}, renew {}",
          settings_->target_rate(), settings_->renew));
    }
    window_->now_ = std::max(window_->now_, window_->generations_.get_newest_start());
    return {settings_, std::move(window_)};
  }

 private:
  table::TableStack<StampedTables::Layer>& get_stack() { return window_->tables_.stack; }

  const StoredHeader header_;
  const std::shared_ptr<const Settings> settings_;
  std::unique_ptr<WindowFilter> window_;
  bool expects_clock_;
  std::uint32_t remaining_table_count_ = 0;
};

}  // namespace

Shape plan_first_layer(const Settings& settings) {
  return StampedTables::plan_first_table(settings, settings.probe_rate()).value().to_shape();
}

FilterComponents make_filter(MutationContext& context, Rules rules) {
  const Settings& settings = context.settings;
  FilterComponents components{std::make_shared<Settings>(settings), nullptr};
  // In format 1 a window's generations had to fit in the budget, but were not reserved at creation.
  const std::optional table = rules == Rules::current
                                  ? StampedTables::plan_first_table(settings, settings.probe_rate())
                                  : std::nullopt;
  const std::uint64_t bytes = table ? StampedTables::Layer::get_reservation_bytes(*table)
                                    : Generations::get_default_reservation_bytes(settings);
  if (!context.try_allocate(filter_overhead + bytes, [&] {
        components.impl = std::make_unique<WindowFilter>(*components.settings, table);
      })) {
    throw OverBudget();
  }
  if (!table) context.release(bytes);
  return components;
}

std::unique_ptr<Loader> make_loader(StoredHeader header) {
  return std::make_unique<WindowLoader>(std::move(header));
}

}  // namespace bloomsrv::window
