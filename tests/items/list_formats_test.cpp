// Blocklist formats, item validation and `skip_invalid` in the file reader.

#include <gmock/gmock.h>

#include <map>

#include "support/read_items.hpp"

namespace bloomsrv::testing {
namespace {

using items::Format;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

/// Reads `file`. Returns its items separated by spaces, and then "REASON=COUNT" for skipped rows.
std::string summarize_file(std::string_view file, const items::ReadOptions& options) {
  items::FileReader reader(options);
  std::string summary;
  do {
    items::ItemList list;
    file.remove_prefix(reader.read(file, items::InputState::end, {list}));
    for (const std::string_view item : list.get_all()) summary.append(item) += ' ';
  } while (!file.empty());
  for (std::size_t i = 0; i < items::skip_reason_names.size(); ++i) {
    if (const std::uint64_t count = reader.get_skip_counts().by_reason[i]; count != 0)
      summary += std::format("{}={} ", items::skip_reason_names[i], count);
  }
  return summary.substr(0, summary.size() - 1);
}

struct SummaryCase {
  items::ReadOptions options;
  std::string file;
  std::string expected_summary;
};

void expect_summaries(const std::vector<SummaryCase>& cases) {
  for (const auto& [options, file, expected_summary] : cases) {
    SCOPED_TRACE(file.substr(0, 200));
    EXPECT_EQ(summarize_file(file, options), expected_summary);
    const std::size_t chunk_size = file.size() < 1000 ? 1 : file.size() / 9;
    EXPECT_EQ(read_items(file, options, chunk_size, chunk_size), read_items(file, options));
  }
}

TEST(ListFormats, RuleGivesItsNameOrASkipReason) {
  const std::map<Format, std::map<std::string, std::string>> cases{
      {Format::adblock,
       {{"||a.test^", "a.test"},
        {"||a.test^|", "a.test"},
        {"||a.test^$important,all", "a.test"},
        {"||*.a.test^", "*.a.test"},
        {"||zip^", "zip"},
        {"||bücher.test^\r", "bücher.test"},
        {"0.0.0.0 a.test b.test ## note", "a.test b.test"},
        {"a.test # note", "a.test"},
        {"! a.test", "comment=1"},
        {"# a.test", "comment=1"},
        {"[Adblock Plus 2.0]", "header=1"},
        {"a.test##.banner", "cosmetic=1"},
        {"###banner", "cosmetic=1"},
        {"a.test#@?#div:has(> a)", "cosmetic=1"},
        {"a.test$$script", "cosmetic=1"},
        {"||a.test/ads/*", "path=1"},
        {"||a.test^*/ad.js", "path=1"},
        {"/^ad[0-9]+\\./", "regular_expression=1"},
        {"||a.test", "pattern=1"},
        {"||ad*.test^", "pattern=1"},
        {"||ads.^", "pattern=1"},
        {"-banner.gif", "pattern=1"},
        {"banner", "pattern=1"},
        {"||a.test^$third-party", "modifier=1"},
        {"||a.test^$important,badfilter", "modifier=1"},
        {"@@||a.test^", "exception=1"}}},
      {Format::dnsmasq,
       {{"local=/a.test/", "a.test"},
        {"server=/.a.test/*.b.test/ # note", "a.test *.b.test"},
        {"address=/a.test/#", "a.test"},
        {"address=/a.test/::", "a.test"},
        {"server=/a.test/192.0.2.1#53", "pass_through=1"},
        {"local=/a.test/#", "pass_through=1"},
        {"address=/#/0.0.0.0", "pattern=1"},
        {"server=192.0.2.1", "directive=1"},
        {"no-resolv", "directive=1"}}},
      {Format::unbound,
       {{"  local-zone: \"a.test.\" always_null # note", "a.test."},
        {"server: local-zone:a.test static", "a.test"},
        {"local-zone: \"a.test\" typetransparent", "pass_through=1"},
        {"local-zone: \".\" refuse", "pattern=1"},
        {"server:\nlocal-data: \"a.test A 0.0.0.0\"", "directive=2"}}},
      {Format::rpz,
       {{"a.test 300 IN CNAME *. ; note", "a.test"},
        {"*.a.test IN 1h cname rpz-drop.", "*.a.test"},
        {"a.test TXT \"(; why\"\n\tA 192.0.2.1", "a.test directive=1"},
        {"a.test. CNAME garden.test.", "a.test"},
        {"@ SOA a. b. ( 1 ; serial\n 2 3\n4 5 )\n  NS a.", "directive=4"},
        {"$ORIGIN rpz.test.\na.test.RPZ.test. CNAME .\n$ORIGIN b.rpz.test.\nc CNAME .",
         "a.test c.b directive=2"},
        {"$ORIGIN .\nrpz SOA a. b. 1 2 3 4 5\n$ORIGIN test.rpz.\na CNAME .", "a.test directive=3"},
        {"a.test CNAME rpz-passthru.\nb.test CNAME b.test.", "pass_through=2"},
        {"32.1.2.0.192.rpz-ip CNAME .\nns.test.rpz-nsdname CNAME .", "pattern=2"}}},
      {Format::list, {{" a.test\t; note\n# note\n\n;note", "a.test blank=1 comment=2"}}}};
  const std::map<Format, std::string> first_rules{{Format::adblock, "||z^\n"},
                                                  {Format::dnsmasq, "local=/z/\n"},
                                                  {Format::unbound, "local-zone: z deny\n"},
                                                  {Format::rpz, "z CNAME .\n"},
                                                  {Format::list, "z\n"}};
  for (const auto& [format, rules] : cases) {
    for (const auto& [rule, expected_summary] : rules) {
      expect_summaries({{{.format = format, .item_type = ItemType::domain},
                         first_rules.at(format) + rule,
                         "z " + expected_summary}});
    }
  }
}

TEST(ListFormats, CommentMarkerInsideAWordIsText) {
  expect_summaries({{{.format = Format::list}, "a#b;c\n", "a#b;c"}});
}

TEST(ListFormats, FreeTextThatResemblesAPatternLoadsAsItIs) {
  expect_summaries(
      {{{}, "Apt #4\nWait..\n", "Apt #4 Wait.."},
       {{}, "secret\n10.0.0.0/8\n*.a\nx ;y\n<html>\n", "secret 10.0.0.0/8 *.a x ;y <html>"},
       {{.column = "2"}, "1,ann\n2,bob\n3,10.0.0.0/8\n", "ann bob 10.0.0.0/8"},
       {{.format = Format::lines}, "<html>\n10.0.0.0/8\n", "<html> 10.0.0.0/8"}});
}

TEST(ListFormats, FormatLinesDropsOnlyTheFirstByteOrderMark) {
  expect_summaries({{{.format = Format::lines}, "\ufeffa\n\ufeffb\n", "a \ufeffb"}});
}

TEST(ListFormats, QuoteThatJoinsCompleteTabSeparatedRowsIsText) {
  expect_summaries({{{.column = "b"}, "a\tb\n1\t\"x\n2\ty\n3\tz\"\n", "\"x y z\" header=1"},
                    {{.column = "b"}, "a\tb\n1\t\"x\n2\t\"y\" z\n", "\"x \"y\" z header=1"},
                    {{.column = "b"}, "a\tb\n1\t\"x\ny\"\n", "x\ny header=1"},
                    {{.column = "b"}, "a,b\n1,\"x\n2,y\"\n", "x\n2,y header=1"}});
}

TEST(ListFormats, CommentIsTheHeaderOnlyAboveARowOfItsWidth) {
  const items::ReadOptions options{.column = "b", .comment = "#"};
  expect_summaries({{options, "# a,b\n# end\n1,\"x\ny\"\n2,z\n", "x\ny z comment=2"},
                    {options, "# a,b\nb,a\nx,1\n", "x comment=1 header=1"},
                    {options, "# a,b,c\n1,2\nb,a\nx,1\n", "x comment=1 header=2"}});
}

TEST(ListFormats, HexFilterReceivesHexText) {
  expect_summaries(
      {{{.encoding = items::ItemEncoding("hex"), .item_type = ItemType::hex}, "00Ff\n", "00Ff"},
       {{.encoding = items::ItemEncoding("base64"), .item_type = ItemType::hex},
        "AP8=\n",
        "00ff"}});
}

TEST(ListFormats, SkipInvalidSkipsOnlyTheInvalidRows) {
  const auto with_skip = [](items::ReadOptions options) {
    options.skip_invalid = true;
    return options;
  };
  expect_summaries(
      {{with_skip({.item_type = ItemType::ip}), "::1\nx\n::2\n\xff\n", "::1 ::2 invalid=2"},
       {with_skip({.format = Format::hosts}), "::1 a b! c\nx y\n::1 d!\n", "a c invalid=2"},
       {with_skip({.column = "k"}), "{\"k\":1}\n{\"k\n{\"k\":{}}\n{\"k\":2}", "1 2 invalid=2"},
       {with_skip({.format = Format::json}), "[1,1.5,2]", "1 2 invalid=1"},
       {with_skip({.column = "k"}), "k,v\na,1\nb,\"2\n\",3\n\"c,4\nd,5\n",
        "a d header=1 invalid=2"},
       {with_skip({.encoding = items::ItemEncoding("hex")}), "61\n6\n62\n", "a b invalid=1"},
       {with_skip({}), "a\n" + std::string(5 << 20, 'x') + "\nb\n", "a b invalid=1"}});
}

TEST(ListFormats, InvalidItemErrorGivesItsLineAndKeepsEarlierItems) {
  items::FileReader reader({.column = "2", .item_type = ItemType::ip});
  items::ItemList list;
  EXPECT_THAT(
      [&] { reader.read("\"a\nb\",::1\n\nc,x\nd,::2\ne,\"", items::InputState::end, {list}); },
      ::testing::ThrowsMessage<items::Error>(StartsWith("Line 4 has 'x', which is not an IP")));
  EXPECT_THAT(list.get_all(), ElementsAre("::1"));
}

TEST(ListFormats, ShapeErrorIsNotSkippable) {
  for (auto [options, file, expected_message] : std::vector<SummaryCase>{
           {{.column = "1"}, "\n <!DOCTYPE html>\n<html>\n", "HTML"},
           {{.format = Format::list, .skip = 1}, "\ufeff<html lang=en>\na\n", "HTML"},
           {{}, "7z\xbc\xaf\x27\x1c....", "7z archive"},
           {{.format = Format::csv}, "a,b\n", "has the columns"},
           {{.format = Format::jsonl}, "{\"a\":1}\n", "choose one with"},
           {{.format = Format::list}, "a\n10.0.0.0/8\n", "Line 2 has the CIDR range"},
           {{.format = Format::list, .item_type = ItemType::text}, "*.a\n", "wildcard"},
           {{.format = Format::hosts}, "||a.test^\nb.test##.ad\n", "format=adblock"},
           {{.format = Format::hosts, .item_type = ItemType::ip}, "a\n", "item_type=hostname"},
           {{.format = Format::rpz}, "a CNAME .\n", "item_type=hostname"},
           {{.format = Format::dnsmasq, .item_type = ItemType::hostname}, "", "item_type=domain"},
           {{.format = Format::adblock, .item_type = ItemType::domain}, "a##b\n", "none of them"},
           {{.format = Format::unbound, .item_type = ItemType::domain},
            "local-data: \"a A ::\"",
            "none of them"},
           {{.format = Format::rpz, .item_type = ItemType::domain}, "$INCLUDE a\n", "$INCLUDE"},
           {{.format = Format::rpz, .item_type = ItemType::domain},
            "@ SOA (\na A ::",
            "never closed"}}) {
    options.skip_invalid = true;
    for (const std::size_t chunk_size : {1UZ, SIZE_MAX}) {
      EXPECT_THAT(read_items(file, options, chunk_size, chunk_size),
                  ElementsAre(AllOf(StartsWith("!"), HasSubstr(expected_message))))
          << file;
    }
  }
}

}  // namespace
}  // namespace bloomsrv::testing
