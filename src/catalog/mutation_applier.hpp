#pragma once

#include "catalog/catalog.hpp"

namespace bloomsrv::engine {

/// The visitor for one call of `Catalog::apply`, which defines what each mutation does. Each
/// overload first handles the cases that change nothing, so a dry run and a real run share that
/// code.
class Catalog::MutationApplier {
 public:
  MutationApplier(Catalog& catalog, std::span<Answer> answers, Mode mode)
      : catalog_(catalog),
        answers_(answers),
        is_dry_run_(mode == Mode::dry_run),
        is_incremental_(mode == Mode::apply_incrementally) {}

  // These are in apply.cpp.
  OperationResult operator()(const Create& create);
  OperationResult operator()(const ItemMutation& mutation);
  OperationResult operator()(const Clear& clear);
  OperationResult operator()(const Watch& watch);
  OperationResult operator()(const Delete& request);
  OperationResult operator()(const SetMemoryLimit& limit);
  OperationResult operator()(const Tick& tick);
  OperationResult operator()(const ClockUpdate& update);
  OperationResult operator()(const Expire& expire);
  OperationResult operator()(const Rename& rename);
  OperationResult operator()(const CheckNameFree& check);
  OperationResult operator()(const Merge& merge);

  // These can affect many filters, and are in apply_bulk.cpp.
  OperationResult operator()(const DeleteAll& request);
  OperationResult operator()(const Import& import);
  OperationResult operator()(const ResumeBulk& resume);

  // This is in apply_claims.cpp, as is `claim_items`.
  OperationResult operator()(const ReleaseClaim& release);

 private:
  /// Returns a result whose details hold the id and the settings of `entry`.
  static OperationResult describe_entry(const Entry& entry, Status status, std::string_view name);

  /// Returns the filter `name`, or null. It removes one that has expired, unless this is a dry run.
  EntryPointer find_unexpired(std::string_view name);

  /// Returns Status::has_effect in a dry run, and otherwise calls `effect`.
  template <typename Effect>
  OperationResult apply_unconditionally(Effect effect) {
    if (is_dry_run_) return {Status::has_effect};
    effect();
    return {};
  }

  /// Calls `assign`, which gives `name` to another filter through the registry, and unregisters
  /// `replaced` if that is not null. `assign` takes the registry's `replaced` argument.
  template <typename Assign>
  void replace_entry(std::string_view name, const EntryPointer& replaced, Assign assign) {
    if (replaced) catalog_.preserve_before_write(name, replaced);
    std::shared_ptr<Entry> old_entry;
    assign(&old_entry);
    if (replaced) catalog_.unregister_entry(name, *replaced);
  }

  /// Always true under the current rules.
  [[nodiscard]] bool is_below_format_1_filter_limit() const;
  /// Sets `entry` to the new filter. If a concurrent ItemMutation has created one first, it sets
  /// `entry` to that and returns Status::name_in_use. After another failure `entry` is null.
  Status create_filter(const Create& create, EntryPointer& entry);
  OperationResult merge_into(std::string_view name, const EntryPointer& target,
                             const Filter& source, MergeDraft* draft);

  /// Sets every answer to `rejected_answer`, and returns a result with `status`.
  OperationResult reject_items(Status status, std::string_view name);
  /// Returns whether `mutation` would leave `filter` unchanged.
  bool is_no_op(const ItemMutation& mutation, const Filter& filter, std::span<const Hash> hashes);
  OperationResult add_items(const ItemMutation& mutation, StoredEntry& entry,
                            std::span<const Hash> hashes);
  OperationResult remove_items(const ItemMutation& mutation, StoredEntry& entry,
                               std::span<const Hash> hashes);
  OperationResult claim_items(const ItemMutation& mutation, StoredEntry& entry,
                              std::span<const Hash> hashes);
  /// Returns the result of `mutation`, which processed `processed_count` items.
  [[nodiscard]] OperationResult make_item_result(const ItemMutation& mutation, const Filter& filter,
                                                 Status status, std::size_t processed_count) const;
  /// Answers the items after the first `accepted_count`, which a full filter did not take. An item
  /// that it already holds counts as not new, unless adding it again would have had an effect.
  void answer_remaining_items(const Filter& filter, std::span<const Hash> hashes,
                              std::size_t accepted_count, AddPolicy policy);
  [[nodiscard]] AddPolicy get_add_policy(const ItemMutation& mutation) const {
    return {mutation.action == ItemMutation::Action::add_if_absent, catalog_.rules_};
  }

  OperationResult begin_bulk(BulkMutation bulk);
  /// Returns the result with which `import` fails, or std::nullopt if it can be installed.
  std::optional<OperationResult> validate_import(const Import& import);
  /// Returns whether `import` is large, and is certain to be accepted without counting the memory
  /// of the filters that it replaces.
  [[nodiscard]] bool can_install_incrementally(const Import& import) const;
  /// Installs about `max_count` more filters of `bulk`. Returns whether it has installed all.
  bool install_increment(BulkMutation& bulk, std::uint32_t max_count);
  /// Installs or merges `staged`, and records that in `details`. It takes the filter out of
  /// `staged`, which may outlive the catalog.
  void install_filter(StagedFilter& staged, const Import& import, ResultDetails& details);
  OperationResult merge_staged_filter(const StagedFilter& staged, const EntryPointer& target,
                                      bool adopts_expiry);
  /// `replaced` is the filter that has the name, or null.
  void insert_staged_filter(const StagedFilter& staged, const EntryPointer& replaced,
                            bool keeps_expiry);

  Catalog& catalog_;
  const std::span<Answer> answers_;
  const bool is_dry_run_;
  const bool is_incremental_;
};

}  // namespace bloomsrv::engine
