// Keys and hashes are part of the stored format. Never change an expected value in this file.

#include <gmock/gmock.h>
#include <unicode/utf8.h>

#include <format>

#include "core/item_types/levels.hpp"
#include "support/item_model.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::string_literals;

std::optional<std::string> compute_item_key(ItemType type, std::string_view item) {
  const item_types::KeyBatch batch(type, {&item, 1});
  if (batch.get_invalid_count() != 0) return std::nullopt;
  return std::string(batch.get_keys().front());
}

std::string repeat_text(std::string_view text, std::size_t count) {
  std::string result;
  while (count-- != 0) result += text;
  return result;
}

/// Returns the chained hash of the valid keys of `prefix`, a code point and `suffix`, for every
/// code point, and the number of valid keys.
std::pair<std::uint64_t, std::size_t> hash_code_point_keys(ItemType type, std::string_view prefix,
                                                           std::string_view suffix) {
  std::uint64_t checksum = 0;
  std::size_t valid_count = 0;
  std::array<char, 16> bytes{};
  for (UChar32 character = 0; character <= 0x10ffff; ++character) {
    std::size_t size = prefix.copy(bytes.data(), prefix.size());
    char* const data = bytes.data();
    U8_APPEND_UNSAFE(data, size, character);
    const std::string_view item(data, size + suffix.copy(data + size, suffix.size()));
    const item_types::KeyBatch batch(type, {&item, 1});
    if (batch.get_invalid_count() != 0) continue;
    checksum = hash_item(batch.get_keys().front(), checksum + character).low;
    ++valid_count;
  }
  return {checksum, valid_count};
}

TEST(ItemKeys, TextKeyOfEveryCodePointIsPinned) {
  // The marks around the code point reveal its combining class.
  EXPECT_THAT(hash_code_point_keys(ItemType::text, "a\u0301", "\u0323"),
              ::testing::Pair(2403255101215462365U, 1'112'064));
}

TEST(ItemKeys, NameKeyOfEveryCodePointIsPinned) {
  EXPECT_THAT(hash_code_point_keys(ItemType::domain, "", ".a"),
              ::testing::Pair(6654210043732447487U, 146'137));
  EXPECT_THAT(hash_code_point_keys(ItemType::domain, "a", "\u0338b"),
              ::testing::Pair(7742972705027973244U, 148'605));
}

TEST(ItemKeys, HashesMatchDocumentedTestVectors) {
  using enum ItemType;
  const std::tuple<ItemType, std::string_view, std::string_view> vectors[] = {
      {text, "Straße", "09e848e153af6e9d cdf61c642589f7c0"},
      {hex, "00FF10", "5514b440a457b94e 44431b1238fc2392"},
      {hostname, "WWW.Example.com.", "fe76a1575adc52bf f5ecf394b61a8389"},
      {domain, "WWW.Example.com.", "fe76a1575adc52bf f5ecf394b61a838a"},
      {domain, "*.bücher.example", "6c70bfe4051e19a8 c7c65339e2f922f2"},
      {domain, "test", "e58d442c776f4919 47bffa70db2da223"},
      {ip, "198.51.100.7/24", "e0d64a759b8fb7dc 964aa2d37c1ce580"},
      {ip, "2001:db8::/32", "1167ba88c47fa4a9 5ee8bf5f10da64c8"},
  };
  for (const auto& [type, item, expected] : vectors) {
    Hash hash{};
    hash_items({&item, 1}, {.seed = 0x0123456789abcdef, .item_type = type}, {&hash, 1});
    EXPECT_EQ(std::format("{:016x} {:016x}", hash.low, hash.high), expected) << item;
  }
}

TEST(ItemKeys, SpellingsHavePinnedKeys) {
  using enum ItemType;
  const std::string ipv4_key = "\0\0\0\0\0\0\0\0\0\0\xff\xff\xc6\x33\x64\0\x78\0\0\0\0\0\0\0"s;
  const std::tuple<ItemType, std::string, std::vector<std::string>> cases[] = {
      {text, "", {""}},
      {text, " a\0@[`{ "s, {" A\0@[`{ "s}},
      {text, "strasse", {"Straße", "STRAẞE", "ＳＴＲＡＳＳＥ"}},
      {text, "e\u0301", {"\u00c9", "E\u0301", "\u00e9"}},
      {text, "s\u0323\u0307", {"\u1e68", "s\u0307\u0323"}},
      {text, "σσ", {"Σς", "ΣΣ"}},
      {text, "i\u0307ı", {"İı"}},
      {text, "fi2mhz", {"ﬁ²㎒"}},
      {text, "\u1112\u1161\u11ab", {"\ud55c"}},
      {text, "α\u0301ι", {"\u1fb4", "α\u0345\u0301"}},
      // Unicode 16 assigned these, with a case folding and a decomposition.
      {text, "a\ua7cb\U0001ccd6", {"A\ua7cb\U0001ccd6"}},
      {hex, "\0\xff\x10"s, {"00ff10", "00FF10"}},
      {hostname, "_dmarc.a-b.example", {"_DMARC.A-b.Example."}},
      {hostname, ".example", {"*.Example", "＊．example。"}},
      {domain, "xn--bcher-kva.de", {"BÜCHER.de", "bu\u0308cher。de.", "XN--BCHER-KVA.DE"}},
      {domain, "xn--fa-hia.de", {"faß.de", "FAẞ.de"}},
      {domain, "example.com", {"exam\u00adple.com", "ｅｘａｍｐｌｅ.com"}},
      {domain, "xn--0.xn--xn---epa.xn----eha", {"XN--0.xn--xn---epa.-ü"}},
      {domain, "xn--ls8h.la", {"💩.la"}},
      {ip, ipv4_key, {"198.51.100.0/24", "198.51.100.7/24", "::FFFF:c633:6400/120"}},
      {ip, std::string(24, '\0'), {"::/0", "2001:db8::1/0"}},
  };
  for (const auto& [type, key, spellings] : cases) {
    for (const std::string& item : spellings) EXPECT_EQ(compute_item_key(type, item), key) << item;
  }
}

TEST(ItemKeys, ErrorNamesTheCause) {
  using enum ItemType;
  const std::tuple<ItemType, std::string_view, std::vector<std::string>> cases[] = {
      {text, "not UTF-8", {"\xff", "a\xc3", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"}},
      {text, "more than 128 consecutive combining marks", {"a" + repeat_text("\u0301", 129)}},
      {hex, "it is empty", {""}},
      {hex, "3 hex digits", {"abc"}},
      {hex, "other than 0-9", {"0xab", "abg", "ab cd ", "é"}},
      {domain, "it is empty", {"", "."}},
      {domain, "empty label", {".a", "a..b", "a..", "*..a", "ü..a", "a.\u00ad.b"}},
      {domain, "other than letters", {"*", "a.*.b", "*a.b", "a b", "a/b", "ü/b", "a:80", "a\0"s}},
      {domain, "more than 63", {std::string(64, 'a'), repeat_text("ü", 60), repeat_text("ü", 400)}},
      {domain, "more than 253", {repeat_text("a.", 126) + "aa", repeat_text("ü.", 40)}},
      {domain, "IDNA", {"\u0301a", "a\ufffd", "a\u10a0", "a\ua7cb", "a\u2488b", "xn--ü"}},
      {domain, "not UTF-8", {"a\xff.com"}},
      {ip,
       "not an IP address",
       {"", "1.2.3", "1.2.3.256", "01.2.3.4", " 1.2.3.4", "1.2.3.4\0"s, "fe80::1%eth0", "[::1]"}},
      {ip, "prefix length", {"1.2.3.4/33", "::/129", "1.2.3.4/", "1.2.3.4/-1", "::/8/8"}},
  };
  for (const auto& [type, cause, items] : cases) {
    for (const std::string& item : items)
      EXPECT_THAT(describe_item_error(type, item).value_or(""), ::testing::HasSubstr(cause))
          << item;
  }
}

TEST(ItemKeys, EveryLengthAndOffsetMatchesScalarReference) {
  for (const ItemType type : {ItemType::text, ItemType::hex, ItemType::domain}) {
    for (std::size_t size = 0; size <= 70; ++size) {
      const std::string original = repeat_text("aB3cD4eF5", 8).substr(0, size);
      for (std::size_t offset = 0; offset <= size; ++offset) {
        for (const std::string_view replacement : {"", "Z", "[", ".", "..", "*.", "/"}) {
          std::string item = original;
          item.replace(offset, replacement.size(), replacement).resize(size);
          // The exact allocation lets ASan detect a read past the item.
          const std::vector<char> bytes(item.begin(), item.end());
          ASSERT_EQ(compute_item_key(type, {bytes.data(), size}), compute_reference_key(type, item))
              << name_of(type) << " " << item;
        }
      }
    }
  }
}

TEST(ItemKeys, EveryAsciiByteMatchesScalarReference) {
  for (const ItemType type : {ItemType::text, ItemType::hex, ItemType::domain, ItemType::ip}) {
    for (const std::string original : {"ab", "10.200.3.45/17", "25.255.0.19", "1.2.3.40",
                                       "255.100.249.199", "0123456789abcdef01", "a::b:1/99"}) {
      for (std::size_t offset = 0; offset < original.size(); ++offset) {
        for (int byte = 0; byte < 0x80; ++byte) {
          std::string item = original;
          item[offset] = static_cast<char>(byte);
          ASSERT_EQ(compute_item_key(type, item), compute_reference_key(type, item))
              << name_of(type) << " " << item;
        }
      }
    }
  }
}

TEST(ItemKeys, Ipv4OctetsMatchScalarReference) {
  constexpr std::array octets{"", "0", "9", "00", "01", "10", "099", "100", "255", "256", "1000"};
  for (std::size_t number = 0; number < 11 * 11 * 11 * 11; ++number) {
    const std::string item =
        std::format("{}.{}.{}.{}", octets[number % 11], octets[number / 11 % 11],
                    octets[number / 121 % 11], octets[number / 1331]);
    for (const std::string& text : {item, item + ".", item + ".1", item + '\0'})
      ASSERT_EQ(compute_item_key(ItemType::ip, text), compute_reference_key(ItemType::ip, text))
          << text;
  }
}

TEST(ItemKeys, NameLengthLimitsMatchScalarReference) {
  for (std::size_t size = 250; size <= 258; ++size) {
    for (const std::string prefix : {"", "*."}) {
      for (const std::size_t label_size : {1, 62, 63, 64}) {
        const std::string item =
            prefix + repeat_text(std::string(label_size, 'A') + ".", 130).substr(0, size);
        EXPECT_EQ(compute_item_key(ItemType::domain, item),
                  compute_reference_key(ItemType::domain, item))
            << item;
      }
    }
  }
}

TEST(ItemKeys, NonAsciiCharacterIsFoldedAtEveryOffset) {
  for (std::size_t before = 0; before < 140; ++before) {
    for (const std::size_t after : {0, 1, 7, 30}) {
      ASSERT_EQ(compute_item_key(ItemType::text, std::string(before, 'A') + "\u00c9\u0323" +
                                                     std::string(after, 'B')),
                std::string(before, 'a') + "e\u0323\u0301" + std::string(after, 'b'));
    }
  }
}

TEST(ItemKeys, OnlyUnicodeTextHasASizeLimit) {
  const std::string longest = repeat_text("é", 128 << 10);
  EXPECT_EQ(describe_item_error(ItemType::text, longest), std::nullopt);
  EXPECT_EQ(describe_item_error(ItemType::text, longest + "a"),
            "is not valid text: it is not ASCII, and exceeds 256 KiB");
  EXPECT_EQ(describe_item_error(ItemType::text, std::string(1 << 20, 'A')), std::nullopt);
}

TEST(ItemKeys, BatchWithLargeItemsHasTheirKeysInOrder) {
  // U+FDFA has the longest decomposition, and U+1D165 is a mark of two UTF-16 code units.
  const std::string marks = repeat_text("\U0001d165", 128);
  const std::pair<std::string, std::string> units[] = {
      {"A", "a"},
      {"É", "e\u0301"},
      {"\ufdfa", "صلى الله عليه وسلم"},
      {"\U00010400" + marks, "\U00010428" + marks}};
  std::vector<std::string> items;
  std::vector<std::string> expected_keys;
  for (const auto& [unit, key] : units) {
    for (const std::size_t size : {600, 1500, 16'100, 16'384, 1, 16'385, 100'000, 2}) {
      items.insert(items.end(), {repeat_text(unit, size / unit.size()), std::string(size, '\xff')});
      expected_keys.insert(expected_keys.end(), {repeat_text(key, size / unit.size()), ""});
    }
  }
  const std::vector<std::string_view> views(items.begin(), items.end());
  std::vector<std::string> keys;
  item_types::for_each_key_batch(ItemType::text, views, [&](const auto& batch, std::size_t) {
    keys.insert(keys.end(), batch.get_keys().begin(), batch.get_keys().end());
  });
  EXPECT_TRUE(keys == expected_keys);
  EXPECT_TRUE(compute_item_key(ItemType::hex, repeat_text("4a", 50'000)) ==
              std::string(50'000, 'J'));
}

}  // namespace
}  // namespace bloomsrv::testing
