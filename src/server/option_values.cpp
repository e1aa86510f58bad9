#include "server/option_values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string.hpp>
#include <boost/url/parse.hpp>
#include <charconv>
#include <format>
#include <map>
#include <stdexcept>

#include "util/text.hpp"

namespace bloomsrv::cli {

std::uint64_t parse_number(std::string_view text, std::uint64_t min, std::uint64_t max) {
  const std::optional value = try_parse_number<std::uint64_t>(text);
  if (!value || value < min || value > max) {
    throw std::invalid_argument(std::format("expected a whole number from {} to {}", min, max));
  }
  return *value;
}

std::uint64_t parse_size(std::string_view text) {
  static const std::map<std::string, double> units{
      {"", 1},         {"b", 1},        {"k", 1e3},     {"kb", 1e3},     {"m", 1e6},
      {"mb", 1e6},     {"g", 1e9},      {"gb", 1e9},    {"t", 1e12},     {"tb", 1e12},
      {"ki", 0x1p10},  {"kib", 0x1p10}, {"mi", 0x1p20}, {"mib", 0x1p20}, {"gi", 0x1p30},
      {"gib", 0x1p30}, {"ti", 0x1p40},  {"tib", 0x1p40}};
  double number = 0;
  const char* const end = std::from_chars(text.begin(), text.end(), number).ptr;
  const auto unit =
      units.find(boost::to_lower_copy(boost::trim_copy(std::string(end, text.end()))));
  const double bytes = unit == units.end() ? 0 : number * unit->second;
  if (const bool is_in_range = bytes >= 1 && bytes < 0x1p63; !is_in_range) {
    throw std::invalid_argument("expected a size such as 512MB or 4GiB");
  }
  return static_cast<std::uint64_t>(bytes);
}

bool parse_switch(std::string_view text) {
  const std::string word = boost::to_lower_copy(std::string(text));
  if (word == "true" || word == "1" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "0" || word == "no" || word == "off") return false;
  throw std::invalid_argument("expected true or false");
}

std::string parse_text(std::string_view text) {
  if (text.empty()) throw std::invalid_argument("expected a value that is not empty");
  return std::string(text);
}

std::string parse_choice(std::string_view text, std::initializer_list<std::string_view> choices) {
  if (std::ranges::contains(choices, text)) return std::string(text);
  throw std::invalid_argument(fmt::format("expected {}", fmt::join(choices, " or ")));
}

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> values;
  boost::split(values, text, [](char byte) { return byte == ','; });
  for (std::string& value : values) value = parse_text(boost::trim_copy(value));
  return values;
}

std::vector<std::string> parse_host_names(std::string_view text) {
  std::vector<std::string> names = parse_list(text);
  for (const std::string& name : names) {
    if (!boost::all(name, boost::is_alnum() || boost::is_any_of("-._"))) {
      throw std::invalid_argument("expected a name such as bloom.example.com, with no port");
    }
  }
  return names;
}

std::vector<std::string> parse_origins(std::string_view text) {
  std::vector<std::string> origins = parse_list(text);
  for (std::string& origin : origins) {
    if (origin.ends_with('/')) origin.pop_back();
    const auto url = boost::urls::parse_uri(origin);
    if (!url || url->encoded_host().empty() || !url->encoded_resource().empty() ||
        url->has_userinfo()) {
      throw std::invalid_argument("expected an origin such as https://app.example.com");
    }
    boost::to_lower(origin);
  }
  return origins;
}

}  // namespace bloomsrv::cli
