#pragma once

#include <string>
#include <string_view>

#include "core/item_types/key_batch.hpp"

// The normalization of items that are not ASCII. It is fixed at Unicode 15.0, whatever the version
// of ICU: Unicode never changes the decomposition or the case folding of an assigned character, and
// ICU never sees a character that was assigned later.
namespace bloomsrv::item_types {

inline constexpr std::size_t max_combining_marks = 128;
/// Folding this much takes about 30 ms.
inline constexpr std::size_t max_unicode_text_bytes = 256 << 10;

/// Sets `key` to the compatibility caseless form of `text` (The Unicode Standard, D146).
ItemError fold_text(std::string_view text, std::string& key);

/// Sets `ascii_name` to `name` after UTS #46 nontransitional mapping and Punycode. The result may
/// still have invalid ASCII characters or lengths.
ItemError convert_name_to_ascii(std::string_view name, std::string& ascii_name);

}  // namespace bloomsrv::item_types
