#include "core/item_types/unicode.hpp"

#include <unicode/uchar.h>
#include <unicode/uidna.h>
#include <unicode/unorm2.h>
#include <unicode/ustring.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <format>
#include <new>
#include <utility>

namespace bloomsrv::item_types {
namespace {

/// Calls `function` with `arguments` and an error code, and throws if it fails.
template <typename Function, typename... Arguments>
auto call_icu(Function function, Arguments... arguments) {
  UErrorCode status = U_ZERO_ERROR;
  const auto result = function(arguments..., &status);
  if (status == U_MEMORY_ALLOCATION_ERROR) throw std::bad_alloc();
  if (U_FAILURE(status) != 0) throw std::logic_error(std::format("ICU: {}", u_errorName(status)));
  return result;
}

bool is_in_unicode_15(UChar32 character) {
  UVersionInfo age;
  u_charAge(character, age);
  return age[0] != 0 && std::pair(age[0], age[1]) <= std::pair(15, 0);
}

/// The characters of Unicode 15.0 that UTS #46 disallowed then, and allows in later versions.
constexpr std::pair<UChar32, UChar32> formerly_disallowed_ranges[] = {
    {0x04c0, 0x04c0},   {0x10a0, 0x10c5},   {0x115f, 0x1160},   {0x17b4, 0x17b5},
    {0x1806, 0x1806},   {0x180e, 0x180e},   {0x2061, 0x2063},   {0x206a, 0x206f},
    {0x2132, 0x2132},   {0x2183, 0x2183},   {0x3164, 0x3164},   {0xffa0, 0xffa0},
    {0x1d173, 0x1d17a}, {0x2f868, 0x2f868}, {0x2f874, 0x2f874}, {0x2f91f, 0x2f91f},
    {0x2f95f, 0x2f95f}, {0x2f9bf, 0x2f9bf}};

/// Returns whether only an ICU with a later Unicode version than 15.0 could accept `character`.
bool needs_newer_idna(UChar32 character) {
  return !is_in_unicode_15(character) ||
         std::ranges::any_of(formerly_disallowed_ranges, [&](const auto& range) {
           return character >= range.first && character <= range.second;
         });
}

/// Removes the first code point from `text` and returns it. Returns a negative value if `text` does
/// not start with UTF-8. REQUIRES: `text` is not empty.
UChar32 read_code_point(std::string_view& text) {
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  std::size_t offset = 0;
  UChar32 character = 0;
  U8_NEXT(bytes, offset, text.size(), character);
  text.remove_prefix(offset);
  return character;
}

/// UTF-16 text of at most `capacity` code units.
template <std::size_t capacity>
class Utf16Buffer {
 public:
  void append(UChar32 character) { U16_APPEND_UNSAFE(units_, size_, character); }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// Empties the buffer. The result is valid until the next `append`.
  std::u16string_view take_units() { return {units_.data(), std::exchange(size_, 0)}; }

 private:
  std::array<char16_t, capacity> units_;
  std::size_t size_ = 0;
};

void append_utf8(std::u16string_view units, std::string& out) {
  const std::size_t start = out.size();
  const auto unit_count = static_cast<std::int32_t>(units.size());
  out.resize(start + 3 * units.size());
  std::int32_t size = 0;
  call_icu(u_strToUTF8, &out[start], 3 * unit_count, &size, units.data(), unit_count);
  out.resize(start + size);
}

// Text is folded in segments, because ICU takes quadratic time to order combining marks.
constexpr std::size_t typical_segment_units = 128;
constexpr std::size_t max_segment_units = typical_segment_units + 2 * (max_combining_marks + 1);
// U+FDFA has the longest decomposition.
constexpr std::int32_t max_folded_units = 18 * max_segment_units;

const UNormalizer2* get_nfkd() { return call_icu(unorm2_getNFKDInstance); }

void append_folded_segment(std::u16string_view segment, std::string& key) {
  if (segment.empty()) return;
  std::array<char16_t, max_folded_units> normalized;
  std::array<char16_t, max_folded_units> folded;
  std::int32_t size =
      call_icu(unorm2_normalize, call_icu(unorm2_getNFDInstance), segment.data(),
               static_cast<std::int32_t>(segment.size()), normalized.data(), max_folded_units);
  for (int pass = 0; pass < 2; ++pass) {
    size = call_icu(u_strFoldCase, folded.data(), max_folded_units, normalized.data(), size,
                    U_FOLD_CASE_DEFAULT);
    size = call_icu(unorm2_normalize, get_nfkd(), folded.data(), size, normalized.data(),
                    max_folded_units);
  }
  append_utf8({normalized.data(), static_cast<std::size_t>(size)}, key);
}

/// Appends the ASCII form of `label` to `ascii_name`.
ItemError append_ascii_label(std::u16string_view label, std::string& ascii_name) {
  // As in a name that is all ASCII, Punycode is not decoded. Its validity depends on ICU's version.
  if (std::ranges::all_of(label, [](char16_t unit) { return unit < 0x80; })) {
    append_utf8(label, ascii_name);
    return ItemError::none;
  }
  static const UIDNA* const idna = call_icu(uidna_openUTS46, UIDNA_NONTRANSITIONAL_TO_ASCII);
  std::array<char16_t, max_name_bytes> converted;
  UIDNAInfo info = UIDNA_INFO_INITIALIZER;
  UErrorCode status = U_ZERO_ERROR;
  const std::int32_t size =
      uidna_labelToASCII(idna, label.data(), static_cast<std::int32_t>(label.size()),
                         converted.data(), converted.size(), &info, &status);
  if (status == U_MEMORY_ALLOCATION_ERROR) throw std::bad_alloc();
  if (U_FAILURE(status) != 0 || (info.errors & UIDNA_ERROR_LABEL_TOO_LONG) != 0)
    return ItemError::label_too_long;
  // Names with such hyphens exist, and the caller checks for empty labels.
  constexpr std::uint32_t ignored_errors = UIDNA_ERROR_LEADING_HYPHEN |
                                           UIDNA_ERROR_TRAILING_HYPHEN | UIDNA_ERROR_HYPHEN_3_4 |
                                           UIDNA_ERROR_EMPTY_LABEL;
  if ((info.errors & ~ignored_errors) != 0) return ItemError::not_idna;
  append_utf8({converted.data(), static_cast<std::size_t>(size)}, ascii_name);
  return ItemError::none;
}

}  // namespace

ItemError fold_text(std::string_view text, std::string& key) {
  if (text.size() > max_unicode_text_bytes) return ItemError::text_too_long;
  const UNormalizer2* const nfkd = get_nfkd();
  key.clear();
  Utf16Buffer<max_segment_units> segment;
  std::size_t mark_count = 0;
  while (!text.empty()) {
    const char* const start = text.data();
    const UChar32 character = read_code_point(text);
    if (character < 0) return ItemError::not_utf8;
    const bool is_opaque = character >= 0x80 && !is_in_unicode_15(character);
    const bool is_mark = !is_opaque && unorm2_hasBoundaryBefore(nfkd, character) == 0;
    mark_count = is_mark ? mark_count + 1 : 0;
    if (mark_count > max_combining_marks) return ItemError::too_many_combining_marks;
    if (is_opaque || (!is_mark && segment.size() >= typical_segment_units))
      append_folded_segment(segment.take_units(), key);
    if (is_opaque) {
      key.append(start, text.data());
    } else {
      segment.append(character);
    }
  }
  append_folded_segment(segment.take_units(), key);
  return ItemError::none;
}

ItemError convert_name_to_ascii(std::string_view name, std::string& ascii_name) {
  constexpr std::size_t max_utf8_bytes = 4 * max_name_bytes;
  constexpr std::u32string_view label_separators = U".\u3002\uff0e\uff61";
  if (name.size() > max_utf8_bytes) return ItemError::name_too_long;
  ascii_name.clear();
  Utf16Buffer<max_utf8_bytes> label;
  while (!name.empty()) {
    const UChar32 character = read_code_point(name);
    if (character < 0) return ItemError::not_utf8;
    if (character >= 0x80 && needs_newer_idna(character)) return ItemError::not_idna;
    if (label_separators.contains(static_cast<char32_t>(character))) {
      const ItemError error = append_ascii_label(label.take_units(), ascii_name);
      if (error != ItemError::none) return error;
      ascii_name += '.';
    } else {
      // Unicode 15.1 changed the mapping of the capital sharp s from "ss" to the small sharp s.
      label.append(character == 0x1e9e ? 0xdf : character);
    }
  }
  return append_ascii_label(label.take_units(), ascii_name);
}

}  // namespace bloomsrv::item_types
