#include "http/target.hpp"

#include <algorithm>
#include <boost/url/parse.hpp>
#include <boost/url/pct_string_view.hpp>

#include "http/error.hpp"
#include "items/byte_search.hpp"

namespace bloomsrv::http {
namespace {

std::string_view decode_percent_encoding(std::string_view text, bool plus_is_space,
                                         items::ItemList& items) {
  if (items::find_first_byte(text, [](auto byte) { return (byte == '%') | (byte == '+'); }) ==
      text.size())
    return text;
  const auto validated = boost::urls::make_pct_string_view(text);
  if (!validated)
    throw make_bad_request_error("The URL has a % without two hex digits; write % itself as %25");
  boost::urls::encoding_opts options;
  options.space_as_plus = plus_is_space;
  return items.store_copy(validated->decode(options));
}

/// Returns the part of `text` before `separator`, and removes that part and the separator from
/// `text`.
std::string_view take_until(std::string_view& text, unsigned char separator) {
  const std::string_view prefix =
      text.substr(0, items::find_first_byte(text, [=](auto byte) { return byte == separator; }));
  text.remove_prefix(std::min(text.size(), prefix.size() + 1));
  return prefix;
}

}  // namespace

RequestTarget::RequestTarget(std::string_view target)
    : path(take_until(target, '?')), query(target) {
  if (query.contains('#') || path.contains('#')) {
    throw make_bad_request_error("The URL has a #; write it as %23");
  }
  if (path.starts_with('/') || path == "*") return;
  // The absolute form, which a server must accept although only proxies get it.
  const auto url = boost::urls::parse_uri(path);
  if (!url || url->has_userinfo() || url->encoded_host().empty() ||
      (url->scheme_id() != boost::urls::scheme::http &&
       url->scheme_id() != boost::urls::scheme::https)) {
    throw make_bad_request_error("The URL is neither a path nor an http or https URL");
  }
  authority = url->encoded_authority();
  path =
      url->encoded_path().empty() ? std::string_view("/") : std::string_view(url->encoded_path());
}

std::string_view decode_path_segment(std::string_view segment, items::ItemList& items) {
  return decode_percent_encoding(segment, false, items);
}

Query::Query(std::string_view query, const Names& get_names, items::ItemList& items)
    : names_(get_names) {
  while (!query.empty()) {
    std::string_view parameter = take_until(query, '&');
    if (parameter.empty()) continue;
    const std::string_view name = decode_percent_encoding(take_until(parameter, '='), true, items);
    const std::size_t index = find_index(name);
    if (name.empty() || index == get_names.size()) {
      throw make_bad_request_error("Unknown parameter '" + std::string(name) + "'");
    }
    if (values_[index])
      throw make_bad_request_error("Parameter '" + std::string(name) + "' is given twice");
    values_[index] = decode_percent_encoding(parameter, true, items);
  }
}

bool Query::get_boolean(std::string_view name) const {
  const std::string_view value = (*this)[name].value_or("false");
  if (value != "true" && value != "false")
    throw make_bad_request_error(std::string(name) + " must be true or false");
  return value == "true";
}

std::size_t Query::find_index(std::string_view name) const {
  return std::find(names_.begin(), names_.end(), name) - names_.begin();
}

std::optional<std::string_view> Query::operator[](std::string_view name) const {
  return values_.at(find_index(name));
}

}  // namespace bloomsrv::http
