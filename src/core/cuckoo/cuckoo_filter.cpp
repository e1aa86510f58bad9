#include "core/cuckoo/cuckoo_filter.hpp"

#include <cmath>
#include <format>

#include "core/cuckoo/copy_counts.hpp"
#include "core/table/table_stack.hpp"

namespace bloomsrv::cuckoo {
namespace {

using table::Geometry;
using table::Location;
using table::Probe;

// The limit per table, such that the sum over all tables cannot overflow.
constexpr std::uint64_t max_copies = UINT64_MAX / 4 / max_layers;

// The hash bits that locate an item in a RedisBloom layer. A table refines such a layer only if its
// fingerprints have at least this many.
constexpr std::uint32_t redisbloom_key_bits = 40;

/// A table without stamps, and the copy counts of its fingerprints.
struct Layer : table::Table<0> {
  explicit Layer(const Geometry& geometry) : Table(geometry), copies(geometry) {}

  /// Returns the number of rows that are reserved with a table. Distinct items that collide need a
  /// row, so this is the mean number of collisions in a full table plus six standard deviations.
  /// The table can then reach its capacity without a further reservation.
  static std::uint64_t get_reserved_row_count(const Geometry& geometry) {
    const double average = static_cast<double>(geometry.capacity) * geometry.get_max_rate() / 2;
    return static_cast<std::uint64_t>(average + 6 * std::sqrt(average));
  }

  static std::uint64_t get_reservation_bytes(const Geometry& geometry) {
    return geometry.get_size_bytes() + CopyCounts::get_directory_bytes(geometry) +
           get_reserved_row_count(geometry) * CopyCounts::row_reservation_bytes +
           2 * layer_overhead;
  }

  /// Returns the bytes that `row_count` rows reserve beyond `get_reservation_bytes`.
  [[nodiscard]] std::uint64_t get_extra_row_bytes(std::uint64_t row_count) const {
    return (row_count - std::min(row_count, get_reserved_row_count(get_geometry()))) *
           CopyCounts::row_reservation_bytes;
  }
  /// Returns the bytes that one more row must reserve.
  [[nodiscard]] std::uint64_t get_next_row_bytes() const {
    return get_extra_row_bytes(copies.get_row_count() + 1) -
           get_extra_row_bytes(copies.get_row_count());
  }

  CopyCounts copies;
};

Geometry plan_first_table(const Settings& settings) {
  Geometry geometry =
      table::plan_table(settings.item_count,
                        settings.probe_rate() * table::get_first_rate_share(settings), 0)
          .value();
  if (settings.hash_function == HashFunction::murmur)
    geometry.fingerprint_bits = std::max(geometry.fingerprint_bits, redisbloom_key_bits);
  return geometry;
}

/// The kind `cuckoo`: a set or, with `Settings::counting`, a multiset that supports removal.
class CuckooFilter final : public FilterImpl {
 public:
  explicit CuckooFilter(table::TableStack<Layer> stack = {}) : stack_(std::move(stack)) {}

  void contains(std::span<const Hash> hashes, Answer* found, Time) const override {
    stack_.find(hashes, found);
  }

  [[nodiscard]] std::uint64_t count_copies(const Hash& hash, Time) const override {
    return stack_.sum_over_layers([&](const Layer& layer) {
      const Location location = layer.locate(hash);
      return layer.probe_buckets(location).is_match() ? 1 + layer.copies.get(location) : 0;
    });
  }

  AddResult add(MutationContext& context, std::span<const Hash> hashes, Answer* added,
                AddPolicy options) override {
    const bool adds_copies = is_changed_by_repeated_add(context.settings, options);
    const double rate = context.settings.probe_rate();
    AddResult result;
    result.accepted =
        stack_.for_each_location<true>(hashes, [&](std::size_t i, const Location& first) {
          const auto [layer, probe_result] = find_newest_match(hashes[i], first);
          if (probe_result.is_match() && !adds_copies) return true;
          result.refusal = probe_result.is_match()
                               ? add_copy(context, *layer, probe_result.location)
                               : stack_.insert(context, hashes[i], probe_result, rate);
          added[i] = 1;
          return result.refusal == Refusal::none;
        });
    return result;
  }

  [[nodiscard]] bool is_changed_by_repeated_add(const Settings& settings,
                                                AddPolicy options) const override {
    return settings.counting && !options.only_if_absent;
  }

  /// Removes the match in the newest table, which may be another item's fingerprint. That item then
  /// also matches the removed item's fingerprint in the older table, since each table refines the
  /// previous ones. No false negative results.
  void remove(MutationContext& context, std::span<const Hash> hashes, Answer* removed) override {
    const std::uint64_t previous_count = removed_count_;
    stack_.for_each_location<false>(hashes, [&](std::size_t i, const Location& first) {
      const auto [layer, probe_result] = find_newest_match(hashes[i], first);
      if (!probe_result.is_match()) return true;
      if (const std::uint64_t copies = layer->copies.get(probe_result.location); copies != 0) {
        layer->copies.set(probe_result.location, copies - 1);
        if (copies == 1) context.release(layer->get_next_row_bytes());
      } else {
        layer->erase(probe_result);
      }
      removed[i] = 1;
      ++removed_count_;
      return true;
    });
    if (removed_count_ == previous_count) return;
    context.has_changed = true;
    if (can_shrink()) stack_.remove_empty_tables(context);
  }

  [[nodiscard]] std::unique_ptr<FilterImpl> make_empty() const override {
    return std::make_unique<CuckooFilter>(stack_.make_empty());
  }

  [[nodiscard]] FilterStats get_stats() const override {
    FilterStats stats;
    stack_.accumulate_stats(stats);
    stats.inserted +=
        stack_.sum_over_layers([](const Layer& layer) { return layer.copies.get_total(); });
    stats.size_bytes +=
        CopyCounts::row_reservation_bytes *
        stack_.sum_over_layers([](const Layer& layer) { return layer.copies.get_row_count(); });
    stats.removed = removed_count_;
    return stats;
  }

  void append_layers(LayerList& list) const override { stack_.describe_layers(list); }

  [[nodiscard]] std::size_t get_layer_count() const override { return stack_.layers.size(); }
  [[nodiscard]] std::uint64_t get_reserved_bytes() const override {
    return stack_.get_reserved_bytes() + stack_.sum_over_layers([](const Layer& layer) {
      return layer.get_extra_row_bytes(layer.copies.get_row_count());
    });
  }

  /// The parts are `removed_count_`, and then each table followed by its copy counts.
  [[nodiscard]] Parts serialize(const SerializeOptions& options) const override {
    Parts parts;
    parts.push_back(std::make_unique<Part>(encode_fields(removed_count_)));
    for (const Layer& layer : stack_.layers) {
      parts.push_back(layer.make_part(options.undo_record_count));
      parts.push_back(layer.copies.make_part(options.undo_record_count));
    }
    return parts;
  }

 private:
  friend class CuckooLoader;

  /// Returns the newest table that matches `hash`, and its probe. If none matches, returns the
  /// first table and its probe. `first` is the location of `hash` in the first table.
  [[gnu::always_inline]] std::pair<Layer*, Probe> find_newest_match(const Hash& hash,
                                                                    const Location& first) {
    Layer* const oldest = stack_.layers.data();
    for (Layer* layer = &stack_.layers.back(); layer != oldest; --layer) {
      if (const Probe probe_result = layer->probe_buckets(layer->locate(hash));
          probe_result.is_match())
        return {layer, probe_result};
    }
    return {oldest, oldest->probe_buckets(first)};
  }

  /// Increments the copy count at `location`, and reserves a row if the count was 0.
  static Refusal add_copy(MutationContext& context, Layer& layer, const Location& location) {
    CopyCounts& copies = layer.copies;
    if (copies.get_total() == max_copies) return Refusal::full;
    const std::uint64_t count = copies.get(location);
    const auto add = [&] { copies.set(location, count + 1); };
    if (count != 0) {
      add();
    } else if (!context.try_allocate(layer.get_next_row_bytes(), add)) {
      return Refusal::over_budget;
    }
    context.has_changed = true;
    return Refusal::none;
  }

  /// Returns whether the empty tables can be freed. The remaining tables must have 1/16 of their
  /// capacity free, or the next add would grow the filter again.
  [[nodiscard]] bool can_shrink() const {
    const std::uint64_t kept_capacity = stack_.sum_over_layers([&](const Layer& layer) {
      return layer.get_fingerprint_count() != 0 || &layer == &stack_.layers.front()
                 ? layer.get_geometry().capacity
                 : 0;
    });
    return stack_.sum_over_layers([](const Layer& layer) {
      return layer.get_fingerprint_count();
    }) <= kept_capacity - kept_capacity / 16;
  }

  table::TableStack<Layer> stack_;
  std::uint64_t removed_count_ = 0;
};

/// Loads a cuckoo filter from the parts that `CuckooFilter::serialize` writes.
class CuckooLoader final : public Loader {
 public:
  explicit CuckooLoader(StoredHeader header) : header_(std::move(header)) {
    if (header_.part_count < 3 || header_.part_count % 2 != 1 ||
        header_.part_count / 2 > max_layers) {
      throw FormatError(
          std::format("invalid part count {} for a cuckoo filter", header_.part_count));
    }
  }

  [[nodiscard]] std::size_t get_descriptor_size() const override {
    return part_type_ == PartType::table ? Layer::descriptor_size : sizeof(std::uint64_t);
  }

  std::span<char> begin_part(ByteReader fields) override {
    if (part_type_ == PartType::table) return filter_->stack_.begin_loading(header_, fields);
    const auto number = fields.read_value<std::uint64_t>();
    if (part_type_ == PartType::removed_count) {
      filter_->removed_count_ = number;
      return {};
    }
    if (number > (header_.settings.counting ? get_newest_layer().get_fingerprint_count() : 0))
      throw FormatError(std::format("too many copy counts for the table: {} rows", number));
    header_.require_memory(number * CopyCounts::row_reservation_bytes);
    row_count_ = number;
    last_key_ = {};
    return buffer_.emplace(number * sizeof(CopyCounts::Row)).get_bytes();
  }

  void inspect_payload(std::span<const char> chunk) override {
    if (part_type_ == PartType::table) return get_newest_layer().load_chunk(chunk);
    load_rows((chunk.data() + chunk.size() - buffer_->get_bytes().data()) /
              sizeof(CopyCounts::Row));
  }

  void end_part() override {
    if (part_type_ == PartType::table) get_newest_layer().end_loading(1);
    if (part_type_ == PartType::copies) load_rows(row_count_);
    buffer_.reset();
    part_type_ = part_type_ == PartType::table ? PartType::copies : PartType::table;
  }

  FilterComponents finish() override {
    return {std::make_shared<Settings>(header_.settings), std::move(filter_)};
  }

 private:
  enum class PartType { removed_count, table, copies };

  [[noreturn]] static void reject_row(const CopyCounts::Row& row) {
    throw FormatError(std::format("invalid copy count {} for bucket {}, fingerprint {}", row.count,
                                  row.bucket, row.fingerprint));
  }

  Layer& get_newest_layer() { return filter_->stack_.layers.back(); }

  /// Validates and stores the rows of `buffer_` below index `end` that are not loaded yet.
  void load_rows(std::uint64_t end) {
    for (Layer& table = get_newest_layer(); table.copies.get_row_count() < end;) {
      CopyCounts::Row row{};
      std::memcpy(&row, buffer_->get_bytes().data() + table.copies.get_row_count() * sizeof row,
                  sizeof row);
      if (row.get_key() <= std::exchange(last_key_, row.get_key()) ||
          row.bucket >= table.get_geometry().bucket_count || row.fingerprint == 0 ||
          row.count == 0 || row.count > max_copies - table.copies.get_total()) {
        reject_row(row);
      }
      const Location location = table.locate(row.bucket, row.fingerprint);
      if (!table.probe_buckets(location).is_match()) reject_row(row);
      table.copies.set(location, row.count);
    }
  }

  const StoredHeader header_;
  std::unique_ptr<CuckooFilter> filter_ = std::make_unique<CuckooFilter>();
  PartType part_type_ = PartType::removed_count;
  std::optional<BitArray> buffer_;
  std::uint64_t row_count_ = 0;
  std::pair<std::uint64_t, std::uint64_t> last_key_;
};

}  // namespace

Shape plan_first_layer(const Settings& settings) { return plan_first_table(settings).to_shape(); }

FilterComponents make_filter(MutationContext& context, Rules) {
  const Geometry geometry = plan_first_table(context.settings);
  FilterComponents components{std::make_shared<Settings>(context.settings), nullptr};
  const auto make = [&] {
    table::TableStack<Layer> stack;
    stack.layers.emplace_back(geometry);
    components.impl = std::make_unique<CuckooFilter>(std::move(stack));
  };
  if (!context.try_allocate(filter_overhead + Layer::get_reservation_bytes(geometry), make))
    throw OverBudget();
  return components;
}

std::unique_ptr<Loader> make_loader(StoredHeader header) {
  return std::make_unique<CuckooLoader>(std::move(header));
}

}  // namespace bloomsrv::cuckoo
