#include "fuzz/session_driver.hpp"
#include "resp/session.hpp"

namespace bloomsrv::testing {
namespace {

/// Returns every filter command for `key`, including those that the filter's kind rejects.
std::string make_filter_commands(const std::string& key, bool is_cuckoo) {
  std::string new_items;
  for (int i = 0; i < 60; ++i) new_items += " " + std::to_string(i);
  return fmt::format(
      "{0}.INSERT {1} ITEMS item1{2}\r\n{0}.ADD {1} a\r\n{0}.MEXISTS {1} item1 b\r\n"
      "CF.INSERTNX {1} ITEMS item1 b\r\nCF.DEL {1} item2\r\nCF.COUNT {1} item1\r\n"
      "CF.COMPACT {1}\r\n{0}.INFO {1}\r\nBF.CARD {1}\r\nBF.DEBUG {1}\r\nTYPE {1}\r\n"
      "{0}.SCANDUMP {1} 0\r\n{0}.SCANDUMP {1} 1\r\n"
      "MULTI\r\nRENAME {1} f\r\n{0}.ADD f c\r\nCF.DEL f c\r\nEXPIRE f 9\r\nEXEC\r\n",
      is_cuckoo ? "CF" : "BF", key, new_items);
}

/// Returns commands that load `fixture` by LOADCHUNK, in RedisBloom's format if available, and use
/// it.
std::string make_load_commands(FilterFixture fixture) {
  if (fixture.dump.empty()) fixture.dump = {{1, fixture.file}};
  std::string commands;
  for (const std::string& command : fixture.format_load_commands("k")) commands += command;
  return commands + make_filter_commands("k", fixture.is_cuckoo());
}

}  // namespace

std::vector<std::string> make_seeds() {
  std::vector<std::string> seeds{
      "*3\r\n$6\r\nBF.ADD\r\n$1\r\nf\r\n$1\r\na\r\nBF.EXISTS f \"a\\x00\" \r\n",
      "BF.MEXISTS f 'a' b\r\n",
      "BF.RESERVE g 0.1 2 EXPANSION 1 WINDOW 5\r\nBF.MADD g a b c\r\nBF.DEBUG g\r\n",
      "CF.RESERVE c 4 EXPANSION 0 ERROR 0.1\r\nCF.INSERT c ITEMS a a b c d e\r\nCF.DEL c a\r\n",
      "CF.ADDNX d a\r\nCF.COUNT d a\r\nCF.INFO d\r\nCF.SCANDUMP d 0\r\nBF.ADD d a\r\n",
      "BF.INFO f SIZE\r\n",
      "BF.INSERT h CAPACITY 1 ERROR 0.5 NONSCALING NOCREATE ITEMS a b\r\nBF.CARD h\r\n",
      "MULTI\r\nRENAME f g\r\nBF.ADD f a\r\nRENAMENX g f\r\nPEXPIRE g 0 LT\r\nFLUSHALL\r\nEXEC\r\n",
      "HELLO 3 AUTH default x SETNAME n\r\nCLIENT INFO\r\nCOMMAND INFO del\r\nCONFIG GET *\r\n",
      "SCAN 0 MATCH [a-f]* COUNT 1 TYPE x\r\nKEYS ?\r\nDEL f g\r\nEXISTS f\r\nINFO all\r\nSAVE\r\n",
      "EXPIRE f 9 NX\r\nTTL f\r\nPERSIST f\r\nMEMORY USAGE f\r\nTYPE f\r\nDISCARD\r\nQUIT\r\n",
      "BF.RESERVE g 0.1 2 WINDOW 5 NORENEW\r\nBF.MADD g a a b c\r\nBF.SCANDUMP f 0\r\n"};
  for (const FilterFixture& fixture : get_small_fixtures()) {
    seeds.push_back(make_filter_commands(fixture.name, fixture.is_cuckoo()));
    seeds.push_back(make_load_commands(fixture));
  }
  for (const char* name : {"bloom-nonscaling", "cuckoo-grown"}) {
    const RedisBloomSample sample(name);
    seeds.push_back(make_load_commands(
        {name, deserialize_filter(sample.to_filter_file())->settings(), {}, sample.dump}));
  }
  for (std::string& seed : seeds) seed.insert(0, 1, '\0');
  return seeds;
}

namespace {

/// Consumes the first reply in `remaining`. Returns whether it was complete and well-formed.
bool consume_reply(std::string_view& remaining) {
  const std::size_t end = remaining.find("\r\n");
  if (end == std::string_view::npos) return false;
  const char type = remaining[0];
  const std::int64_t size = resp::parse_integer(remaining.substr(1, end - 1)).value_or(-2);
  remaining.remove_prefix(end + 2);
  if ((type == '$' || type == '=') && size >= 0) {
    if (std::ssize(remaining) < size + 2 || remaining.substr(size, 2) != "\r\n") return false;
    remaining.remove_prefix(size + 2);
  }
  for (std::int64_t i = 0; i < (type == '*' ? size : type == '%' ? 2 * size : 0); ++i) {
    if (!consume_reply(remaining)) return false;
  }
  return std::string_view("+-:$=*%_#").find(type) != std::string_view::npos;
}

}  // namespace

void fuzz_input(std::string_view input) {
  Apis apis(prepare_store(input));
  const std::string output = run_session<resp::Session>(apis.resp, input);
  for (std::string_view remaining = output; !remaining.empty();) {
    require(consume_reply(remaining), "every reply is well-formed");
  }
}

}  // namespace bloomsrv::testing
