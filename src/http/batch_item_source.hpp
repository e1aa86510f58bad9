#pragma once

#include <optional>
#include <variant>

#include "http/error.hpp"
#include "http/request_context.hpp"
#include "items/json_items.hpp"
#include "items/line_reader.hpp"
#include "operations/batch.hpp"

namespace bloomsrv::http {

/// The query parameters `encoding` and, for a call that has it, `skip_invalid`.
struct ItemParameters {
  ItemParameters(const RequestContext& context, bool can_skip_invalid)
      : encoding(context.query["encoding"]),
        options{can_skip_invalid && context.query.get_boolean("skip_invalid"),
                !encoding.is_plain()} {}

  /// A parser rejects an item that it cannot decode. If such items are skipped, it therefore reads
  /// plain text, and `decode_last_items` does the decoding.
  [[nodiscard]] items::ItemEncoding get_parser_encoding() const {
    return options.skips_invalid ? items::ItemEncoding() : encoding;
  }
  /// Call with the number of items that the parser has appended to `items`.
  void decode_last_items(items::ItemList& items, std::size_t count) const;

  items::ItemEncoding encoding;
  engine::ItemOptions options;
};

/// Returns true for a JSON body and false for lines. Throws a 415 for any other Content-Type.
bool has_json_body(const RequestHead& head);

/// The body of an add, a check, a remove or a claim: a JSON array, or one item per line.
struct BatchBody {
  std::string_view text;
  bool is_json;
  ItemParameters parameters;

  /// Returns true if parsing `text` in one call would take too much time or memory, so that it
  /// needs a BatchItemSource.
  [[nodiscard]] bool needs_item_source() const;
  /// Parses all of `text` and appends its items to `items`. Throws items::Error.
  void read_all_items(items::ItemList& items) const;
  /// As `read_all_items` for a body of any size, but stops and returns false once `items` has more
  /// than `max_count` unclaimed items.
  [[nodiscard]] bool try_read_all_items(items::ItemList& items, std::size_t max_count) const;
};

/// Parses a large BatchBody incrementally, and supplies its items to the store one slice at a time.
class BatchItemSource final : public engine::ItemSource {
 public:
  /// With `validates_first`, a first pass validates the entire body before any item is supplied.
  BatchItemSource(const BatchBody& body, bool validates_first)
      : body_(body), is_validating_(validates_first) {
    rewind();
  }

  Progress read_items(items::ItemList& items) override;
  /// Appends the items of the next chunk of the body to `items`. Returns false after the final
  /// chunk.
  bool read_chunk(items::ItemList& items);

  /// The error that ended the batch, if any.
  std::optional<Error> failure;

 private:
  void rewind();

  const BatchBody body_;
  bool is_validating_;
  std::optional<items::JsonItemReader> json_reader_;
  std::optional<items::LineReader> line_reader_;
  std::string_view remaining_;
};

}  // namespace bloomsrv::http
