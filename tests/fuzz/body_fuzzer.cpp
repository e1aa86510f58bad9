// Compares the batch body readers with nlohmann/json, and chunked with unchunked reading.

#include <nlohmann/json.hpp>

#include "fuzz/fuzzer.hpp"
#include "items/json_items.hpp"
#include "items/line_reader.hpp"
#include "net/input_buffer.hpp"

namespace bloomsrv::testing {
namespace {

using ParsedItems = std::optional<std::vector<std::string>>;

/// Returns std::nullopt if `read` rejects `body`.
template <typename Read>
ParsedItems read_body_items(std::string_view body, Read read) {
  net::InputBuffer input(body.size());
  input.commit(body.copy(input.data(), body.size()));
  items::ItemList list;
  try {
    read(input.get_view(), list);
  } catch (const items::Error&) {
    return std::nullopt;
  }
  return std::vector<std::string>(list.get_all().begin(), list.get_all().end());
}

void check_json(std::string_view body, const items::ItemEncoding& encoding,
                std::size_t chunk_size) {
  const ParsedItems unchunked =
      read_body_items(body, [&](std::string_view text, items::ItemList& list) {
        items::read_json_items(text, encoding, list);
      });
  const ParsedItems chunked =
      read_body_items(body, [&](std::string_view text, items::ItemList& list) {
        for (items::JsonItemReader reader(text, encoding); reader.read(chunk_size, list);) {
        }
      });
  require(chunked == unchunked, "the result is independent of the chunk size");
  if (!unchunked) return;
  const auto parsed = nlohmann::json::parse(body, nullptr, false);
  // nlohmann/json rejects integers outside the range of a double.
  if (parsed.is_discarded() && body.size() > 300) return;
  require(!parsed.is_discarded(), "only JSON is accepted");
  const nlohmann::json& array = parsed.is_object() ? parsed.at("items") : parsed;
  require(array.size() == unchunked->size(), "every element is an item");
  for (std::size_t i = 0; i < array.size(); ++i) {
    require(!encoding.is_plain() || !array[i].is_string() || array[i] == (*unchunked)[i],
            "a string is its item");
  }
}

void check_lines(std::string_view body, const items::ItemEncoding& encoding,
                 std::size_t chunk_size) {
  const auto read_in_chunks = [&](std::size_t size) {
    return read_body_items(body, [&](std::string_view text, items::ItemList& list) {
      items::LineReader reader(encoding);
      std::size_t used = 0;
      for (std::size_t end = size; end < text.size(); end += size) {
        used += reader.read(text.substr(used, end - used), false, list);
      }
      reader.read(text.substr(used), true, list);
    });
  };
  require(read_in_chunks(chunk_size) == read_in_chunks(SIZE_MAX),
          "the result is independent of the chunk size");
}

}  // namespace

std::vector<std::string> make_seeds() {
  return {R"(0{"items":["a\n\u00e9\ud83d\ude00",-12,"plain"]})", R"(1 [ "6162" , "00ff" ] )",
          R"(2["YQ==","_-8"])", "3\xef\xbb\xbfone\r\ntwo\n\nthr\xc3\xa9", "46162\n00\r\n"};
}

void fuzz_input(std::string_view input) {
  if (input.empty()) return;
  constexpr std::optional<std::string_view> names[] = {std::nullopt, "hex", "base64"};
  const auto choice = static_cast<unsigned char>(input[0]);
  const items::ItemEncoding encoding(names[choice % 3]);
  check_json(input.substr(1), encoding, choice / 3);
  check_lines(input.substr(1), encoding, 1 + choice / 3);
}

}  // namespace bloomsrv::testing
