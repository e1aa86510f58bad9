#pragma once

#include <array>
#include <cstring>
#include <span>
#include <string>

#include "bloomsrv/item_type.hpp"

// An item's key is the canonical form that is hashed. Keys are part of the stored format:
//
//   text              the compatibility caseless form, in UTF-8
//   hex               the digest's bytes
//   hostname, domain  the name in lower-case ASCII with no trailing dot; ".NAME" for *.NAME
//   ip                an AddressKey
namespace bloomsrv::item_types {

enum class ItemError : std::uint8_t {
  none,
  empty,
  not_utf8,
  too_many_combining_marks,
  text_too_long,
  not_hex_digit,
  odd_digit_count,
  not_name_character,
  empty_label,
  label_too_long,
  name_too_long,
  not_idna,
  not_address,
  invalid_prefix_length,
};

inline constexpr std::size_t max_name_bytes = 253;
inline constexpr std::size_t max_label_count = (max_name_bytes + 1) / 2;
inline constexpr std::size_t address_bits = 128;
inline constexpr std::size_t ipv4_prefix_bits = 96;

/// An IPv6 range. An IPv4 range is the corresponding one in ::ffff:0:0/96.
struct AddressKey {
  static AddressKey from_bytes(std::string_view key) {
    AddressKey address;
    std::memcpy(&address, key.data(), sizeof address);
    return address;
  }

  /// `address` is in network byte order.
  static constexpr AddressKey from_ipv4(std::uint32_t address, std::size_t length) {
    return {{0, std::uint64_t{address} << 32 | 0xffff0000}, ipv4_prefix_bits + length};
  }

  /// Returns the range of `length` bits that contains this one.
  [[nodiscard]] AddressKey truncate(std::size_t length) const {
    return {{words[0] & masks[length][0], words[1] & masks[length][1]}, length};
  }

  /// In network byte order, with the bits after the prefix cleared.
  std::array<std::uint64_t, 2> words;
  std::uint64_t prefix_length;

 private:
  static const std::array<std::array<std::uint64_t, 2>, address_bits + 1> masks;
};

/// The keys of some consecutive items.
class KeyBatch {
 public:
  static constexpr std::size_t max_size = 256;
  /// This many bytes are readable from the start of the key of a name, however short it is.
  static constexpr std::size_t min_key_bytes = 256;

  /// Normalizes as many leading `items` as fit, and at least one. REQUIRES: `type` is not `bytes`.
  KeyBatch(ItemType type, std::span<const std::string_view> items);
  KeyBatch(const KeyBatch&) = delete;
  KeyBatch& operator=(const KeyBatch&) = delete;

  [[nodiscard]] std::size_t size() const { return size_; }
  /// The key of an invalid item is empty.
  [[nodiscard]] std::span<const std::string_view> get_keys() const { return {keys_.data(), size_}; }
  [[nodiscard]] ItemError get_error(std::size_t index) const { return errors_[index]; }
  [[nodiscard]] std::size_t get_invalid_count() const { return invalid_count_; }

 private:
  /// `normalize(item, key)` receives a `key` with at least `min_key_bytes` and the item's size. It
  /// shortens `key` to the result, or points it at `large_key_`.
  template <typename Normalize>
  void normalize_items(std::span<const std::string_view> items, Normalize normalize);

  std::size_t size_ = 0;
  std::size_t invalid_count_ = 0;
  // A union, so that a batch of one item does not initialize them all.
  union {
    std::array<std::string_view, max_size> keys_;
  };
  std::array<ItemError, max_size> errors_;
  std::array<char, 16 << 10> buffer_;
  // Holds the last key if that does not fit in `buffer_`.
  std::string large_key_;
};

/// Calls `visit(batch, first_index)` with the keys of all `items`, in order.
template <typename Visit>
void for_each_key_batch(ItemType type, std::span<const std::string_view> items, Visit visit) {
  for (std::size_t first_index = 0; first_index < items.size();) {
    const KeyBatch batch(type, items.subspan(first_index));
    visit(batch, first_index);
    first_index += batch.size();
  }
}

}  // namespace bloomsrv::item_types
