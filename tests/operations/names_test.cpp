#include "operations/names.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace bloomsrv::testing {
namespace {

using namespace engine;

// The fragments make escaped names, escapes of escapes, and near misses of both likely.
TEST(Names, KeysMapToNamesOneToOne) {
  const std::string fragments[] = {"~",    "~x",   "x",        "7e",   "00",  "ff", "FF",
                                   "2e",   "c3",   "~x7e",     "~xff", ".",   "a",  "é",
                                   "\xc3", "\xff", "\xc2\x85", "\x7f", {'\0'}};
  std::mt19937 random(1);
  for (int i = 0; i < 20'000; ++i) {
    std::string text;
    for (std::size_t count = 1 + random() % 5; count != 0; --count)
      text += fragments[random() % std::size(fragments)];
    const std::string name = key_to_name(text);
    ASSERT_TRUE(is_valid_name(name)) << name;
    ASSERT_EQ(name_to_key(name), text);
    ASSERT_EQ(is_verbatim_key(text), name == text) << name;
    ASSERT_TRUE(key_to_name("é~:" + text).starts_with("é~:")) << name;
    if (is_valid_name(text)) {
      ASSERT_EQ(key_to_name(name_to_key(text)), text);
    }
  }
}

TEST(Names, PatternsMatchBytesAsInRedis) {
  using Cases = std::vector<std::pair<std::string, std::string>>;
  for (const auto& [pattern, key] : Cases{{"a*b*", "aab"},
                                          {"??", "é"},
                                          {"a?b", {'a', '\0', 'b'}},
                                          {"[c-a]", "b"},
                                          {"[^a]", "\xff"},
                                          {"\\*", "*"},
                                          {"[\\]]", "]"},
                                          {"[ab", "b"},
                                          {"a\\", "a\\"}})
    EXPECT_TRUE(matches_pattern(pattern, key)) << pattern;
  for (const auto& [pattern, key] : Cases{{"", "a"},
                                          {"?", "é"},
                                          {"a*b", "aba"},
                                          {"[^a]", "a"},
                                          {"\\*", "a"},
                                          {"A", "a"},
                                          {"*a*a*a*a*a*a*a*a*a*a*b", std::string(1000, 'a')}})
    EXPECT_FALSE(matches_pattern(pattern, key)) << pattern;
}

}  // namespace
}  // namespace bloomsrv::testing
