#include "core/item_types/key_batch.hpp"

#include <arpa/inet.h>

#include <bit>
#include <cassert>
#include <ranges>

#include "core/item_types/ascii.hpp"
#include "core/item_types/unicode.hpp"
#include "util/text.hpp"

namespace bloomsrv::item_types {
namespace {

constexpr std::size_t max_label_bytes = 63;

// These two are lambdas, because a call through a function pointer is not inlined.
constexpr auto find_non_ascii = [](ByteVector bytes) { return bytes & 0x80; };

/// Finds the bytes that no DNS name has, and each dot that is followed by another.
constexpr auto find_name_errors = [](ByteVector bytes) {
  const auto dots = ByteVector(bytes == '.');
  return ~(match_range(bytes, 'a', 'z') | match_range(bytes, '0', '9') |
           match_range(bytes, '-', '.') | ByteVector(bytes == '_')) |
         (dots & ByteVector(WordVector(dots) >> 8));
};

[[gnu::always_inline]] inline ItemError normalize_ascii_name(std::string_view name,
                                                             std::span<char>& key) {
  if (name.ends_with('.')) name.remove_suffix(1);
  if (name.empty()) return ItemError::empty;
  if (name.front() == '.' || name.back() == '.') return ItemError::empty_label;
  const std::size_t dot_size = name.starts_with("*.") ? 1 : 0;
  name.remove_prefix(dot_size);
  if (name.size() > dot_size + max_name_bytes) return ItemError::name_too_long;
  if (!copy_lower_case(name, key.data(), find_name_errors))
    return name.contains("..") ? ItemError::empty_label : ItemError::not_name_character;
  const auto is_too_long = [](auto label) { return label.size() > max_label_bytes; };
  if (is_too_long(name) && std::ranges::any_of(std::views::split(name, '.'), is_too_long))
    return ItemError::label_too_long;
  key = key.first(name.size());
  return ItemError::none;
}

[[gnu::noinline]] ItemError normalize_unicode_name(std::string_view name, std::span<char>& key) {
  std::string ascii_name;
  const ItemError error = convert_name_to_ascii(name, ascii_name);
  return error != ItemError::none ? error : normalize_ascii_name(ascii_name, key);
}

ItemError normalize_name(std::string_view name, std::span<char>& key) {
  const ItemError error = normalize_ascii_name(name, key);
  if (error == ItemError::none ||
      std::ranges::all_of(name, [](unsigned char byte) { return byte < 0x80; })) {
    return error;
  }
  return normalize_unicode_name(name, key);
}

ItemError normalize_digest(std::string_view digits, std::span<char>& key) {
  if (digits.empty()) return ItemError::empty;
  if (digits.size() % 2 != 0) {
    return digits.find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos
               ? ItemError::odd_digit_count
               : ItemError::not_hex_digit;
  }
  if (!decode_hex_digits(digits, key.data())) return ItemError::not_hex_digit;
  key = key.first(digits.size() / 2);
  return ItemError::none;
}

ItemError write_address_key(const AddressKey& address, std::span<char>& key) {
  key = key.first(sizeof address);
  std::memcpy(key.data(), &address, sizeof address);
  return ItemError::none;
}

ItemError normalize_address(std::string_view range, std::span<char>& key) {
  if (const std::optional address = parse_ipv4_address(range))
    return write_address_key(AddressKey::from_ipv4(*address, 32), key);
  const std::string_view text = range.substr(0, range.find('/'));
  if (text.size() >= INET6_ADDRSTRLEN || text.contains('\0')) return ItemError::not_address;
  std::array<std::uint8_t, 16> bytes{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  bool is_ipv4 = true;
  if (const std::optional address = parse_ipv4_address(text)) {
    std::memcpy(&bytes[12], &*address, sizeof *address);
  } else {
    key[text.copy(key.data(), text.size())] = '\0';
    is_ipv4 = inet_pton(AF_INET, key.data(), &bytes[12]) == 1;
    if (!is_ipv4 && inet_pton(AF_INET6, key.data(), bytes.data()) != 1)
      return ItemError::not_address;
  }
  const std::size_t max_length = is_ipv4 ? 32 : address_bits;
  const std::optional length = text.size() == range.size()
                                   ? max_length
                                   : try_parse_number<std::size_t>(range.substr(text.size() + 1));
  if (!length || *length > max_length) return ItemError::invalid_prefix_length;
  const AddressKey address =
      AddressKey{std::bit_cast<std::array<std::uint64_t, 2>>(bytes), address_bits}.truncate(
          address_bits - max_length + *length);
  return write_address_key(address, key);
}

}  // namespace

constinit const std::array<std::array<std::uint64_t, 2>, address_bits + 1> AddressKey::masks = [] {
  std::array<std::array<std::uint64_t, 2>, address_bits + 1> table{};
  for (std::size_t bit = 0; bit < address_bits; ++bit) {
    table[bit + 1] = table[bit];
    table[bit + 1][bit / 64] |= std::byteswap(std::uint64_t{1} << (63 - bit % 64));
  }
  return table;
}();

template <typename Normalize>
void KeyBatch::normalize_items(std::span<const std::string_view> items, Normalize normalize) {
  std::span<char> free_bytes = buffer_;
  std::size_t count = 0;
  for (const std::string_view item : items.first(std::min(items.size(), max_size))) {
    std::span<char> key = free_bytes;
    if (std::max(item.size(), min_key_bytes) > free_bytes.size()) [[unlikely]] {
      if (count != 0) break;
      large_key_.resize(item.size());
      key = large_key_;
    }
    errors_[count] = normalize(item, key);
    if (errors_[count] != ItemError::none) [[unlikely]] {
      key = free_bytes.first(0);
      ++invalid_count_;
    }
    keys_[count++] = {key.data(), key.size()};
    if (key.data() != free_bytes.data()) break;
    free_bytes = free_bytes.subspan(key.size());
  }
  size_ = count;
}

[[gnu::flatten]] KeyBatch::KeyBatch(ItemType type, std::span<const std::string_view> items) {
  assert(type != ItemType::bytes);
  const auto normalize_text = [this](std::string_view text, std::span<char>& key) {
    if (copy_lower_case(text, key.data(), find_non_ascii)) [[likely]] {
      key = key.first(text.size());
      return ItemError::none;
    }
    const bool is_in_buffer = key.data() != large_key_.data();
    const ItemError error = fold_text(text, large_key_);
    key = is_in_buffer && large_key_.size() <= key.size()
              ? key.first(large_key_.copy(key.data(), key.size()))
              : large_key_;
    return error;
  };
  if (type == ItemType::text) {
    normalize_items(items, normalize_text);
  } else if (type == ItemType::hex) {
    normalize_items(items, [](auto item, auto& key) { return normalize_digest(item, key); });
  } else if (type == ItemType::ip) {
    normalize_items(items, [](auto item, auto& key) { return normalize_address(item, key); });
  } else {
    normalize_items(items, [](auto item, auto& key) { return normalize_name(item, key); });
  }
}

}  // namespace bloomsrv::item_types
