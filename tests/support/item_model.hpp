#pragma once

#include <arpa/inet.h>

#include <algorithm>
#include <optional>
#include <string>
#include <unordered_set>

#include "bloomsrv/item_type.hpp"

// A scalar reference for the item types, which shares no code with the core library.
namespace bloomsrv::testing {

inline bool is_ascii_item(std::string_view item) {
  return std::ranges::all_of(item, [](unsigned char byte) { return byte < 0x80; });
}

inline std::optional<std::string> compute_reference_digest_key(std::string_view digits) {
  constexpr std::string_view alphabet = "0123456789abcdef";
  if (digits.empty() || digits.size() % 2 != 0 || digits.find_first_not_of(alphabet) != digits.npos)
    return std::nullopt;
  std::string key;
  for (std::size_t i = 0; i < digits.size(); i += 2)
    key += static_cast<char>(16 * alphabet.find(digits[i]) + alphabet.find(digits[i + 1]));
  return key;
}

inline std::optional<std::string> compute_reference_name_key(std::string_view name) {
  if (name.ends_with('.')) name.remove_suffix(1);
  const bool is_wildcard = name.starts_with("*.");
  if (is_wildcard) name.remove_prefix(2);
  if (name.size() > 253 ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != name.npos) {
    return std::nullopt;
  }
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t end = std::min(name.find('.', start), name.size());
    if (end == start || end - start > 63) return std::nullopt;
    start = end + 1;
  }
  return (is_wildcard ? "." : "") + std::string(name);
}

/// Returns the key of the range of `length` bits that contains the address in `key`.
inline std::string truncate_address_key(std::string key, std::size_t length) {
  key.resize((length + 7) / 8);
  if (length % 8 != 0) key.back() = static_cast<char>(key.back() & 0xff00 >> length % 8);
  key.resize(24);
  key[16] = static_cast<char>(length);
  return key;
}

inline std::optional<std::string> compute_reference_address_key(const std::string& range) {
  const std::string text = range.substr(0, range.find('/'));
  const bool is_ipv4 = !text.contains(':');
  std::string key(16, '\0');
  if (range.contains('\0') ||
      inet_pton(AF_INET6, ((is_ipv4 ? "::ffff:" : "") + text).c_str(), key.data()) != 1 ||
      (is_ipv4 && !text.contains('.'))) {
    return std::nullopt;
  }
  if (text == range) return truncate_address_key(key, 128);
  const std::string digits = range.substr(text.size() + 1);
  if (digits.empty() || digits.find_first_not_of("0123456789") != digits.npos) return std::nullopt;
  const double length = std::strtod(digits.c_str(), nullptr) + (is_ipv4 ? 96 : 0);
  if (length > 128) return std::nullopt;
  return truncate_address_key(key, static_cast<std::size_t>(length));
}

/// Returns std::nullopt if `item` is invalid. REQUIRES: `item` is ASCII, or `type` is `hex` or
/// `ip`.
inline std::optional<std::string> compute_reference_key(ItemType type, std::string item) {
  for (char& byte : item) {
    if (byte >= 'A' && byte <= 'Z') byte += 'a' - 'A';
  }
  if (type == ItemType::text) return item;
  if (type == ItemType::hex) return compute_reference_digest_key(item);
  if (type == ItemType::ip) return compute_reference_address_key(item);
  return compute_reference_name_key(item);
}

/// An exact set of valid ASCII entries, with the lookup rules of an item type.
class ItemModel {
 public:
  explicit ItemModel(ItemType type) : type_(type) {}

  void add(const std::string& entry) { keys_.insert(compute_reference_key(type_, entry).value()); }

  [[nodiscard]] bool covers(const std::string& item) const {
    const std::string key = compute_reference_key(type_, item).value();
    if (keys_.contains(key)) return true;
    if (type_ == ItemType::ip) {
      for (std::size_t length = 0; length < static_cast<unsigned char>(key[16]); ++length) {
        if (keys_.contains(truncate_address_key(key, length))) return true;
      }
    } else if (type_ == ItemType::hostname || type_ == ItemType::domain) {
      for (std::size_t dot = key.find('.'); dot != key.npos; dot = key.find('.', dot + 1)) {
        if (keys_.contains(key.substr(dot)) ||
            (type_ == ItemType::domain && keys_.contains(key.substr(dot + 1)))) {
          return true;
        }
      }
    }
    return false;
  }

 private:
  const ItemType type_;
  std::unordered_set<std::string> keys_;
};

}  // namespace bloomsrv::testing
