#pragma once

#include "core/filter_impl.hpp"
#include "core/item_types/levels.hpp"

namespace bloomsrv::item_types {

/// Wraps a filter of any kind whose item type has levels, and keeps an EntrySummary. An entry stays
/// in the summary until the filter is cleared. In a file the summary is the first part.
class LeveledFilter final : public FilterImpl {
 public:
  /// The bytes that this object charges to a budget.
  static constexpr std::uint64_t overhead_bytes = 160;

  LeveledFilter(ItemType type, std::unique_ptr<FilterImpl> inner, const EntrySummary& summary = {})
      : type_(type), inner_(std::move(inner)), summary_(summary) {}

  [[nodiscard]] const FilterImpl& get_inner() const { return *inner_; }
  [[nodiscard]] const EntrySummary& get_summary() const { return summary_; }
  /// Returns the maximum number of entries that one lookup probes now.
  [[nodiscard]] std::size_t get_probe_count() const {
    return std::min(summary_.levels.size(), get_max_probe_count(type_));
  }

  void contains(std::span<const Hash> hashes, Answer* found, Time now) const override;
  AddResult add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                AddPolicy options) override;
  void remove(MutationContext& context, std::span<const Hash> hashes, Answer* removed) override;
  [[nodiscard]] std::uint64_t count_copies(const Hash& hash, Time now) const override {
    return summary_.may_contain(type_, hash) ? inner_->count_copies(hash, now) : 0;
  }
  [[nodiscard]] std::unique_ptr<FilterImpl> make_empty() const override {
    return std::make_unique<LeveledFilter>(type_, inner_->make_empty());
  }
  [[nodiscard]] FilterStats get_stats() const override;
  [[nodiscard]] Parts serialize(const SerializeOptions& options) const override;
  [[nodiscard]] std::unique_ptr<MergeSource> make_merge_source() const override;

  [[nodiscard]] bool is_changed_by_repeated_add(const Settings& settings,
                                                AddPolicy options) const override {
    return inner_->is_changed_by_repeated_add(settings, options);
  }
  void append_layers(LayerList& list) const override { inner_->append_layers(list); }
  [[nodiscard]] std::size_t get_layer_count() const override { return inner_->get_layer_count(); }
  [[nodiscard]] std::uint64_t get_free_capacity() const override {
    return inner_->get_free_capacity();
  }
  [[nodiscard]] std::uint64_t get_reserved_bytes() const override {
    return overhead_bytes + inner_->get_reserved_bytes();
  }
  void advance_time(MutationContext& context, Time now) override {
    inner_->advance_time(context, now);
  }
  [[nodiscard]] Time get_next_expiry() const override { return inner_->get_next_expiry(); }
  [[nodiscard]] Time get_time() const override { return inner_->get_time(); }
  void set_time(Time now) override { inner_->set_time(now); }
  void close_add_group() override { inner_->close_add_group(); }
  void age_items(MutationContext& context, Time added_before, Time duration) override {
    inner_->age_items(context, added_before, duration);
  }

 private:
  /// Returns the number of leading `hashes` that `summary_` may contain.
  [[nodiscard]] std::size_t count_summarized(std::span<const Hash> hashes) const;
  AddResult add_to_inner(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                         AddPolicy options);

  const ItemType type_;
  std::unique_ptr<FilterImpl> inner_;
  EntrySummary summary_;
};

/// Returns a loader that reads the summary, and passes the other parts to the loader of `kind`.
std::unique_ptr<Loader> make_leveled_loader(const KindInfo& kind, StoredHeader header);

}  // namespace bloomsrv::item_types
