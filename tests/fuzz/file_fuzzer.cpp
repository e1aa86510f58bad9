// Fuzzes the item file reader. The first two bytes select the options and the chunk size.

#include "fuzz/fuzzer.hpp"
#include "support/read_items.hpp"

namespace bloomsrv::testing {

std::vector<std::string> make_seeds() {
  return {"\x07\x01\xef\xbb\xbfone\r\ntwo\n\n",
          "\x01\x02title\na;b\n\"x\"\"\ny\";2\n",
          "\x02\x03x,a\n2,\"b\"\n",
          "\x03\x01{\"a\":{\"b\":\"c\"}}\n{\"a.b\":7}",
          "\x04\x05{\"items\":[\"a\", 1]}",
          "\x05\x01# c\n::1 a b\n",
          "\x06\x01\xff\xfe\x61\x61",
          "\x08\x02; c\n10.0.0.0/8 ; d\n::1\nx\n",
          "\x09\x03! c\n||a.b^$all\n@@||c^\na##b\n::1 d.e\n",
          "\x0a\x01local=/a/.b/\nserver=/c/::1\nd\n",
          "\x0b\x04server:\nlocal-zone: \"a.\" static\n",
          "\x0c\x02$ORIGIN z.\n@ SOA a b (\n1 )\n*.a.z. 9 IN CNAME .\n A ::\n",
          "\x0d\x01# a\tb\n\"x\t1\ny\"\t2\n",
          "\x0e\x01\x41P8=\n!\n",
          "\x0f\x05{\"a\":\"\xc3\x89\"}\n{\n"};
}

void fuzz_input(std::string_view input) {
  if (input.size() < 2) return;
  using items::Format;
  static const items::ReadOptions choices[] = {
      {},
      {.column = "a"},
      {.column = "2", .comment = "#"},
      {.column = "a.b"},
      {.format = Format::json},
      {.format = Format::hosts, .skip = 1},
      {.charset = "SHIFT_JIS", .trim = true},
      {.accepts_any_line = true},
      {.format = Format::list, .skip_invalid = true, .item_type = ItemType::ip},
      {.format = Format::adblock, .item_type = ItemType::domain},
      {.format = Format::dnsmasq, .skip_invalid = true, .item_type = ItemType::domain},
      {.format = Format::unbound, .item_type = ItemType::domain},
      {.format = Format::rpz, .skip_invalid = true, .item_type = ItemType::hostname},
      {.column = "a", .comment = "#", .skip_invalid = true},
      {.encoding = items::ItemEncoding("base64"), .skip_invalid = true, .item_type = ItemType::hex},
      {.column = "a", .skip_invalid = true, .item_type = ItemType::text}};
  const items::ReadOptions& options =
      choices[static_cast<unsigned char>(input[0]) % std::size(choices)];
  const std::size_t size = 1 + static_cast<unsigned char>(input[1]);
  const std::vector<std::string> unchunked = read_items(input.substr(2), options);
  const std::vector<std::string> chunked = read_items(input.substr(2), options, size, size);
  // If the input has two errors, either may be reported.
  const auto is_error = [](const std::vector<std::string>& items) {
    return items.size() == 1 && items[0].starts_with('!');
  };
  require(unchunked == chunked || (is_error(unchunked) && is_error(chunked)),
          "the result is independent of the chunk size");
  if (is_error(unchunked)) return;
  for (const std::string& item : unchunked)
    require(!describe_item_error(options.item_type, item), "every item is valid for the type");
}

}  // namespace bloomsrv::testing
