#pragma once

#include "support/redisbloom.hpp"
#include "support/resp_test.hpp"

namespace bloomsrv::testing {

/// A fixture for the calls that transfer complete filters: export, import, dump, backup, copy,
/// rename and merge.
class TransferTest : public RespTest {
 protected:
  /// Returns whether filter `name` reports all of `make_item_lines(first, count)` as present.
  static bool contains_items(Client& server, const std::string& name, std::size_t first,
                             std::size_t count) {
    const Response response =
        server.send_request("POST", "/filters/" + name + "/check", make_item_lines(first, count));
    return json::parse(response.body)["contains"] == json(std::vector(count, true));
  }
  bool contains_items(const std::string& name, std::size_t first, std::size_t count) {
    return contains_items(*client, name, first, count);
  }

  void load_items(const std::string& name, std::size_t first, std::size_t count) {
    request_json("PUT", "/filters/" + name + "/load", make_item_lines(first, count));
  }

  /// Sends a PUT on a new connection and then reconnects, since an error may close the connection.
  Response upload_body(const std::string& target, const std::string& bytes) {
    reconnect_http();
    Response response = send_request("PUT", target, bytes);
    reconnect_http();
    return response;
  }
  /// `target` is the path after "/filters/", such as "f/import?replace=true".
  Response import_filter(const std::string& target, const std::string& file) {
    return upload_body("/filters/" + target, file);
  }
  std::string export_filter(const std::string& name) {
    return send_request("GET", "/filters/" + name + "/export").body;
  }

  std::string send_command_words(const std::vector<std::string>& words) {
    redis->send(format_command(words));
    return redis->receive_reply();
  }

  /// Sends one BF.SCANDUMP and returns the next iterator and the chunk. Throws on an error reply.
  Dump::value_type scan_dump_chunk(const std::string& key, std::int64_t iterator) {
    const std::string reply = send_command_words({"BF.SCANDUMP", key, std::to_string(iterator)});
    if (!reply.starts_with("*2 :")) throw std::runtime_error(reply);
    return {std::stoll(reply.substr(4)), reply.substr(reply.find(' ', reply.find('$')) + 1)};
  }
  Dump scan_dump(const std::string& key) {
    Dump dump;
    for (auto chunk = scan_dump_chunk(key, 0); chunk.first != 0;
         chunk = scan_dump_chunk(key, chunk.first))
      dump.push_back(chunk);
    return dump;
  }

  /// Creates five filters of different kinds, each with at least the members of a RedisBloomSample.
  void create_filter_of_each_kind() {
    create_filter("bloom", {{"item_count", 100}, {"ttl_seconds", 5000}});
    create_filter("counting", {{"kind", "cuckoo"}, {"counting", true}});
    create_filter("window", {{"window_seconds", 5000}});
    for (const char* name : {"bloom", "counting", "window"})
      load_items(name, 0, RedisBloomSample::member_count);
    for (const char* name : {"bloom-grown", "cuckoo-grown"})
      EXPECT_EQ(
          import_filter(name + std::string("/import"), RedisBloomSample(name).to_filter_file())
              .status,
          200);
  }

  /// Checks that `server` has exactly the filters that `create_filter_of_each_kind` creates.
  static void expect_filter_of_each_kind(Client& server) {
    std::map<std::string, std::string> kinds;
    for (const json& filter : json::parse(server.send_request("GET", "/filters").body)) {
      const std::string name = filter["name"];
      kinds[name] = filter["kind"];
      EXPECT_TRUE(contains_items(server, name, 0, RedisBloomSample::member_count)) << name;
      const json& ttl = filter["ttl_seconds"];
      EXPECT_TRUE(name == "bloom" ? ttl > 4800 && ttl <= 5001 : ttl.is_null()) << filter;
    }
    EXPECT_EQ(json(kinds), json({{"bloom", "bloom"},
                                 {"bloom-grown", "redisbloom"},
                                 {"counting", "cuckoo"},
                                 {"cuckoo-grown", "cuckoo"},
                                 {"window", "window"}}));
  }
};

}  // namespace bloomsrv::testing
