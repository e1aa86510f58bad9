#include "catalog/scheme_tracker.hpp"
#include "storage/journal/mutation_codec.hpp"
#include "storage/journal/mutation_encoding.hpp"

namespace bloomsrv::storage {
namespace {

using namespace encoding;

/// Applies one record at a time.
class RecordReplayer {
 public:
  RecordReplayer(std::string_view records, Catalog& catalog,
                 const std::function<void(Mutation&)>& prepare)
      : reader_{{records}}, catalog_(catalog), prepare_(prepare) {}

  void run() {
    while (!reader_.remaining.empty()) {
      read_record();
      apply_record();
      reader_.memory.release();
    }
  }

 private:
  /// In format 1 a transaction began with the seed that each of some names had to have, or
  /// std::nullopt if the name had to be unused.
  struct SeedGuard {
    std::size_t mutation_index;
    std::string_view name;
    std::optional<std::uint64_t> seed;
  };

  void read_record() {
    mutations_.clear();
    guards_.clear();
    is_format_1_ = is_transaction_ = false;
    mode_ = Catalog::Mode::apply;
    for (Tag tag{}; (tag = reader_.read_value<Tag>()) != Tag::end;) {
      if (Mutation mutation; MutationCodecs::read(reader_, tag, mutation)) {
        mutations_.push_back(std::move(mutation));
      } else if (tag == Tag::transaction) {
        is_transaction_ = true;
      } else if (tag == Tag::incremental) {
        mode_ = Catalog::Mode::apply_incrementally;
      } else if (tag == Tag::old_clock_reading) {
        serialize_reading(reader_,
                          std::get<ClockUpdate>(mutations_.emplace_back(ClockUpdate{})).reading);
      } else {
        is_format_1_ = true;
        read_format_1_mutation(tag);
      }
    }
  }

  void read_format_1_mutation(Tag tag) {
    if (tag == Tag::old_create) {
      Create create;
      reader_(create.name, create.id);
      reader_.transfer_ttl(create.ttl);
      create.settings = read_format_1_settings(reader_);
      mutations_.emplace_back(create);
    } else if (tag == Tag::old_add) {
      ItemMutation add;
      const std::span items = reader_.allocate_array<HashedItems>(1);
      reader_(add.name, items[0].scheme.seed);
      if (FilterSpec* const spec = reader_.transfer_optional(add.if_missing)) {
        reader_(spec->id);
        spec->settings = read_format_1_settings(reader_);
      }
      items[0].hashes = reader_.read_hashes(reader_.read_value<std::uint32_t>());
      add.items = items;
      mutations_.emplace_back(add);
    } else if (tag == Tag::old_guard) {
      for (auto count = reader_.read_value<std::uint32_t>(); count != 0; --count) {
        SeedGuard guard{mutations_.size(), reader_.read_value<std::string_view>(), {}};
        if (std::uint64_t* const seed = reader_.transfer_optional(guard.seed)) reader_(*seed);
        guards_.push_back(guard);
      }
    } else if (tag == Tag::old_delete_one) {
      Delete request{reader_.read_value<std::string_view>()};
      if (FilterId* const id = reader_.transfer_optional(request.fallback_id)) reader_(*id);
      mutations_.emplace_back(request);
    } else if (tag == Tag::old_delete_all) {
      mutations_.emplace_back(DeleteAll{});
    } else if (tag == Tag::old_import) {
      Import import;
      reader_(import.bare_name, import.id);
      if (reader_.read_value<bool>()) import.if_present = Import::IfPresent::replace;
      reader_(import.extent);
      mutations_.emplace_back(import);
    } else if (tag == Tag::old_tick) {
      const Tick tick{reader_.read_value<Time>(), 0, Rules::format_1};
      validate_stored_time(tick.now);
      mutations_.emplace_back(tick);
    } else {
      throw NewerFormat("a mutation of an unknown type");
    }
  }

  /// A record is applied completely or not at all. One of format 1 ends at its first stale
  /// mutation, and the server wrote the rest in a later record.
  void apply_record() {
    if (mode_ == Catalog::Mode::apply_incrementally && mutations_.size() != 1)
      throw FormatError("an incremental record must hold exactly one mutation");
    for (const Mutation& mutation : mutations_) catalog_.complete_conflicting_bulk(mutation);
    SchemeTracker tracker(catalog_);
    const auto is_covered = [&](const Mutation& mutation) {
      return tracker.track_and_check_hashes(mutation);
    };
    if (!is_format_1_ && !std::ranges::all_of(mutations_, is_covered)) return;
    std::optional<TransactionIsolation::Guard> transaction;
    if (is_transaction_) transaction.emplace(catalog_.get_isolation(), mutations_);
    auto guard = guards_.begin();
    for (std::size_t mutation_index = 0; mutation_index < mutations_.size(); ++mutation_index) {
      for (; guard != guards_.end() && guard->mutation_index == mutation_index; ++guard) {
        const EntryPointer entry = catalog_.find(guard->name);
        if (guard->seed != (entry ? std::optional(entry->filter.settings().seed) : std::nullopt))
          return;
      }
      if (apply(mutations_[mutation_index]) == Status::stale_key_scheme) return;
    }
  }

  Status apply(Mutation& mutation) {
    if (std::holds_alternative<Import>(mutation) || std::holds_alternative<Merge>(mutation))
      prepare_(mutation);
    const auto* const update = std::get_if<ItemMutation>(&mutation);
    answers_.resize(update != nullptr ? update->items.front().hashes.size() : 0);
    return catalog_.apply(mutation, answers_, mode_).status;
  }

  MutationReader reader_;
  Catalog& catalog_;
  const std::function<void(Mutation&)>& prepare_;
  std::vector<Mutation> mutations_;
  std::vector<SeedGuard> guards_;
  bool is_format_1_ = false;
  bool is_transaction_ = false;
  Catalog::Mode mode_ = Catalog::Mode::apply;
  std::vector<Answer> answers_;
};

}  // namespace

void replay_records(std::string_view records, Catalog& catalog,
                    const std::function<void(Mutation&)>& prepare) {
  RecordReplayer(records, catalog, prepare).run();
}

}  // namespace bloomsrv::storage
