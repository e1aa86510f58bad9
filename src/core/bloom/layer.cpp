#include "core/bloom/layer.hpp"

#include <algorithm>
#include <bit>
#include <cassert>
#include <format>

#include "core/bloom/probes.hpp"
#include "core/bloom/rate_model.hpp"

namespace bloomsrv::bloom {
namespace {

/// Reads or writes the stored fields of `shape`. `io` is a ByteReader or a ByteWriter.
template <typename Io, typename ShapeRef>
void transfer_shape(Io& io, ShapeRef& shape) {
  io(shape.pages, shape.lines_per_page, shape.hash_count, shape.capacity, shape.bit_limit);
}

Bank make_bank(const LayerView& layer, std::uint32_t index) {
  const Slice slice = layer.shape.slice(index);
  return {layer.lines + slice.first_line, layer.shape.pages,
          layer.shape.lines_per_page,     slice.lines,
          get_bank_salt(index),           slice.bits};
}

/// Writes an undo record to `array` for each bit that inserting `items` will change from 0 to 1.
/// `first` is the array's first line.
void record_unset_bits(std::span<const Bank> banks, const Hash* hashes,
                       std::span<const std::uint16_t> items, const Line* first, BitArray& array) {
  for_each_probe(banks, hashes, items, [&](std::size_t, const Probe& probe, std::uint32_t bits) {
    const std::uint64_t start = (probe.line - first) * line_bits;
    if (!array.needs_undo_record(start)) return;
    // Half of the bits are 0, so a branch on each would be mispredicted half of the time.
    std::uint64_t unset_bits = 0;
    for (std::uint32_t bit = 0; bit < bits; ++bit) unset_bits |= (1 - probe.get_bit(bit)) << bit;
    for (; unset_bits != 0; unset_bits &= unset_bits - 1)
      array.record_undo(start + probe.get_position(std::countr_zero(unset_bits)), false);
  });
}

/// ORs `from` into `to`. Holds `mutex` shared for one block at a time, so that no writer waits
/// long.
void merge_bits(std::span<const Line> from, CompactSharedMutex& mutex, std::span<Line> to) {
  constexpr std::size_t lines_per_block = block_bytes / line_bytes;
  for (std::size_t first = 0; first < to.size(); first += lines_per_block) {
    const std::shared_lock lock(mutex);
    for (std::size_t line = first; line < std::min(to.size(), first + lines_per_block); ++line) {
      for (std::size_t i = 0; i < to[line].words.size(); ++i)
        to[line].words[i] |= from[line].words[i];
    }
  }
}

}  // namespace

std::span<const std::uint16_t> LayerView::find_matches(
    const Hash* hashes, std::span<const std::uint16_t> items,
    std::array<std::uint16_t, max_items_per_lock>& storage, std::uint32_t first_bank) const {
  if (occupancy.set_bit_count == 0) return {};
  // Test bank by bank: the first rejects 97% of non-members, whose other lines are never read.
  const Kernel& kernel = get_active_kernel();
  for (std::uint32_t index = first_bank; index < shape.slice_count() && !items.empty(); ++index) {
    items = {storage.data(),
             kernel.filter_items(make_bank(*this, index), hashes, items, storage.data())};
  }
  return items;
}

void LayerView::remove_matches(const Hash* hashes, Selection& selection) const {
  std::array<std::uint16_t, max_items_per_lock> storage;
  selection.remove(find_matches(hashes, selection.get_items(), storage));
}

std::uint64_t LayerView::get_remaining_capacity() const {
  if (occupancy.item_count >= shape.capacity || occupancy.set_bit_count >= shape.bit_limit)
    return 0;
  return std::min(shape.capacity - occupancy.item_count,
                  (shape.bit_limit - occupancy.set_bit_count) / shape.hash_count);
}

Occupancy LayerView::insert(const Hash* hashes, std::span<const std::uint16_t> items, Answer* added,
                            BitArray* watched_array) const {
  assert(!items.empty() && items.size() <= max_items_per_lock);
  // Banks share no line, so inserting bank by bank gives the same result as item by item.
  const Kernel& kernel = get_active_kernel();
  std::array<std::uint8_t, max_items_per_lock> changed;
  std::fill_n(changed.begin(), items.size(), 0);
  Occupancy updated = occupancy;
  for (std::uint32_t index = 0; index < shape.slice_count();) {
    std::array<Bank, 2> pair;
    std::size_t count = 0;
    while (count < pair.size() && index < shape.slice_count())
      pair[count++] = make_bank(*this, index++);
    const std::span banks = std::span(pair).first(count);
    if (watched_array != nullptr) record_unset_bits(banks, hashes, items, lines, *watched_array);
    updated.set_bit_count += kernel.set_item_bits(banks, hashes, items, changed.data());
  }
  if (items.back() - items.front() + 1U == items.size()) {
    std::copy_n(changed.begin(), items.size(), added + items.front());
  } else {
    for (std::size_t i = 0; i < items.size(); ++i) added[items[i]] = changed[i];
  }
  updated.item_count +=
      std::accumulate(changed.begin(), changed.begin() + items.size(), std::uint16_t{0});
  return updated;
}

double LayerView::estimate_rate() const {
  if (occupancy.set_bit_count == 0) return 0;
  return rate_model::estimate_rate(shape,
                                   rate_model::estimate_load(shape, occupancy.set_bit_count));
}

Layer::Layer(const LayerView& view) : Layer(view.shape) {
  std::copy_n(view.lines, shape_.lines(), get_lines().data());
  occupancy_ = view.occupancy;
}

void Layer::insert(const Hash* hashes, std::span<const std::uint16_t> items, Answer* added) {
  if (occupancy_.set_bit_count == 0) array_->prefault_in_background();
  occupancy_ =
      get_view().insert(hashes, items, added, array_->has_undo_logs() ? array_.get() : nullptr);
}

Layer Layer::make_union(const Layer& a, CompactSharedMutex& a_mutex, const Layer* b,
                        CompactSharedMutex& b_mutex) {
  assert(b == nullptr || b->shape_ == a.shape_);
  Layer result(a.shape_);
  const std::uint64_t b_item_count = b != nullptr ? b->occupancy_.item_count : 0;
  const std::uint64_t total_item_count = a.occupancy_.item_count + b_item_count;
  if (total_item_count == 0) return result;
  result.array_->prefault_for_loading();
  if (a.occupancy_.item_count != 0) merge_bits(a.get_lines(), a_mutex, result.get_lines());
  if (b_item_count != 0) merge_bits(b->get_lines(), b_mutex, result.get_lines());
  Occupancy& occupancy = result.occupancy_;
  occupancy.set_bit_count = get_active_kernel().count_set_bits(result.get_lines());
  if (occupancy.set_bit_count > a.shape_.bit_limit) return result;
  // The size of the intersection is unknown, so estimate the item count from the set bits.
  occupancy.item_count =
      std::clamp(rate_model::estimate_load(a.shape_, occupancy.set_bit_count),
                 std::max(a.occupancy_.item_count, b_item_count),
                 std::min({total_item_count, occupancy.set_bit_count, a.shape_.capacity}));
  return result;
}

bool Layer::covers(const Layer& other) const {
  return shape_ == other.shape_ &&
         std::ranges::equal(get_lines(), other.get_lines(), &Line::covers);
}

std::unique_ptr<Part> Layer::make_part(std::int64_t generation,
                                       std::atomic<std::size_t>* undo_record_count) const {
  std::string descriptor;
  descriptor.reserve(descriptor_size);
  ByteWriter writer{descriptor};
  transfer_shape(writer, shape_);
  writer(generation, occupancy_.item_count);
  // An empty layer is written without being read.
  if (occupancy_.item_count == 0)
    return std::make_unique<Part>(std::move(descriptor), shape_.size_bytes());
  return std::make_unique<ArrayPart>(std::move(descriptor), array_, undo_record_count);
}

LayerDescriptor::LayerDescriptor(ByteReader reader) {
  transfer_shape(reader, shape);
  reader(generation, item_count);
}

std::span<char> Layer::begin_loading(std::uint64_t item_count) {
  occupancy_.item_count = item_count;
  if (item_count != 0) array_->prefault_for_loading();
  return array_->get_bytes();
}

void Layer::load_chunk(std::span<const char> chunk) {
  occupancy_.set_bit_count += get_active_kernel().count_set_bits(
      {reinterpret_cast<const Line*>(chunk.data()), chunk.size() / line_bytes});
}

void Layer::end_loading() const {
  if (occupancy_.set_bit_count < occupancy_.item_count ||
      occupancy_.set_bit_count > (occupancy_.item_count == 0 ? 0 : shape_.bit_limit)) {
    throw FormatError(std::format("invalid layer: {} set bits for {} items, with a bit limit of {}",
                                  occupancy_.set_bit_count, occupancy_.item_count,
                                  shape_.bit_limit));
  }
}

}  // namespace bloomsrv::bloom
