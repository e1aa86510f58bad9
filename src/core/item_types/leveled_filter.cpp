#include "core/item_types/leveled_filter.hpp"

#include <utility>

namespace bloomsrv::item_types {
namespace {

class LeveledMergeSource final : public MergeSource {
 public:
  LeveledMergeSource(ItemType type, std::unique_ptr<MergeSource> inner, const EntrySummary& summary)
      : type_(type), inner_(std::move(inner)), summary_(summary) {}

  [[nodiscard]] std::optional<std::uint64_t> plan_union(const MergeSource& other,
                                                        const Settings& settings) override {
    return inner_->plan_union(*downcast(other).inner_, settings).transform([](std::uint64_t bytes) {
      return LeveledFilter::overhead_bytes + bytes;
    });
  }

  [[nodiscard]] std::unique_ptr<FilterImpl> build_union(const MergeSource& other) override {
    inner_->mutex = mutex;
    downcast(other).inner_->mutex = other.mutex;
    std::unique_ptr<FilterImpl> inner_union = inner_->build_union(*downcast(other).inner_);
    if (!inner_union) return nullptr;
    summary_.merge(downcast(other).summary_);
    return std::make_unique<LeveledFilter>(type_, std::move(inner_union), summary_);
  }

 private:
  static const LeveledMergeSource& downcast(const MergeSource& source) {
    return static_cast<const LeveledMergeSource&>(source);
  }

  const ItemType type_;
  const std::unique_ptr<MergeSource> inner_;
  EntrySummary summary_;
};

class LeveledLoader final : public Loader {
 public:
  explicit LeveledLoader(std::unique_ptr<Loader> inner) : inner_(std::move(inner)) {}

  [[nodiscard]] std::size_t get_descriptor_size() const override {
    return has_read_summary_ ? inner_->get_descriptor_size() : sizeof summary_;
  }
  std::span<char> begin_part(ByteReader descriptor) override {
    if (has_read_summary_) return inner_->begin_part(descriptor);
    descriptor(summary_);
    summary_.levels.for_each([](Level level) {
      if (level > first_ipv4_level + address_bits) throw FormatError("invalid level of entries");
    });
    return {};
  }
  void inspect_payload(std::span<const char> pages) override { inner_->inspect_payload(pages); }
  std::span<char> get_next_payload_buffer() override {
    return has_read_summary_ ? inner_->get_next_payload_buffer() : std::span<char>();
  }
  void end_part() override {
    if (std::exchange(has_read_summary_, true)) inner_->end_part();
  }
  FilterComponents finish() override {
    FilterComponents components = inner_->finish();
    components.impl = std::make_unique<LeveledFilter>(components.settings->item_type,
                                                      std::move(components.impl), summary_);
    return components;
  }

 private:
  const std::unique_ptr<Loader> inner_;
  EntrySummary summary_;
  bool has_read_summary_ = false;
};

}  // namespace

/// An entry that is not in the summary is absent even after a false positive. Otherwise its add
/// would be skipped as having no effect, and no lookup would match it.
void LeveledFilter::contains(std::span<const Hash> hashes, Answer* found, Time now) const {
  inner_->contains(hashes, found, now);
  for (std::size_t i = 0; i < hashes.size(); ++i)
    found[i] &= Answer{summary_.may_contain(type_, hashes[i])};
}

AddResult LeveledFilter::add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                             AddPolicy options) {
  for (std::size_t start = 0; start < hashes.size();) {
    const std::size_t count = count_summarized(hashes.subspan(start));
    const bool is_new = count == 0;
    // A new entry is reported as added, so a counting filter must store a copy for its remove.
    AddPolicy policy = options;
    policy.only_if_absent &= !is_new;
    const AddResult result =
        add_to_inner(context, hashes.subspan(start, is_new ? 1 : count), added + start, policy);
    if (result.refusal != Refusal::none) return {start + result.accepted, result.refusal};
    if (is_new) {
      summary_.insert(type_, hashes[start]);
      added[start] = 1;
      context.has_changed = true;
    }
    start += result.accepted;
  }
  return {hashes.size(), Refusal::none};
}

/// Skips the entries that are not in the summary, which could only remove another's fingerprint.
void LeveledFilter::remove(MutationContext& context, std::span<const Hash> hashes,
                           Answer* removed) {
  for (std::size_t start = 0; start < hashes.size();) {
    const std::size_t count = count_summarized(hashes.subspan(start));
    if (count != 0) inner_->remove(context, hashes.subspan(start, count), removed + start);
    start += count + 1;
  }
}

std::size_t LeveledFilter::count_summarized(std::span<const Hash> hashes) const {
  return std::ranges::find_if_not(
             hashes, [&](const Hash& hash) { return summary_.may_contain(type_, hash); }) -
         hashes.begin();
}

AddResult LeveledFilter::add_to_inner(MutationContext& context, std::span<const Hash> hashes,
                                      Answer* added, AddPolicy options) {
  const AddResult result = inner_->add(context, hashes, added, options);
  if (!context.successor) return result;
  inner_ = std::move(context.successor);
  return inner_->add(context, hashes, added, options);
}

FilterStats LeveledFilter::get_stats() const {
  FilterStats stats = inner_->get_stats();
  stats.current_false_positive_rate *= static_cast<double>(get_probe_count());
  return stats;
}

Parts LeveledFilter::serialize(const SerializeOptions& options) const {
  Parts parts = inner_->serialize(options);
  parts.insert(parts.begin(), std::make_unique<Part>(encode_fields(summary_)));
  return parts;
}

std::unique_ptr<MergeSource> LeveledFilter::make_merge_source() const {
  std::unique_ptr<MergeSource> source = inner_->make_merge_source();
  return source ? std::make_unique<LeveledMergeSource>(type_, std::move(source), summary_)
                : nullptr;
}

std::unique_ptr<Loader> make_leveled_loader(const KindInfo& kind, StoredHeader header) {
  if (header.part_count == 0) throw FormatError("the part with the summary of entries is missing");
  --header.part_count;
  return std::make_unique<LeveledLoader>(kind.make_loader(std::move(header)));
}

}  // namespace bloomsrv::item_types
