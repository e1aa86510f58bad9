#include "http/batch_item_source.hpp"

#include "items/text.hpp"

namespace bloomsrv::http {
namespace {

using engine::ItemSource;
using items::LineReader;

// An item takes at least two bytes, so a chunk of this size has at most the number of items that an
// ItemSource should supply in one call.
constexpr std::size_t body_chunk_bytes = 2 * ItemSource::typical_item_count;
// Limits the bytes that one call parses before other clients get a turn.
constexpr std::size_t max_bytes_per_turn = 1 << 20;

}  // namespace

void ItemParameters::decode_last_items(items::ItemList& items, std::size_t count) const {
  if (!options.skips_invalid || encoding.is_plain()) return;
  std::vector<std::string_view>& views = items.get_all();
  const std::size_t end = views.size();
  for (std::size_t i = end - count; i < end; ++i) {
    const bool is_decoded = encoding.try_append_item(views[i], items);
    views[i] = is_decoded ? views.back() : engine::undecodable_item;
    views.resize(end);
  }
}

bool has_json_body(const RequestHead& head) {
  const std::string_view type = head.get_media_type();
  const auto has_type = [&](std::string_view name) { return equals_ignoring_case(type, name); };
  if (has_type(json_content_type) || has_type("text/plain") ||
      has_type("application/octet-stream") || type.empty())
    return has_type(json_content_type);
  throw make_unsupported_type_error(type,
                                    "Send one item a line with: curl -H 'Content-Type: text/plain' "
                                    "--data-binary @FILE URL, or JSON with: curl --json @FILE URL");
}

bool BatchBody::needs_item_source() const {
  return text.size() > body_chunk_bytes &&
         (text.size() > max_bytes_per_turn ||
          items::count_byte(is_json ? ',' : '\n', text) > ItemSource::typical_item_count);
}

void BatchBody::read_all_items(items::ItemList& items) const {
  const std::size_t previous_count = items.get_all().size();
  if (is_json) {
    items::read_json_items(text, parameters.get_parser_encoding(), items);
  } else {
    LineReader(parameters.get_parser_encoding()).read(text, true, items);
  }
  parameters.decode_last_items(items, items.get_all().size() - previous_count);
}

bool BatchBody::try_read_all_items(items::ItemList& items, std::size_t max_count) const {
  const auto is_within_limit = [&] { return items.get_unclaimed().size() <= max_count; };
  if (needs_item_source()) {
    for (BatchItemSource source(*this, false); is_within_limit() && source.read_chunk(items);) {
    }
    parameters.decode_last_items(items, items.get_unclaimed().size());
  } else {
    read_all_items(items);
  }
  return is_within_limit();
}

void BatchItemSource::rewind() {
  remaining_ = body_.text;
  if (body_.is_json) {
    json_reader_.emplace(body_.text, body_.parameters.get_parser_encoding());
  } else {
    line_reader_.emplace(body_.parameters.get_parser_encoding());
  }
}

bool BatchItemSource::read_chunk(items::ItemList& items) {
  if (json_reader_) {
    const bool has_more = json_reader_->read(body_chunk_bytes, items);
    remaining_.remove_prefix(remaining_.size() - json_reader_->get_remaining_bytes());
    return has_more;
  }
  const std::size_t end = remaining_.find('\n', body_chunk_bytes);
  const bool is_last = end == std::string_view::npos;
  remaining_.remove_prefix(
      line_reader_->read(is_last ? remaining_ : remaining_.substr(0, end + 1), is_last, items));
  return !is_last;
}

ItemSource::Progress BatchItemSource::read_items(items::ItemList& items) try {
  bool has_more = true;
  for (const std::size_t initial_size = remaining_.size();
       has_more && items.get_all().size() < typical_item_count &&
       initial_size - remaining_.size() < max_bytes_per_turn;) {
    has_more = read_chunk(items);
  }
  body_.parameters.decode_last_items(items, items.get_all().size());
  if (!is_validating_) return has_more ? Progress::more : Progress::last;
  items.clear();
  if (!has_more) {
    is_validating_ = false;
    rewind();
  }
  return Progress::more;
} catch (const items::Error& error) {
  failure = to_http_error(error);
  return Progress::failed;
}

}  // namespace bloomsrv::http
