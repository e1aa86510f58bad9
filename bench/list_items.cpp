#include "list_items.hpp"

#include <fmt/format.h>

#include <array>
#include <string_view>

#include "bloomsrv/hash.hpp"

namespace bloomsrv::bench {
namespace {

/// Each `seed` gives independent bits.
Hash hash_number(std::uint64_t number, std::uint64_t seed) {
  return hash_item({reinterpret_cast<const char*>(&number), sizeof number}, seed);
}

/// Removes the lowest digit in base `radix` from `bits`, and returns it.
std::uint64_t take_digit(std::uint64_t& bits, std::uint64_t radix) {
  const std::uint64_t digit = bits % radix;
  bits /= radix;
  return digit;
}

/// Returns 8 to 14 letters, of alternating consonants and vowels.
std::string make_word(std::uint64_t bits) {
  constexpr std::string_view consonants = "bcdfghjklmnprstvwxyz";
  constexpr std::string_view vowels = "aeiou";
  std::string word(8 + take_digit(bits, 7), ' ');
  for (std::size_t i = 0; i < word.size(); ++i) {
    const std::string_view letters = i % 2 == 0 ? consonants : vowels;
    word[i] = letters[take_digit(bits, letters.size())];
  }
  return word;
}

constexpr std::array<std::string_view, 8> top_level_domains{"com", "com", "com", "net",
                                                            "org", "io",  "de",  "info"};

std::string format_ipv4_address(std::uint32_t address) {
  return fmt::format("{}.{}.{}.{}", address >> 24, address >> 16 & 255, address >> 8 & 255,
                     address & 255);
}

}  // namespace

std::string make_host_name(std::uint64_t number) {
  constexpr std::array<std::string_view, 10> subdomains{
      "www", "cdn", "api", "mail", "static", "eu", "us-east-1", "img2", "ads", "m"};
  constexpr std::array subdomain_counts{0, 0, 0, 1, 1, 1, 1, 2, 2, 3};
  auto [word_bits, bits] = hash_number(number, 1);
  std::string name;
  for (int count = subdomain_counts[take_digit(bits, subdomain_counts.size())]; count > 0; --count)
    name.append(subdomains[take_digit(bits, subdomains.size())]).push_back('.');
  return name.append(make_word(word_bits))
      .append(".")
      .append(top_level_domains[take_digit(bits, top_level_domains.size())]);
}

std::string make_email_address(std::uint64_t number) {
  const auto [user_bits, domain_bits] = hash_number(number, 2);
  std::string address = fmt::format("{}@{}.{}", make_word(user_bits), make_word(domain_bits % 9973),
                                    top_level_domains[domain_bits % top_level_domains.size()]);
  address[0] += 'A' - 'a';
  return address;
}

std::string make_hex_digest(std::uint64_t number) {
  const Hash first = hash_number(number, 3);
  const Hash second = hash_number(number, 4);
  return fmt::format("{:016x}{:016x}{:016x}{:016x}", first.low, first.high, second.low,
                     second.high);
}

std::string make_ipv4_address(std::uint64_t number) {
  return format_ipv4_address(hash_number(number, 5).low);
}

std::string make_ipv4_range(std::uint64_t number) {
  auto [address, bits] = hash_number(number, 6);
  const std::uint64_t percentile = take_digit(bits, 100);
  std::uint64_t length = percentile < 55 ? 32 : 24;
  if (percentile >= 90) {
    // Each shorter prefix is half as frequent.
    for (length = 23; length > 12 && take_digit(bits, 2) == 0;) --length;
  } else if (percentile >= 80) {
    length = 25 + take_digit(bits, 7);
  }
  return fmt::format("{}/{}", format_ipv4_address(address >> (32 - length) << (32 - length)),
                     length);
}

}  // namespace bloomsrv::bench
