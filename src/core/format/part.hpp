#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/bit_array.hpp"

// A stored filter is a header and then parts. Each part is a descriptor, which is a few fields that
// the filter's kind chooses, and a payload of any size.
namespace bloomsrv {

/// A part that is being serialized. It is created, used and destroyed under its filter's lock. This
/// base class has a payload of zeros.
class Part {
 public:
  explicit Part(std::string fields, std::uint64_t payload_size = 0)
      : descriptor(std::move(fields)), size(payload_size) {}
  virtual ~Part() = default;
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;

  /// Appends block `index` of the payload to `out`, or nothing if `is_zero`. Called once for each
  /// block, in order.
  virtual void append_block(std::uint64_t /*index*/, std::string& /*out*/) {}
  [[nodiscard]] virtual bool is_zero() const { return true; }

  /// Whether the filter has dropped the payload, so that only writers keep it in memory.
  [[nodiscard]] virtual bool is_orphaned() const { return false; }

  const std::string descriptor;
  const std::uint64_t size;
};

using Parts = std::vector<std::unique_ptr<Part>>;

/// A part whose payload is a layer's BitArray.
class ArrayPart final : public Part {
 public:
  /// If `undo_record_count` is not null, the payload is the current content of `array`, preserved
  /// by an UndoLog that adds its size to that counter. Otherwise the payload may include later
  /// mutations.
  ArrayPart(std::string fields, std::shared_ptr<BitArray> array,
            std::atomic<std::size_t>* undo_record_count)
      : Part(std::move(fields), array->get_bytes().size()), array_(std::move(array)) {
    if (undo_record_count != nullptr)
      array_->attach_undo_log(undo_log_.emplace(array_->get_bytes(), *undo_record_count));
    ++array_->writer_count;
  }
  ~ArrayPart() override {
    if (undo_log_) array_->detach_undo_log(*undo_log_);
    --array_->writer_count;
  }

  void append_block(std::uint64_t index, std::string& out) override {
    if (undo_log_) return undo_log_->pop_block(out);
    out +=
        std::string_view(array_->get_bytes().data(), size).substr(index * block_bytes, block_bytes);
  }
  [[nodiscard]] bool is_zero() const override { return false; }
  [[nodiscard]] bool is_orphaned() const override {
    return array_.use_count() == array_->writer_count;
  }

 private:
  const std::shared_ptr<BitArray> array_;
  std::optional<UndoLog> undo_log_;
};

}  // namespace bloomsrv
