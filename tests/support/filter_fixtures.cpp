#include "support/filter_fixtures.hpp"

#include "bloomsrv/frozen_builder.hpp"
#include "core/filter_internals.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

FilterFixture make_fixture(const std::string& name, const Filter& filter) {
  FilterFixture fixture{name, filter.settings(), serialize_filter(filter)};
  if (filter.kind() != Kind::redisbloom) return fixture;
  for (std::int64_t iterator = 0;;) {
    std::string chunk;
    iterator = FilterInternals::append_dump_chunk(filter, iterator, chunk);
    if (iterator == 0) return fixture;
    fixture.dump.emplace_back(iterator, std::move(chunk));
  }
}

/// Adds `items` to a new filter. Also adds and removes "removed" if the kind can remove, and adds
/// three copies of "copied" if it counts.
FilterFixture make_filled_fixture(const std::string& name, const Settings& settings,
                                  const Items& items) {
  Filter filter(settings);
  Time now = 0;
  for (const std::string_view item : items.views) {
    filter.advance(now += Time{500} * settings.window_seconds / std::ssize(items.views));
    filter.add(item);
  }
  if (filter.can_remove()) {
    filter.add("removed");
    filter.remove("removed");
  }
  for (int copy = 0; settings.counting && copy < 3; ++copy) filter.add("copied");
  return make_fixture(name, filter);
}

}  // namespace

std::vector<std::string> FilterFixture::format_load_commands(const std::string& key) const {
  std::vector<std::string> commands;
  commands.reserve(dump.size());
  for (const auto& [iterator, chunk] : dump) {
    commands.push_back(format_command(
        {is_cuckoo() ? "CF.LOADCHUNK" : "BF.LOADCHUNK", key, std::to_string(iterator), chunk}));
  }
  return commands;
}

std::vector<FilterFixture> make_filter_fixtures(const FilterFixtureSizes& sizes) {
  const Items items(0, sizes.item_count);
  const Settings growing{.item_count = sizes.item_count / 3,
                         .false_positive_rate = sizes.false_positive_rate};
  std::vector<FilterFixture> fixtures;
  const auto add_fixture = [&](const char* name, auto adjust) {
    Settings settings = growing;
    adjust(settings);
    fixtures.push_back(make_filled_fixture(name, settings, items));
  };
  add_fixture("bloom", [](Settings&) {});
  add_fixture("fixed", [&](Settings& settings) {
    settings.item_count = sizes.fixed_capacity;
    settings.expansion = 0;
  });
  add_fixture("window",
              [&](Settings& settings) { settings.window_seconds = sizes.window_seconds; });
  add_fixture("norenew", [&](Settings& settings) {
    settings.window_seconds = sizes.window_seconds;
    settings.renew = false;
  });
  add_fixture("cuckoo", [](Settings& settings) { settings.kind = Kind::cuckoo; });
  add_fixture("counting", [](Settings& settings) {
    settings.kind = Kind::cuckoo;
    settings.counting = true;
  });

  FrozenBuilder builder({.false_positive_rate = sizes.false_positive_rate,
                         .threads = 1,
                         .shard_items = growing.item_count});
  builder.add(items.views);
  builder.build();
  fixtures.push_back(make_fixture("frozen", *builder.load()));

  add_fixture("redis-bloom",
              [](Settings& settings) { settings = settings.in_redisbloom_layout(); });
  const RedisBloomSample sample("cuckoo-plain");
  fixtures.push_back(make_fixture("redis-cuckoo", *deserialize_filter(sample.to_filter_file())));
  fixtures.back().dump = sample.dump;
  return fixtures;
}

void install_fixture(const FilterFixture& fixture, const std::string& name, Client& rest,
                     Client& redis) {
  for (const std::string& command : fixture.format_load_commands(name)) {
    redis.send(command);
    if (const std::string reply = redis.receive_reply(); reply != "+OK")
      throw std::runtime_error(reply);
  }
  if (!fixture.dump.empty()) return;
  const Response response = rest.send_request("PUT", "/filters/" + name + "/import", fixture.file);
  if (response.status != 200) throw std::runtime_error(response.body);
}

}  // namespace bloomsrv::testing
