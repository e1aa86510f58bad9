#include <algorithm>
#include <bit>
#include <cassert>
#include <cstdlib>
#include <future>
#include <set>
#include <thread>
#include <utility>

#include "bloomsrv/frozen_builder.hpp"
#include "core/format/file_chunks.hpp"
#include "core/format/file_encoding.hpp"
#include "core/frozen/frozen_filter.hpp"
#include "core/frozen/hash_partitioner.hpp"
#include "core/frozen/solver.hpp"
#include "core/frozen/temporary_file.hpp"
#include "core/item_types/levels.hpp"

namespace bloomsrv {
namespace {

using namespace frozen;

/// Estimates the number of distinct hashes from the `sample_size` smallest, to within about 2%.
/// Neither order nor duplicates change the result.
class DistinctCounter {
 public:
  void add(std::span<const Hash> hashes) {
    for (const Hash& hash : hashes) {
      if (hash.low > max_sample_) continue;
      smallest_.insert(hash.low);
      if (smallest_.size() > sample_size) smallest_.erase(std::prev(smallest_.end()));
      if (smallest_.size() == sample_size) max_sample_ = *smallest_.rbegin();
    }
  }

  [[nodiscard]] std::uint64_t estimate_count() const {
    if (smallest_.size() < sample_size) return smallest_.size();
    return std::min(max_item_count / sample_size, UINT64_MAX / max_sample_) * sample_size +
           sample_size / 2;
  }

 private:
  static constexpr std::size_t sample_size = 2048;

  std::set<std::uint64_t> smallest_;
  std::uint64_t max_sample_ = UINT64_MAX;
};

std::filesystem::path get_default_temporary_directory() {
  // /tmp is often kept in memory.
  const char* const tmpdir = std::getenv("TMPDIR");
  return tmpdir != nullptr && *tmpdir != '\0' ? tmpdir : "/var/tmp";
}

}  // namespace

/// The state of a FrozenBuilder: partitioned hashes before `build`, and solved shards after.
class FrozenBuilder::Impl {
 public:
  explicit Impl(const Options& options)
      : settings_{.item_count = 1,
                  .false_positive_rate = options.false_positive_rate,
                  .expansion = 0,
                  .seed = options.seed,
                  .kind = Kind::frozen,
                  .item_type = options.item_type},
        thread_count_(options.threads != 0 ? options.threads : std::thread::hardware_concurrency()),
        shard_items_(std::max<std::uint64_t>(1, options.shard_items)),
        directory_(options.temporary_folder.empty() ? get_default_temporary_directory()
                                                    : options.temporary_folder),
        partitioner_(std::make_unique<HashPartitioner>(directory_, 0)),
        slot_file_(directory_) {
    settings_.validate();
    summary_.slot_bits = compute_slot_bits(settings_.probe_rate());
  }

  void add(std::span<const std::string_view> items) {
    if (!partitioner_) throw std::logic_error("FrozenBuilder::build() has already been called");
    std::array<Hash, max_items_per_lock> hashes;
    for (std::size_t start = 0; start < items.size(); start += max_items_per_lock) {
      const std::span chunk =
          std::span(hashes).first(std::min(max_items_per_lock, items.size() - start));
      hash_valid_items(items, start, settings_.key_scheme(), chunk);
      if (item_types::has_levels(settings_.item_type)) {
        for (const Hash& hash : chunk) entry_summary_.insert(settings_.item_type, hash);
      }
      counter_.add(chunk);
      partitioner_->add(chunk);
    }
  }

  std::uint64_t build(const std::function<void(double)>& progress) {
    if (!partitioner_) throw std::logic_error("FrozenBuilder::build() has already been called");
    summary_.shard_bits = std::bit_width(counter_.estimate_count() / shard_items_ / 2);
    shards_.resize(std::size_t{1} << summary_.shard_bits);
    offsets_.resize(shards_.size());
    build_shards(*std::exchange(partitioner_, nullptr), 0, progress);
    summary_.item_count = distinct_count_;
    settings_.item_count = std::max<std::uint64_t>(1, summary_.item_count);
    return summary_.item_count;
  }

  bool write(std::string& out, bool from_start) {
    using namespace file_layout;
    if (partitioner_) throw std::logic_error("FrozenBuilder::build() has not been called");
    if (from_start) write_preamble(out);
    const std::size_t start = begin_block(out);
    const std::size_t end = out.size() + std::min(block_bytes, write_state_.remaining_bytes);
    write_state_.remaining_bytes -= end - out.size();
    while (out.size() < end && write_state_.shard_index < shards_.size()) {
      const std::uint64_t shard_remaining_bytes =
          shards_[write_state_.shard_index].get_size_bytes(summary_.slot_bits) -
          write_state_.shard_offset;
      const std::size_t size = std::min(shard_remaining_bytes, end - out.size());
      out.resize(out.size() + size);
      slot_file_.read(offsets_[write_state_.shard_index] + write_state_.shard_offset,
                      std::as_writable_bytes(std::span(out).last(size)));
      write_state_.shard_offset =
          size == shard_remaining_bytes ? 0 : write_state_.shard_offset + size;
      write_state_.shard_index += size == shard_remaining_bytes ? 1 : 0;
    }
    out.resize(end);
    end_block(start, false, write_state_.checksum, out);
    return write_state_.remaining_bytes != 0;
  }

 private:
  /// The progress of `write` through the slots.
  struct WriteState {
    std::uint64_t checksum = 0;
    std::uint64_t remaining_bytes = padding_bytes;
    std::size_t shard_index = 0;
    std::uint64_t shard_offset = 0;
  };

  /// Builds the shards whose hashes are in `partitioner`, starting at shard index `first`. If a
  /// bucket spans several shards, partitions the bucket again and recurses.
  void build_shards(const HashPartitioner& partitioner, std::size_t first,
                    const std::function<void(double)>& progress) {
    assert(summary_.shard_bits >= partitioner.skipped_bits);
    const std::uint32_t bits = summary_.shard_bits - partitioner.skipped_bits;
    if (bits > HashPartitioner::bucket_bits) {
      for (std::size_t bucket = 0; bucket < HashPartitioner::bucket_count; ++bucket) {
        HashPartitioner nested_partitioner(directory_,
                                           partitioner.skipped_bits + HashPartitioner::bucket_bits);
        partitioner.read(bucket,
                         [&](std::span<const Hash> hashes) { nested_partitioner.add(hashes); });
        build_shards(nested_partitioner, first + (bucket << (bits - HashPartitioner::bucket_bits)),
                     progress);
      }
      return;
    }
    const std::size_t shard_count = std::size_t{1} << bits;
    std::atomic<std::size_t> next_index = 0;
    const auto run_worker = [&](bool reports_progress) {
      try {
        Solver solver(summary_.shard_bits, summary_.slot_bits);
        for (std::size_t index = 0; (index = next_index++) < shard_count;) {
          if (reports_progress && progress)
            progress(static_cast<double>(first + index) / static_cast<double>(shards_.size()));
          solver.begin_shard(counter_.estimate_count() >> summary_.shard_bits);
          const std::size_t buckets_per_shard = HashPartitioner::bucket_count >> bits;
          for (std::size_t bucket = index * buckets_per_shard;
               bucket < (index + 1) * buckets_per_shard; ++bucket)
            partitioner.read(bucket, [&](std::span<const Hash> hashes) { solver.add(hashes); });
          solve_shard(first + index, solver);
        }
      } catch (...) {
        next_index = shard_count;
        throw;
      }
    };
    std::vector<std::future<void>> workers;
    while (workers.size() + 1 < std::min<std::size_t>(thread_count_, shard_count))
      workers.push_back(std::async(std::launch::async, run_worker, false));
    run_worker(true);
    for (std::future<void>& worker : workers) worker.get();
  }

  /// Solves shard `index` and appends its slots to `slot_file_`. Thread-safe for distinct indexes.
  void solve_shard(std::size_t index, Solver& solver) {
    std::string bytes;
    shards_[index] = solver.solve(bytes);
    offsets_[index] = slot_file_.append(std::as_bytes(std::span(bytes)));
    distinct_count_ += solver.get_distinct_count();
  }

  /// Resets `write_state_`, and appends everything that precedes the first block of slots to `out`.
  void write_preamble(std::string& out) {
    using namespace file_layout;
    write_state_ = {};
    const bool has_levels = item_types::has_levels(settings_.item_type);
    write_header(encode_header_fields(settings_, has_levels ? 3 : 2), write_state_.checksum, out);
    if (has_levels) write_descriptor(encode_fields(entry_summary_), write_state_.checksum, out);
    write_descriptor(encode_fields(summary_), write_state_.checksum, out);
    const std::string_view shard_list(reinterpret_cast<const char*>(shards_.data()),
                                      shards_.size() * sizeof(Shard));
    for (std::size_t offset = 0; offset < shard_list.size(); offset += block_bytes) {
      const std::size_t start = begin_block(out);
      out += shard_list.substr(offset, block_bytes);
      end_block(start, false, write_state_.checksum, out);
    }
    for (const Shard& shard : shards_)
      write_state_.remaining_bytes += shard.get_size_bytes(summary_.slot_bits);
    write_descriptor(encode_fields(write_state_.remaining_bytes), write_state_.checksum, out);
  }

  Settings settings_;
  const unsigned thread_count_;
  const std::uint64_t shard_items_;
  const std::filesystem::path directory_;
  DistinctCounter counter_;
  item_types::EntrySummary entry_summary_;
  // Null once `build` has started.
  std::unique_ptr<HashPartitioner> partitioner_;

  Summary summary_;
  std::atomic<std::uint64_t> distinct_count_ = 0;
  std::vector<Shard> shards_;
  // The shards' slots in order of completion, and each shard's offset in that file.
  TemporaryFile slot_file_;
  std::vector<std::uint64_t> offsets_;
  WriteState write_state_;
};

FrozenBuilder::FrozenBuilder(const Options& options) : impl_(std::make_unique<Impl>(options)) {}
FrozenBuilder::~FrozenBuilder() = default;

void FrozenBuilder::add(std::span<const std::string_view> items) { impl_->add(items); }

std::uint64_t FrozenBuilder::build(const std::function<void(double)>& progress) {
  return impl_->build(progress);
}

bool FrozenBuilder::write(std::string& out, bool from_start) {
  return impl_->write(out, from_start);
}

void FrozenBuilder::save(const std::filesystem::path& path) {
  save_chunks(path, std::bind_front(&FrozenBuilder::write, this));
}

std::unique_ptr<Filter> FrozenBuilder::load() {
  FilterReader reader;
  for_each_chunk(std::bind_front(&FrozenBuilder::write, this),
                 [&](std::string_view chunk) { reader.feed(chunk); });
  return std::make_unique<Filter>(std::move(reader));
}

}  // namespace bloomsrv
