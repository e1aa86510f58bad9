#include "items/item_encoding.hpp"

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <format>

namespace bloomsrv::items {
namespace {

bool decode_hex(std::string_view text, std::string& bytes) try {
  bytes.resize(text.size() / 2);
  boost::algorithm::unhex(text.begin(), text.end(), bytes.data());
  return true;
} catch (const boost::algorithm::hex_decode_error&) {
  return false;
}

/// The padding is optional, but must be correct if present.
bool decode_base64(std::string_view text, std::string& bytes) try {
  namespace iterators = boost::archive::iterators;
  using Decoder = iterators::transform_width<iterators::binary_from_base64<const char*>, 8, 6>;
  const std::size_t digit_count = std::min(text.size(), text.find('='));
  const std::string_view suffix = text.substr(digit_count);
  if (digit_count % 4 == 1 ||
      (!suffix.empty() && suffix != std::string_view("===", -digit_count % 4)))
    return false;
  bytes.resize(digit_count * 3 / 4);
  std::copy_n(Decoder(text.data()), bytes.size(), bytes.data());
  return true;
} catch (const boost::archive::iterators::dataflow_exception&) {
  return false;
}

}  // namespace

ItemEncoding::ItemEncoding(std::optional<std::string_view> name) {
  if (!name) return;
  if (name != "hex" && name != "base64") throw Error("encoding must be hex or base64");
  kind_ = name == "hex" ? Kind::hex : Kind::base64;
}

ItemEncoding ItemEncoding::adapt_to_item_type(ItemType type) const {
  ItemEncoding adapted = *this;
  if (type == ItemType::hex)
    adapted.kind_ = kind_ == Kind::base64 ? Kind::base64_to_hex : Kind::plain;
  return adapted;
}

std::string_view store_as_hex(std::string_view bytes, ItemList& items) {
  char* const digits = items.allocate(2 * bytes.size() + 1);
  return {digits, boost::algorithm::hex_lower(bytes.begin(), bytes.end(), digits)};
}

bool ItemEncoding::decode(std::string_view& text, ItemList& items) const {
  thread_local std::string bytes;
  if (text.size() > get_max_text_size()) return false;
  if (!(kind_ == Kind::hex ? decode_hex(text, bytes) : decode_base64(text, bytes))) return false;
  text = kind_ == Kind::base64_to_hex ? store_as_hex(bytes, items) : items.store_copy(bytes);
  return true;
}

std::size_t ItemEncoding::get_max_text_size() const {
  if (kind_ == Kind::plain) return max_item_bytes;
  return kind_ == Kind::hex ? 2 * max_item_bytes : (max_item_bytes + 2) / 3 * 4;
}

void ItemEncoding::throw_item_error(const std::string& subject, std::string_view text) const {
  std::string bytes;
  if (text.size() > get_max_text_size() || (kind_ != Kind::hex && decode_base64(text, bytes))) {
    throw ItemTooLarge(subject);
  }
  throw UndecodableItem(std::format(
      "{} is not valid {}", subject,
      kind_ == Kind::hex ? "hex" : "base64 (standard alphabet; in a URL, write + as %2B)"));
}

}  // namespace bloomsrv::items
