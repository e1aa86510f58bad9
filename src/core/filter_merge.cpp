#include "bloomsrv/filter.hpp"
#include "core/filter_impl.hpp"

namespace bloomsrv {

struct MergeDraft {
  struct FilterVersion {
    const Filter* filter = nullptr;
    std::uint64_t revision = 0;

    [[nodiscard]] bool is_current(const Filter& other) const {
      return filter == &other && revision == FilterInternals::get_revision(other);
    }
  };

  FilterVersion target;
  FilterVersion source;
  std::uint64_t reserved_bytes = 0;
  /// Null if the union is too full.
  std::unique_ptr<FilterImpl> union_impl;
};

namespace {

/// Returns `done` if the two filters' settings permit a merge, and otherwise the error.
MergeResult check_merge_compatibility(const Filter& target, const Filter& source) {
  if (target.kind() == Kind::window || source.kind() == Kind::window)
    return MergeResult::has_window;
  if (target.settings().item_type != source.settings().item_type)
    return MergeResult::item_types_differ;
  if (target.kind() == Kind::frozen)
    return target.settings() == source.settings() ? MergeResult::done : MergeResult::wrong_kind;
  if (target.kind() != source.kind() ||
      target.settings().hash_function != source.settings().hash_function)
    return MergeResult::wrong_kind;
  return target.settings().key_scheme() == source.settings().key_scheme()
             ? MergeResult::done
             : MergeResult::seeds_differ;
}

std::unique_ptr<MergeSource> make_locked_merge_source(const std::unique_ptr<FilterImpl>& impl,
                                                      CompactSharedMutex& mutex) {
  const std::shared_lock lock(mutex);
  std::unique_ptr<MergeSource> source = impl->make_merge_source();
  if (source) source->mutex = &mutex;
  return source;
}

}  // namespace

std::shared_ptr<MergeDraft> FilterInternals::draft_merge(const Filter& target,
                                                         const Filter& source) {
  if (&source == &target || check_merge_compatibility(target, source) != MergeResult::done)
    return nullptr;
  // The revisions are read first, so that any later mutation invalidates the draft.
  auto draft = std::make_shared<MergeDraft>(
      MergeDraft{{&target, get_revision(target)}, {&source, get_revision(source)}, 0, nullptr});
  const auto target_layers = make_locked_merge_source(target.impl_, target.mutex_);
  const auto source_layers = make_locked_merge_source(source.impl_, source.mutex_);
  const auto bytes =
      target_layers ? target_layers->plan_union(*source_layers, *target.settings_) : std::nullopt;
  if (!bytes) return nullptr;
  draft->reserved_bytes = *bytes;
  draft->union_impl = target_layers->build_union(*source_layers);
  return draft;
}

MergeResult Filter::merge(const Filter& other) {
  return FilterInternals::merge(*this, other, nullptr);
}

MergeResult FilterInternals::merge(Filter& target, const Filter& source, MergeDraft* draft) {
  if (const MergeResult result = check_merge_compatibility(target, source);
      result != MergeResult::done)
    return result;
  const auto target_layers = make_locked_merge_source(target.impl_, target.mutex_);
  if (!target_layers) return MergeResult::wrong_kind;
  if (&source == &target) return MergeResult::done;
  const auto source_layers = make_locked_merge_source(source.impl_, source.mutex_);
  const bool has_draft =
      draft != nullptr && draft->target.is_current(target) && draft->source.is_current(source);
  const std::optional bytes = has_draft
                                  ? draft->reserved_bytes
                                  : target_layers->plan_union(*source_layers, *target.settings_);
  if (!bytes)
    return target.kind() == Kind::frozen ? MergeResult::wrong_kind : MergeResult::shapes_differ;

  // Built separately, so that lookups and a running FilterWriter never see a partial union.
  std::unique_ptr<FilterImpl> union_impl;
  MutationContext context(*target.settings_, target.budget_);
  if (!context.try_allocate(filter_overhead + *bytes, [&] {
        union_impl =
            has_draft ? std::move(draft->union_impl) : target_layers->build_union(*source_layers);
      })) {
    return MergeResult::over_budget;
  }
  if (!union_impl) {
    context.release(filter_overhead + *bytes);
    return MergeResult::too_full;
  }
  const std::lock_guard lock(target.mutex_);
  target.impl_.swap(union_impl);
  ++target.revision_;
  // `union_impl` now holds the old state, and `*bytes` may exceed what the new state reserves.
  context.release(filter_overhead + *bytes + union_impl->get_reserved_bytes() -
                  target.impl_->get_reserved_bytes());
  return MergeResult::done;
}

}  // namespace bloomsrv
