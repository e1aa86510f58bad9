#include <gmock/gmock.h>

#include <boost/algorithm/string.hpp>
#include <boost/locale/encoding_utf.hpp>

#include "items/json_boundary.hpp"
#include "support/process.hpp"
#include "support/read_items.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using Strings = std::vector<std::string>;

const std::string utf8_bom = "\xef\xbb\xbf";

/// Parses "name=value name=value".
items::ReadOptions parse_read_options(const std::string& text) {
  items::ReadOptions options;
  Strings pairs;
  for (const std::string& pair : boost::split(pairs, text, boost::is_space())) {
    if (!pair.empty())
      options.set_option(pair.substr(0, pair.find('=')), pair.substr(pair.find('=') + 1));
  }
  return options;
}

std::string to_utf16(const std::string& text) {
  const std::u16string wide = boost::locale::conv::utf_to_utf<char16_t>(utf8_bom + text);
  return {reinterpret_cast<const char*>(wide.data()), 2 * wide.size()};
}

struct FileFormatCase {
  std::string options;
  std::string file;
};

// Each has the items ann, bob and zoë.
const FileFormatCase file_format_cases[] = {
    {"", "ann\n\n  \nbob\nzoë\n"},
    {"", "ann\n" + utf8_bom + "bob\nzoë\n"},
    {"trim=true", " ann\t\nbob\u00a0\nzoë \n"},
    {"comment=//", "// users\nann\nbob\n  // more\nzoë\n"},
    {"skip=2", "Users, by name\nof 2026, final\nann\nbob\nzoë\n"},
    {"column=2", "1,ann\n2, bob \n3,\n4,\"zoë\"\n"},
    {"column=1", "ann;0,5\nbob;1,5\nzoë;2,25\n"},
    {"column=1 comment=#", "# user\tscore\nann\t9, or so\nbob\t8, or so\nzoë\t7, or so\n"},
    {"column=2", "sep=|\n1|ann\n2|bob\n3|zoë\n"},
    {"column=1 delimiter=:", "ann:3\nbob:4\nzoë:5\n"},
    {"column=3 delimiter=space", "  1 \"a b\"\tann x\n2  \"c bob\n3 d zoë \n"},
    {"column=user",
     "#TYPE Report\n\"Note\",\"User\"\n\"a, \"\"b\"\"\nc\",\"ann\"\n,bob\n\"\",zoë\n"},
    {"column=élève", "The \"best;\n;\nÉLÈVE;Note\nann ;0,1\n;\nbob;\nÉLÈVE;Note\nzoë;2\n"},
    {"column=user", "User\nann\n\"bob\"\nzoë\n"},
    {"format=csv", "\"ann\"\nbob,\n,zoë\n"},
    {"column=by.name", R"({"by":{"id":1,"name":"ann"}})"
                       "\n"
                       R"({"by":null})"
                       "\n\n"
                       R"({"name":"x","by.name":"bob"})"
                       "\n"
                       R"({"by":{"name":"zo\u00eb"},"z":[{}]})"
                       "\n"},
    {"format=jsonl", "\"ann\"\nnull\n\"bob\"\n \"zoë\" \n"},
    {"format=json", " [\"ann\",\n  \"b\\u006fb\" ,null,\"zoë\"\n]\n"},
    {"format=json", "{ \"items\": [\"ann\",\"bob\",\"zoë\"] }\n"},
    {"column=name",
     "[\n {\"name\":\"ann\",\"x\":\"],\"},\n {\"name\":\"bob\"},{},{\"name\":\"zoë\"}]\n"},
    {"format=hosts", "# Blocked\n\n0.0.0.0 ann # old\nfe80::1%lo0\tbob  zoë\n127.0.0.1\n"},
    {"encoding=hex column=1 delimiter=:", "616e6e:1\n626F62:2\n7a6fc3ab:3\n"},
};

TEST(FileReader, ItemsAreIndependentOfEncodingOrChunkBoundaries) {
  for (const auto& [options, text] : file_format_cases) {
    const std::string crlf_text = boost::replace_all_copy(text, "\n", "\r\n");
    const std::size_t half = text.size() / 2;
    for (const std::string& file :
         {text, text.substr(0, text.size() - 1), utf8_bom + crlf_text, to_utf16(crlf_text),
          compress_with("gzip", to_utf16(text)),
          compress_with("gzip", text.substr(0, half)) + compress_with("gzip", text.substr(half))}) {
      SCOPED_TRACE(options + " " + ::testing::PrintToString(file));
      const items::ReadOptions parsed = parse_read_options(options);
      ASSERT_THAT(read_items(file, parsed, 1, 1), ElementsAre("ann", "bob", "zoë"));
      for (std::size_t split_offset = 0; split_offset <= file.size(); ++split_offset)
        ASSERT_THAT(read_items(file, parsed, split_offset), ElementsAre("ann", "bob", "zoë"))
            << split_offset;
    }
  }
}

TEST(FileReader, StructuredFileWithoutFormatIsRejected) {
  for (const FileFormatCase& file_case : file_format_cases) {
    // These files are indistinguishable from plain lists.
    if (file_case.options.starts_with("comment=//") || file_case.options.starts_with("skip") ||
        file_case.file.starts_with("ann:") || file_case.options.ends_with("space"))
      continue;
    const Strings items = read_items(file_case.file, {});
    if (file_case.options.empty() || file_case.file.starts_with("User")) continue;
    EXPECT_THAT(items, ElementsAre(AllOf(StartsWith("!"), HasSubstr("format=lines"))))
        << file_case.file;
  }
}

TEST(FileReader, PlainListIsNotDetectedAsAnotherFormat) {
  for (const Strings& lines : std::vector<Strings>{
           {"https://a.example/?ids=1,2", "https://b.example/@1,2", "https://c.example/x,y/z"},
           {"http://a.example/p;sid=1", "http://a.example/q;sid=2"},
           {"user:123", "user:124", "order:9"},
           {"tenant1:5", "tenant1:6", "tenant1:7"},
           {"Ann Lee", "Bob van Dam", "Zoë, the third"},
           {"secret", "a,b", "#1fan", "\"quoted", "x;y", "{brace", "pass|word"},
           {"#summer", "#rain"},
           {"{3F2504E0-4F89-11D3-9A0C-0305E82C3301}", "{A}"},
           {"[::1]", "2001:db8::1", "10.0.0.1"},
           {"12:30", "13:45"}}) {
    EXPECT_EQ(read_items(boost::join(lines, "\n"), {}), lines);
  }
}

TEST(FileReader, FormatLinesPreservesEveryLine) {
  EXPECT_THAT(read_items("1,a\n2,b \n \n# c", parse_read_options("format=lines")),
              ElementsAre("1,a", "2,b ", " ", "# c"));
}

TEST(FileReader, NamedCharsetIsConvertedToUtf8) {
  EXPECT_THAT(read_items("zo\xeb\n\x80\n", parse_read_options("charset=windows-1252")),
              ElementsAre("zoë", "€"));
  EXPECT_THAT(read_items("a\0\n\0"s, parse_read_options("charset=UTF-16LE")), ElementsAre("a"));
}

TEST(FileReader, RawCharsetPreservesBytes) {
  EXPECT_THAT(read_items("zoë\nzo\xeb\n", parse_read_options("charset=raw")),
              ElementsAre("zoë", "zo\xeb"));
}

TEST(FileReader, ByteOrderMarkOverridesCharset) {
  EXPECT_THAT(read_items(utf8_bom + "zoë", parse_read_options("charset=latin1")),
              ElementsAre("zoë"));
}

TEST(FileReader, InvalidInputGivesDescriptiveError) {
  const std::string compressed = compress_with("gzip", "a\nb\nc\n");
  std::string damaged = compressed;
  damaged[damaged.size() - 6] ^= 1;
  const std::string long_item(items::max_item_bytes + 1, 'x');
  struct ErrorCase {
    std::string options;
    std::string file;
    std::string expected_message;
  };
  for (const auto& [options, file, expected_message] : std::vector<ErrorCase>{
           {"", "a\nzo\xeb\n", "Line 2 is not UTF-8; name the file's charset"},
           {"", "a\0\n\0"s, "charset=UTF-16LE"},
           {"", "a\rb\r", "carriage return"},
           {"skip=1 column=2", "id,name\r1,ann\r", "carriage return"},
           {"charset=raw", std::string(257, '\0') + "ustar\0"s + "00ann\n", "tar archive"},
           {"format=json", " \n", "the file is empty"},
           {"", "a\nb \n", "Line 2 has white space around it; drop that with trim=true"},
           {"", "# users\na\n", "comment=%23"},
           {"", "a.example:3\nb.example:4\n", "delimiter=:"},
           {"", "0.0.0.0 a\n", "format=hosts"},
           {"", boost::join(Strings(40, "#note"), "\n") + "\n0.0.0.0 a\n", "format=hosts"},
           {"", "http://a.example/?id=1,phishing\nhttp://b.example/?id=2,malware\n", "a table"},
           {"", "1 a.example\n2 b.example\n", "delimiter=space"},
           {"column=1", "a|1\nb|2\n", "delimiter=|"},
           {"encoding=hex", "00ff:3\n", "column=1 and delimiter=:"},
           {"charset=ascii", "a\nb\n\xeb", "At line 3, the text is not valid ascii"},
           {"charset=ascii//IGNORE", "a", "is unknown"},
           {"", to_utf16("a\nb") + "x", "At line 2"},
           {"", compressed.substr(0, compressed.size() - 1), "truncated"},
           {"", damaged, "damaged"},
           {"", compressed + "junk", "damaged"},
           {"", compress_with("xz", "a"), "packed with xz"},
           {"", compress_with("bzip2", "a"), "packed with bzip2"},
           {"format=csv", "a,b\n", "Line 1 has the columns 1 'a', 2 'b'"},
           {"column=3", "a,b\nc,d\n", "No row has the column '3'"},
           {"column=name", "id;user\n1;a\n", "1 'id', 2 'user'"},
           {"column=a", "a,A\n", "twice"},
           {"column=b", "a,b\n\"1\n2\",x\nLee, Ann,y\n", "Line 4 has more cells than the header"},
           {"column=1", "a;b,c\nd;e,f\n", "delimiter=;"},
           {"column=1", "a,1\n\"b,2\nc,3\n", "Line 2 has a quote that is never closed"},
           {"column=1", "a,1\n\"b,2\n\"c\",3\n", "Line 2 has a quote"},
           {"format=jsonl", "{\"id\":1,\"by\":2}", "the keys 'id', 'by'"},
           {"column=id", "{\"id\":1}\n{\"id\":2,\"x\":\"cu", "Line 2 is not a valid JSON value"},
           {"column=id", "{\"id\":1},{\"id\":2}\n", "Line 1 is not a valid JSON value"},
           {"column=id", "{\"id\":1.5}", "not a string or an integer"},
           {"column=user", "{\"id\":1}", "No row has the key 'user'"},
           {"format=json", "[1,\n2", "truncated"},
           {"format=json", "[1,\n]", "Line 1 has a comma"},
           {"format=json", "[1]\n[2]", "Line 2 goes on after"},
           {"format=json", "{\"a\":[1]}", "does not start a JSON array"},
           {"format=hosts", "a b\n", "not an address"},
           {"format=lines column=1", "a", "column goes with"},
           {"", "a\n" + long_item + "\n", "Line 2 exceeds the limit"},
           {"column=1", "a,1\n" + long_item + ",2\n", "Line 2 exceeds the limit"},
           {"format=json", "[\"" + long_item + "\"]", "exceeds the limit"},
           {"column=1", "a,1\n\"" + std::string(17 << 20, '\n'), "more than 8 MiB"}}) {
    for (const std::size_t size : {std::max<std::size_t>(1, file.size() / 9), SIZE_MAX}) {
      EXPECT_THAT(read_items(file, parse_read_options(options), size, size),
                  ElementsAre(AllOf(StartsWith("!"), HasSubstr(expected_message))))
          << options << " " << file.substr(0, 60);
    }
  }
}

TEST(FileReader, ReadOfHighlyCompressedFileIsBounded) {
  std::string lines;
  for (int i = 0; i < 2'000'000; ++i) lines += "x\n";
  const std::string compressed = compress_with("gzip", lines);
  items::FileReader reader({});
  items::ItemList list;
  EXPECT_LT(reader.read(compressed, items::InputState::end, {list}), compressed.size() / 10);
  EXPECT_LT(list.get_all().size(), 150'000);
}

TEST(FileReader, GzipZeroPaddingIsIgnored) {
  const std::string file = compress_with("gzip", "ann\nbob\n") + std::string(20, '\0');
  for (std::size_t split = 0; split <= file.size(); ++split)
    ASSERT_THAT(read_items(file, {}, split), ElementsAre("ann", "bob")) << split;
}

TEST(FileReader, DataAfterGzipZeroPaddingIsAnError) {
  const std::string member = compress_with("gzip", "ann\nbob\n");
  const std::string file = member + std::string(20, '\0') + member;
  for (std::size_t split = 0; split <= file.size(); ++split)
    ASSERT_THAT(read_items(file, {}, split), ElementsAre(HasSubstr("zero padding"))) << split;
}

TEST(JsonBoundary, IsFirstElementSeparatorAtOrAfterMinBytes) {
  for (const char* special_element : {R"("q\",")", R"("],")", R"([1,{"a":",]"}])", "7"}) {
    const Strings elements{R"("a,b,c,d,e,f,g,h,i")", "12", "\"\"", special_element, "\"x,y\"", "3"};
    const std::string text = boost::join(elements, ",") + "] ";
    std::size_t min_bytes = 0;
    std::size_t end = 0;
    for (const std::string& element : elements) {
      for (end += element.size(); min_bytes <= end; ++min_bytes)
        EXPECT_EQ(items::find_json_boundary(text, min_bytes).end, end)
            << text << " from " << min_bytes;
      ++end;
    }
  }
}

}  // namespace
}  // namespace bloomsrv::testing
