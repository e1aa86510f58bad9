#pragma once

#include <memory>
#include <optional>
#include <string>

#include "items/read_options.hpp"

namespace bloomsrv::items {

/// Extracts the item from each line of JSON Lines, or each element of an array. The errors of
/// `read` complete a sentence that starts "Line 3".
class JsonRowReader {
 public:
  explicit JsonRowReader(const ReadOptions& options);
  ~JsonRowReader();
  JsonRowReader(const JsonRowReader&) = delete;
  JsonRowReader& operator=(const JsonRowReader&) = delete;

  /// Returns the item of `row`, which is valid until the next call. Empty for null or a missing
  /// key.
  std::string_view read(std::string_view row);

  /// Throws Error, with a complete sentence, if no row had the key.
  void finish() const;

 private:
  class Parser;

  std::unique_ptr<Parser> parser_;
};

}  // namespace bloomsrv::items
