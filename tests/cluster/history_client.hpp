#pragma once

#include "cluster/history.hpp"
#include "support/filter_fixtures.hpp"
#include "support/item_lines.hpp"
#include "support/resp_test.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {

/// A client that writes and reads facts, and records each call in `history`. A fact's number
/// determines its Kind and its filter. REQUIRES: the filter "union" and `get_shared_filters()`
/// exist.
class HistoryClient {
 public:
  enum Kind {
    item,
    /// The last item of a large batch.
    batch,
    removed,
    transaction,
    created,
    imported,
    renamed,
    merged,
    expired,
    kind_count
  };

  static constexpr const char* tiny_settings = R"({"item_count":1,"false_positive_rate":1e-12})";
  static constexpr const char* mergeable_settings =
      R"({"item_count":20000,"false_positive_rate":1e-9})";

  HistoryClient(std::uint16_t port, std::uint16_t resp_port, unsigned seed)
      : random(seed),
        port_(port),
        resp_port_(resp_port),
        scratch_("scratch" + std::to_string(seed) + "-") {}

  static Kind get_kind(std::uint64_t fact) { return static_cast<Kind>(fact % kind_count); }

  static const std::vector<FilterFixture>& get_shared_filters() {
    static const std::vector all = make_filter_fixtures({.fixed_capacity = 3 * filler_item_count});
    return all;
  }

  /// Whether only one client may use `fact`, and may read it only after the write was acknowledged.
  static bool is_private(std::uint64_t fact) {
    return get_kind(fact) == expired || get_kind(fact) == removed;
  }

  /// Returns null for the kinds of fact that do not depend on the kind of filter.
  static const FilterFixture* find_fixture(std::uint64_t fact) {
    static const std::vector to_import = make_filter_fixtures({.item_count = 6});
    const Kind kind = get_kind(fact);
    std::vector<const FilterFixture*> choices;
    for (const FilterFixture& fixture : kind == imported ? to_import : get_shared_filters()) {
      if (kind == imported || (kind == removed && fixture.is_cuckoo()) ||
          ((kind == item || kind == batch) && !fixture.is_frozen())) {
        choices.push_back(&fixture);
      }
    }
    return choices.empty() ? nullptr : choices[fact / kind_count % choices.size()];
  }

  Observation write(std::uint64_t fact) {
    return record_call(fact, Observation::unknown_write, &HistoryClient::try_write);
  }
  Observation read(std::uint64_t fact) {
    return record_call(fact, Observation::read_failed, &HistoryClient::try_read);
  }

  std::mt19937 random;
  std::vector<Event> history;

 private:
  /// Batches reuse this many items that are not facts, so the filters stay small in a long run.
  static constexpr std::size_t filler_item_count = 40'000;

  struct Fact {
    explicit Fact(std::uint64_t number)
        : kind(get_kind(number)),
          fixture(find_fixture(number)),
          name("fact" + std::to_string(number)),
          filter(kind == imported     ? name
                 : fixture != nullptr ? fixture->name
                 : kind == merged     ? "union"
                                      : "bloom"),
          is_cuckoo(fixture != nullptr && fixture->is_cuckoo()) {
      if (!is_cuckoo || kind == imported) return;
      // The layers that RedisBloom made have a false positive for one name in a few hundred.
      for (const auto original = deserialize_filter(fixture->file); original->contains(name);)
        name += "x";
    }

    Kind kind;
    const FilterFixture* fixture;
    std::string name;
    std::string filter;
    bool is_cuckoo;
  };

  Observation record_call(std::uint64_t number, Observation failure,
                          Observation (HistoryClient::*attempt)(const Fact&)) {
    const Fact fact(number);
    Event event{number, failure, engine::get_uptime().count(), 0, fact.filter != "redis-bloom"};
    try {
      event.observation = (this->*attempt)(fact);
    } catch (const std::runtime_error&) {
      rest_.reset();
      redis_.reset();
    }
    event.end_time = engine::get_uptime().count();
    history.push_back(event);
    return event.observation;
  }

  /// Throws unless the status is 200, 201 or `other_status`.
  Response call_filter_route(std::string_view method, const std::string& path,
                             std::string_view body = "", unsigned other_status = 200) {
    if (!rest_) rest_.emplace(port_);
    Response response = rest_->send_request(method, "/filters/" + path, body);
    if (response.status != 200 && response.status != other_status && response.status != 201) {
      EXPECT_GE(response.status, 500) << method << " " << path << ": " << response.body;
      throw std::runtime_error(response.body);
    }
    return response;
  }

  /// Returns the reply to the last line. Throws for any error reply other than "item exists".
  std::string send_commands(const std::vector<std::string>& lines) {
    if (!redis_) redis_.emplace(resp_port_);
    std::string reply;
    for (const std::string& line : lines) {
      redis_->send(line + "\r\n");
      reply = redis_->receive_reply();
    }
    if (reply.contains("-ERR") && reply != "-ERR item exists") throw std::runtime_error(reply);
    return reply;
  }

  /// Returns a random range of filler items. The largest span several slices, and so several
  /// records.
  std::string pick_filler_lines() {
    static const ItemLines lines(filler_item_count);
    const std::size_t size =
        random() % (random() % 4 == 0 ? filler_item_count - RedisBloomSample::member_count : 2000);
    const std::size_t first =
        RedisBloomSample::member_count +
        random() % (filler_item_count - RedisBloomSample::member_count - size);
    return std::string(lines.get_range(first, first + size));
  }

  Observation add(const Fact& fact, bool uses_rest) {
    // A counting filter says true for every copy.
    const bool is_new = uses_rest
                            ? call_filter_route("POST", fact.filter + "/add", fact.name).body ==
                                      R"({"added":[true]})" &&
                                  !fact.fixture->settings.counting
                            : send_commands({(fact.is_cuckoo ? "CF.ADDNX " : "BF.ADD ") +
                                             fact.filter + " " + fact.name}) == ":1";
    return is_new ? Observation::first_write : Observation::acknowledged_write;
  }

  Observation try_write(const Fact& fact) {
    const std::string& name = fact.name;
    const auto to_write_observation = [](bool is_first) {
      return is_first ? Observation::first_write : Observation::acknowledged_write;
    };
    const bool uses_rest = random() % 2 == 0;
    const std::string scratch = scratch_ + std::to_string(history.size());
    switch (fact.kind) {
      case batch:
        if (fact.is_cuckoo) call_filter_route("POST", fact.filter + "/remove", pick_filler_lines());
        call_filter_route("POST", fact.filter + "/add", pick_filler_lines() + name);
        return Observation::acknowledged_write;
      case removed:
        add(fact, random() % 2 == 0);
        EXPECT_TRUE(uses_rest ? call_filter_route("POST", fact.filter + "/remove", name).body ==
                                    R"({"removed":[true]})"
                              : send_commands({"CF.DEL " + fact.filter + " " + name}) == ":1")
            << name << " was missing from " << fact.filter;
        return Observation::first_write;
      case transaction:
        return to_write_observation(
            send_commands({"MULTI", "BF.ADD window " + name, "BF.ADD bloom " + name, "EXEC"})
                .ends_with(":1"));
      case created:
        return to_write_observation(
            uses_rest
                ? call_filter_route("PUT", name, R"({"item_count":2,"false_positive_rate":0.1})")
                          .status == 201
                : send_commands({"BF.RESERVE " + name + " 0.1 2"}) == "+OK");
      case imported: {
        const unsigned status =
            call_filter_route("PUT", name + "/import", fact.fixture->file, 409).status;
        rest_.reset();
        return to_write_observation(status == 200);
      }
      case renamed:
        call_filter_route("PUT", scratch, tiny_settings);
        return to_write_observation(send_commands({"RENAMENX " + scratch + " " + name}) == ":1");
      case merged:
        call_filter_route("PUT", scratch, mergeable_settings);
        call_filter_route("POST", scratch + "/items", name);
        call_filter_route("POST", "union/merge", json{{"from", scratch}}.dump());
        call_filter_route("DELETE", scratch);
        return Observation::acknowledged_write;
      case expired:
        call_filter_route("PUT", name, tiny_settings);
        return to_write_observation(send_commands({"PEXPIRE " + name + " 0"}) == ":1");
      default:
        return add(fact, uses_rest);
    }
  }

  Observation try_read(const Fact& fact) {
    const bool uses_rest = random() % 2 == 0;
    bool is_true = false;
    if (fact.kind == created || fact.kind == renamed || fact.kind == expired) {
      const bool exists = uses_rest ? call_filter_route("GET", fact.name, "", 404).status == 200
                                    : send_commands({"EXISTS " + fact.name}) == ":1";
      is_true = exists != (fact.kind == expired);
    } else {
      const std::string key = fact.kind == imported ? "item0" : fact.name;
      const bool is_contained =
          uses_rest ? call_filter_route("POST", fact.filter + "/check", key, 404).body ==
                          R"({"contains":[true]})"
                    : send_commands({(fact.is_cuckoo ? "CF.EXISTS " : "BF.EXISTS ") + fact.filter +
                                     " " + key}) == ":1";
      is_true = is_contained != (fact.kind == removed);
    }
    return is_true ? Observation::read_true : Observation::read_false;
  }

  const std::uint16_t port_;
  const std::uint16_t resp_port_;
  const std::string scratch_;
  std::optional<Client> rest_;
  std::optional<Client> redis_;
};

}  // namespace bloomsrv::testing
