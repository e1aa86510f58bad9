// Compares the server with exact sets, under random calls on both protocols, kills and restarts. At
// a false positive rate of 1e-12, every answer must match.

#include <fmt/format.h>

#include <boost/algorithm/hex.hpp>
#include <csignal>
#include <random>
#include <set>

#include "support/resp_test.hpp"

namespace bloomsrv::testing {
namespace {

using Words = std::vector<std::string>;

class Model : public ::testing::TestWithParam<unsigned> {
 protected:
  void start_server() {
    server.emplace(Words{BLOOMSRV_BINARY, "-p0", "--resp-port=0", "--snapshot-after=20kB",
                         "--sync=second", "--data-dir", scratch / "data"});
    rest.emplace(port = server->wait_for_port());
    redis.emplace(server->get_resp_port());
  }

  std::size_t pick_index(std::size_t count) { return random() % count; }
  std::string pick_name() { return "f" + std::to_string(pick_index(5)); }

  Words pick_items() {
    Words items(1 + pick_index(pick_index(4) == 0 ? 200 : 3));
    for (std::string& item : items)
      item =
          std::to_string(pick_index(400)) + std::string(pick_index(2), "\0\n\xff "[pick_index(4)]);
    return items;
  }

  std::string send_command(Words words, const Words& extra_words = {}) {
    words.insert(words.end(), extra_words.begin(), extra_words.end());
    redis->send(format_command(words));
    return redis->receive_reply();
  }

  Response send_request(const char* method, const std::string& path, const std::string& body = {}) {
    Response response = rest->send_request(method, "/filters/" + path, body);
    if (response.headers.contains("connection")) rest.emplace(port);
    return response;
  }

  /// Applies an add or a lookup to the model, and returns the expected RESP reply.
  std::string predict_answers(const std::string& name, const Words& items, bool is_add) {
    std::string answers = "*" + std::to_string(items.size());
    for (const std::string& item : items) {
      const bool answer = is_add ? sets.at(name).insert(item).second
                                 : sets.contains(name) && sets[name].contains(item);
      answers += answer ? " :1" : " :0";
    }
    return answers;
  }

  void add_or_check_by_rest(const std::string& name, bool is_add) {
    const Words items = pick_items();
    std::string lines;
    for (const std::string& item : items) lines += boost::algorithm::hex(item) + "\n";
    const Response response =
        send_request("POST", name + (is_add ? "/add" : "/check") + "?encoding=hex", lines);
    ASSERT_EQ(response.status, sets.contains(name) ? 200 : 404);
    if (response.status != 200) return;
    std::string answers = "*" + std::to_string(items.size());
    const json reply = json::parse(response.body);
    for (const json& answer : reply.front()) answers += answer ? " :1" : " :0";
    EXPECT_EQ(answers, predict_answers(name, items, is_add));
  }

  static Words make_insert_command(const std::string& name) {
    return {"BF.INSERT", name, "CAPACITY", "60", "ERROR", "1e-12", "ITEMS"};
  }

  void add_by_resp(const std::string& name) {
    const Words items = pick_items();
    sets[name];
    EXPECT_EQ(send_command(make_insert_command(name), items), predict_answers(name, items, true));
  }

  void swap_in_transaction(const std::string& name, const std::string& other) {
    const Words items = pick_items();
    send_command({"MULTI"});
    send_command({"DEL", "next"});
    send_command(make_insert_command("next"), items);
    send_command({"RENAME", "next", name});
    send_command({"BF.MEXISTS", other}, items);
    sets[name] = {};
    const std::string added = predict_answers(name, items, true);
    EXPECT_EQ(send_command({"EXEC"}),
              "*4 :0 " + added + " +OK " + predict_answers(other, items, false));
  }

  void rename_filter(const std::string& from, const std::string& to, bool replace) {
    const unsigned expected_status = !sets.contains(from)            ? 404
                                     : sets.contains(to) && !replace ? 409
                                                                     : 200;
    ASSERT_EQ(send_request("POST", from + "/rename", json{{"to", to}, {"replace", replace}}.dump())
                  .status,
              expected_status);
    if (expected_status != 200) return;
    const std::set items = sets.extract(from).mapped();
    sets[to] = items;
  }

  void copy_filter(const std::string& from, const std::string& to) {
    const Response file = send_request("GET", from + "/export");
    ASSERT_EQ(file.status, sets.contains(from) ? 200 : 404);
    if (file.status != 200) return;
    ASSERT_EQ(send_request("PUT", to + "/import?replace=true", file.body).status, 200);
    sets[to] = sets[from];
  }

  void merge_filters(const std::string& from, const std::string& to) {
    const unsigned status = send_request("POST", to + "/merge", json{{"from", from}}.dump()).status;
    ASSERT_THAT(status, ::testing::AnyOf(200, 404, 409));
    ASSERT_EQ(status == 404, !sets.contains(from) || !sets.contains(to));
    // The model cannot predict a 409, which means that the union does not fit.
    if (status == 200) sets[to].merge(std::set(sets[from]));
  }

  void create_filter(const std::string& name) {
    const bool is_new = sets.try_emplace(name).second;
    const json fields{{"name", name},
                      {"item_count", 60},
                      {"false_positive_rate", 1e-12},
                      {"seed", fmt::format("{:016x}", pick_index(2))}};
    EXPECT_EQ(rest->send_request("POST", "/filters", fields.dump()).status, is_new ? 200 : 400);
  }

  void verify_all_filters() {
    std::string names = "*" + std::to_string(sets.size());
    for (const auto& [name, set] : sets) {
      names += " $2 " + name;
      Words items = pick_items();
      items.insert(items.end(), set.begin(), set.end());
      EXPECT_EQ(send_command({"BF.MEXISTS", name}, items), predict_answers(name, items, false));
    }
    EXPECT_EQ(send_command({"KEYS", "*"}), names);
  }

  void run_random_action() {
    const std::string name = pick_name();
    const std::string other = pick_name();
    const auto erase_from_model = [&] { return ":" + std::to_string(sets.erase(name)); };
    const std::vector<std::pair<int, std::function<void()>>> actions{
        {30, [&] { add_or_check_by_rest(name, true); }},
        {30, [&] { add_or_check_by_rest(name, false); }},
        {20, [&] { add_by_resp(name); }},
        {10, [&] { create_filter(name); }},
        {4, [&] { swap_in_transaction(name, other); }},
        {4, [&] { rename_filter(name, other, pick_index(2) == 0); }},
        {3, [&] { copy_filter(name, other); }},
        {8, [&] { merge_filters(name, other); }},
        {4,
         [&] {
           if (send_request("PUT", name + "/clear").status == 200) sets.at(name).clear();
         }},
        {3, [&] { EXPECT_EQ(send_command({"DEL", name}), erase_from_model()); }},
        {3, [&] { EXPECT_EQ(send_command({"PEXPIRE", name, "0"}), erase_from_model()); }},
        {3,
         [&] {
           EXPECT_EQ(send_command({"EXPIRE", name, "9999"}), sets.contains(name) ? ":1" : ":0");
         }},
        {1, [&] { EXPECT_EQ(send_command({"SAVE"}), "+OK"); }},
        {1, [&] {
           server->wait(pick_index(3) == 0 ? SIGTERM : SIGKILL);
           start_server();
           verify_all_filters();
         }}};
    std::vector<int> weights;
    weights.reserve(actions.size());
    for (const auto& action : actions) weights.push_back(action.first);
    actions[std::discrete_distribution(weights.begin(), weights.end())(random)].second();
  }

  std::mt19937 random{GetParam()};
  std::map<std::string, std::set<std::string>> sets;
  TempDir scratch;
  std::optional<Process> server;
  std::uint16_t port = 0;
  std::optional<Client> rest;
  std::optional<Client> redis;
};

TEST_P(Model, AgreesWithExactSets) {
  start_server();
  for (int i = 0; i < 2000 && !HasFailure(); ++i) run_random_action();
  verify_all_filters();
}

INSTANTIATE_TEST_SUITE_P(Seeds, Model, ::testing::Values(1, 2, 3));

}  // namespace
}  // namespace bloomsrv::testing
