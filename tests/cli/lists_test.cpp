// Blocklists, item types and several filters in the shell commands.

#include <boost/algorithm/string.hpp>
#include <regex>

#include "support/shell_test.hpp"

namespace bloomsrv::testing {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::Not;

const std::string list_digest = "0123456789ABCDEF0123456789ABCDEF01234567";

struct ListCase {
  std::string file_name;
  std::string text;
  /// Replaces a placeholder in the advice, such as NAME.
  std::string column;
  /// Items separated by spaces.
  std::string expected_matches;
  std::string expected_misses = "other.test";
};

std::string repeat_line(const std::string& line) {
  return boost::join(std::vector(40, line), "\n") + "\n";
}

const ListCase list_cases[] = {
    {"comments", "# List\na.test\nb.test # why\n", "", "a.test B.test."},
    {"digests", "# List\n" + list_digest + "\n", "", boost::to_lower_copy(list_digest), "00"},
    {"late", repeat_line("a.test") + "b.test ; why\n", "", "a.test b.test"},
    {"adblock", "! List\n||a.test^\nb.test##.ad\n||b.test/ads/*\n", "", "w.a.test", "b.test"},
    {"dnsmasq", "# List\nlocal=/a.test/\naddress=/b.test/0.0.0.0\n", "", "w.a.test b.test"},
    {"unbound", "server:\nlocal-zone: \"a.test.\" always_nxdomain\n", "", "w.a.test a.test"},
    {"rpz", "$TTL 9\n@ IN SOA a. b. 1 2 3 4 5\n  IN NS a.\n*.a.test CNAME .\nb.test CNAME .\n", "",
     "w.a.test b.test", "w.b.test"},
    {"hosts", "0.0.0.0 A.test\n0.0.0.0 b.test.\n0.0.0.0 bücher.test\n", "",
     "a.test b.test xn--bcher-kva.test", "w.a.test"},
    {"ranges", "; List\n192.0.2.0/24 ; R1\n2001:db8::/32 ; R2\n", "",
     "192.0.2.7 2001:DB8:0:0:0:0:0:1", "192.0.3.7"},
    {"late-range", repeat_line("::1") + "192.0.2.0/24\n", "", "::1 192.0.2.7", "::2"},
    {"range-cells", "net,owner\n192.0.2.0/24,a\n1::/64,b\n", "net", "192.0.2.7 1::1", "192.0.3.7"},
    {"wildcards", "a.test\n*.b.test\n", "", "a.test w.b.test", "b.test"},
    {"counts", list_digest + ":12\n", "", boost::to_lower_copy(list_digest), "00"},
    {"header", "# Day,Name\n1,ann\n2,bob\n", "Name", "ann bob", "Name"},
    {"ranges.tsv", "Start\tEnd\tBits\tName\n::1\t::3\t126\tA Net\n192.0.2.0\t192.0.2.9\t24\tB\n",
     "Start", "::1 192.0.2.0", "Start"},
    {"json", "# List\n{\"id\":1,\"user\":\"ann\"}\n", "user", "ann", "1"},
    {"one-row.csv", "ann,ann@a.test\n", "2", "ann@a.test", "ann"},
};

class Lists : public Shell, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    if (GetParam()) start_server();
  }
};

/// Returns the options that the error `message` recommends, without its alternatives.
std::string parse_advice(const std::string& message, const std::string& column) {
  static const std::regex alternative(R"(\. To .*|, or .*| or --column NUMBER)");
  static const std::regex option(R"(--[a-z-]+ ('.'|:|\w+))");
  const std::string advice = std::regex_replace(message, alternative, "");
  std::string options;
  for (std::sregex_iterator match(advice.begin(), advice.end(), option), end; match != end; ++match)
    options += " " + match->str();
  return std::regex_replace(options, std::regex("NAME|KEY"), column);
}

TEST_F(Shell, FollowingTheAdviceOfARefusalGivesTheRightItems) {
  for (const auto& [file_name, text, column, expected_matches, expected_misses] : list_cases) {
    write_file(scratch / file_name, text);
    const std::string load =
        fmt::format("$b load {0}.filter {0} --false-positive-rate 1e-9", file_name);
    std::string output = run_shell(load);
    ASSERT_THAT(output, ::testing::StartsWith("bloomsrv: " + file_name));
    std::string options;
    for (int attempt = 0; attempt < 2 && output.starts_with("bloomsrv:"); ++attempt) {
      options += parse_advice(output, column);
      output = run_shell(load + options);
    }
    EXPECT_EQ(run_shell(fmt::format("printf '%s\\n' {} {} | $b grep {}.filter | paste -sd ' '",
                                    expected_matches, expected_misses, file_name)),
              expected_matches + "\n")
        << file_name << options << ": " << output;
  }
}

TEST_F(Shell, JsonLinesMayHaveComments) {
  EXPECT_THAT(
      run_shell(R"(printf '# x\n{"a":"ann"}\n{"a":"bob"}\n' | $b load $t --column a)"),
      HasSubstr(R"("added":2,"skipped":1,"first":"ann","skipped_by_reason":{"comment":1})"));
}

TEST_F(Shell, GrepFindsTheNamedColumnInLogs) {
  ASSERT_THAT(run_shell("echo a.test | $b load $t --item-type domain"), HasSubstr("added"));
  const std::string zeek_log =
      "#path\tdns\n#fields\tts\tquery\tcode\n#types\ta b\ta b\ta b\n1\ta.test\tOK\n#close\t1 2\n";
  write_file(scratch / "zeek", zeek_log);
  for (const std::string options : {"", "--comment '#'"})
    EXPECT_EQ(run_shell("$b grep $t zeek --column query " + options), "1\ta.test\tOK\n");
  write_file(scratch / "truncated", "st\"}\n{\"query\":\"a.test\"}\n");
  EXPECT_EQ(run_shell("$b grep $t truncated --column query --skip-invalid -c"), "1\n");
  EXPECT_THAT(run_shell("echo 1,a.test | $b grep $t"), HasSubstr("check --column"));
}

TEST_F(Shell, RulesWhoseNamesAreUnknownAreRejected) {
  const std::string soa = "@ SOA a. b. 1 1 1 1 1\n";
  for (const std::string records :
       {"$ORIGIN com.rpz.local.\na CNAME .\n", "a.com.rpz.local. CNAME .\n"}) {
    write_file(scratch / "zone", soa + records);
    EXPECT_THAT(run_shell("$b load $t zone --format rpz"), HasSubstr("put $ORIGIN"));
    write_file(scratch / "zone", fmt::format("$ORIGIN rpz.local.\n{}{}", soa, records));
    EXPECT_THAT(run_shell("$b load $t zone --format rpz"), HasSubstr(R"("first":"a.com")"));
  }
  EXPECT_THAT(run_shell("echo 192.0.2.1 | $b load $t --format hosts"), HasSubstr("none of them"));
}

TEST_F(Shell, DigestSuffixesAreRejected) {
  write_file(scratch / "suffixes", list_digest.substr(5) + ":3\n");
  for (const std::string options : {"", "--column 1 --delimiter : --item-type hex"}) {
    EXPECT_THAT(
        run_shell("$b load $t suffixes " + options),
        AllOf(HasSubstr("35 hex digits are not a whole digest"), Not(HasSubstr("--column"))));
  }
}

TEST_P(Lists, HexEncodingImpliesHexType) {
  ASSERT_THAT(run_shell("echo 00FF | $b load $t --encoding hex --false-positive-rate 1e-9"),
              HasSubstr(R"("first":"00FF")"));
  EXPECT_EQ(run_shell("printf '00ff\\n00\\n' | $b grep $t; echo 00fF | $b grep $t --encoding hex; "
                      "echo AP8= | $b grep $t --encoding base64"),
            "00ff\n00fF\nAP8=\n");
  // These lines need a binary request, and the second has the digest's bytes.
  EXPECT_EQ(run_shell(R"(printf '\n\0\377\n00ff\n' | $b grep $t --skip-invalid)"), "00ff\n");
}

TEST_P(Lists, ReplacementKeepsTheItemTypeUnlessOneIsGiven) {
  for (const auto& [arguments, expected_type] : std::vector<std::pair<std::string, std::string>>{
           {"load --false-positive-rate 1e-15", "bytes"},
           {"load --replace --format hosts", "bytes"},
           {"load --replace --item-type domain", "domain"},
           {"freeze --replace --format hosts", "domain"},
           {"freeze --replace --item-type text", "text"}}) {
    ASSERT_THAT(run_shell("echo a.test | $b " + arguments + " $t"), HasSubstr(R"("added":1)"));
    EXPECT_EQ(get_filter_info()["item_type"], expected_type) << arguments;
  }
}

TEST_P(Lists, RejectedListLeavesTheFilterUnchanged) {
  ASSERT_THAT(run_shell("echo a.test | $b load $t"), HasSubstr("added"));
  const json before = get_filter_info();
  for (const auto& [script, expected_error] : std::map<std::string, std::string>{
           {"echo '<!DOCTYPE html>' | $b load $t --replace", "HTML"},
           {"echo '||b.test^' | $b load $t --replace --format adblock", "--item-type domain"},
           {"echo b.test | $b load $t --item-type domain", "item_type is \"bytes\""},
           {"echo b.test | $b load $t --item-type name", "--item-type must be"},
           {"printf '::1\\nx\\n' | $b freeze $t --replace --item-type ip", "Line 2 has 'x'"}}) {
    EXPECT_THAT(run_shell(script + "; echo $?"),
                AllOf(HasSubstr(expected_error), EndsWith("\n1\n")));
  }
  EXPECT_EQ(get_filter_info(), before);
}

TEST_P(Lists, RemoveAppliesTheItemType) {
  EXPECT_THAT(run_shell("echo 00ff | $b load $t --kind cuckoo --item-type hex; "
                        "printf '00FF\\nx\\n' | $b remove $t --encoding hex --skip-invalid"),
              HasSubstr(R"("removed":1,"skipped":1,)"));
}

TEST_P(Lists, GrepReportsInvalidRowsAndContinues) {
  ASSERT_THAT(run_shell("echo ::/64 | $b load $t --item-type ip --false-positive-rate 1e-9"),
              HasSubstr("added"));
  write_file(scratch / "log", "{\"a\":\"::1\"}\n{\"a\n{\"a\":\"x\"}\n" + repeat_line("{\"a\":7}") +
                                  "{\"a\":\"::2\"}\n{\"a\":\"1::\"}\n");
  EXPECT_THAT(run_shell("$b grep $t log --column a > matches; echo $?; cat matches"),
              ::testing::MatchesRegex("bloomsrv: log: Line 2 is not a valid JSON[^\n]*\n"
                                      "bloomsrv: log: Line 3 has 'x', which is not an IP[^\n]*\n"
                                      "(bloomsrv: log: Line [456] [^\n]*\n){3}"
                                      "bloomsrv: skipped 42 invalid rows[^\n]*\n2\n"
                                      "[^\n]*::1[^\n]*\n[^\n]*::2[^\n]*\n"));
  EXPECT_EQ(run_shell("$b grep -v $t log --column a --skip-invalid; echo $?"),
            "{\"a\":\"1::\"}\n0\n");
}

TEST_F(Shell, GrepContinuesAfterOverlongLine) {
  EXPECT_THAT(
      run_shell("echo a | $b load $t > /dev/null; (head -c 6M /dev/zero; echo; echo a) > log; "
                "$b grep $t log; echo $?"),
      ::testing::MatchesRegex("bloomsrv: log: Line 1 [^\n]*\na\n[^\n]* 1 invalid row;[^\n]*\n2\n"));
}

TEST_P(Lists, GrepNamesEachMatchingFilter) {
  ASSERT_THAT(
      run_shell("o='--false-positive-rate 1e-9 --item-type'; echo a.test | $b load $t $o domain; "
                "echo ::/64 | $b load z $o ip; echo w.a.test | $b load a $o hostname; "
                "printf '::1\\nw.a.test\\n\\nb.test\\na.test\\n' > log"),
      Not(HasSubstr("bloomsrv:")));
  const std::string grep = "$b grep --filter z --filter $t --filter a ";
  EXPECT_EQ(run_shell(grep + "--with-filter-name log; echo $?"),
            fmt::format("z\t::1\na,{0}\tw.a.test\n{0}\ta.test\n0\n",
                        get_filter_info()["name"].get<std::string>()));
  EXPECT_THAT(run_shell("echo '?' | " + grep + "-c log - log; echo $?"),
              AllOf(HasSubstr("standard input: Line 1"), HasSubstr("\n6\n"), EndsWith("\n2\n")));
}

TEST_F(Shell, GrepDecodesItemsForEachFiltersType) {
  EXPECT_THAT(
      run_shell("echo ann | $b load raw; echo 616e6e | $b load hex --item-type hex; echo 616E6E | "
                "$b grep --filter raw --filter hex --encoding hex --with-filter-name"),
      EndsWith("}\nhex,raw\t616E6E\n"));
}

TEST_F(Shell, PartlyRejectedLoadStatesOneTotal) {
  start_server();
  const std::string output = run_shell(
      "curl -so /dev/null -X PUT -H 'Authorization: Bearer secret' $t "
      R"(-d '{"item_count":8000,"false_positive_rate":1e-9,"expansion":0}'; )"
      "seq -f %099.0f 20000 > list; $b load $t list");
  EXPECT_THAT(output, AllOf(Not(HasSubstr("went in")),
                            EndsWith(fmt::format("; the first {} items were done\n",
                                                 get_filter_info()["inserted"].get<int>()))));
}

TEST_F(Shell, RestLoadAppliesTheFiltersItemType) {
  start_server();
  const auto load = [&](const std::string& type, const std::string& query,
                        const std::string& text) {
    write_file(scratch / "list", text);
    return run_shell(fmt::format(
        "true | $b load $t-{0} --item-type {0} --item-count 9 > /dev/null; curl -si -T list "
        "-H 'Authorization: Bearer secret' \"$t-{0}/load?{1}\"",
        type, query));
  };
  EXPECT_THAT(load("bytes", "", "||a.test^\n"),
              HasSubstr("format=adblock, and use a filter with item_type=domain"));
  EXPECT_THAT(load("bytes", "format=adblock", "||a.test^\n"), HasSubstr("item_type=domain"));
  EXPECT_THAT(load("domain", "format=adblock", "||a.test^\n@@||b.test^\n"),
              HasSubstr(R"("first":"a.test","skipped_by_reason":{"exception":1})"));
  EXPECT_THAT(load("ip", "", "::1\nx\n::2\n"),
              AllOf(HasSubstr("invalid_item"), HasSubstr("Line 2"), HasSubstr("1 item went in")));
  EXPECT_THAT(load("ip", "skip_invalid=true", "::1\nx\n::2\n"),
              HasSubstr(R"("items":2,"added":1)"));
  EXPECT_THAT(load("hex", "encoding=base64", "AP8=\n"), HasSubstr(R"("first":"00ff")"));
  EXPECT_THAT(load("hex", "format=json", ""), HasSubstr("the file is empty"));
  EXPECT_EQ(run_shell("echo w.a.test | $b grep $t-domain; echo 00FF | $b grep $t-hex"),
            "w.a.test\n00FF\n");
}

INSTANTIATE_TEST_SUITE_P(Targets, Lists, ::testing::Bool());

}  // namespace
}  // namespace bloomsrv::testing
