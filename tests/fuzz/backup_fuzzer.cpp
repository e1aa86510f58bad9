// Restores arbitrary bytes. Either they are rejected, or the filters can be backed up and restored.

#include "engine/memory_store.hpp"
#include "fuzz/fuzzer.hpp"
#include "fuzz/small_fixtures.hpp"
#include "pipeline/importer.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using engine::Status;
using IfPresent = engine::Import::IfPresent;

/// Restores `backup`, making `chunk_size` more bytes available at a time, as a socket would.
Status restore_backup(engine::Store& store, std::string_view backup, std::size_t chunk_size,
                      IfPresent if_present) {
  engine::Importer importer(store, engine::Scope{});
  for (std::size_t used = 0, end = 0; end < backup.size();) {
    end = std::min(backup.size(), end + chunk_size);
    const std::expected consumed_bytes = importer.feed(backup.substr(used, end - used));
    if (!consumed_bytes) return consumed_bytes.error().status;
    used += *consumed_bytes;
  }
  const std::expected import = importer.finish(if_present);
  return import ? run_mutation(store, *import) : import.error().status;
}

}  // namespace

std::vector<std::string> make_seeds() {
  std::vector files{RedisBloomSample("bloom-nonscaling").to_filter_file(),
                    RedisBloomSample("cuckoo-grown").to_filter_file()};
  for (const FilterFixture& fixture : get_small_fixtures()) files.push_back(fixture.file);
  std::vector<std::string> seeds;
  for (const std::string& file : files) {
    engine::BackupWriter writer(seeds.emplace_back());
    writer.begin_filter("a", never);
    writer.write_data(file.substr(0, 20));
    writer.drop_filter();
    writer.begin_filter("a", 5000);
    writer.write_data(file);
    writer.begin_filter("~xff", never);
    writer.write_data(files[2]);
    writer.finish();
  }
  return seeds;
}

void fuzz_input(std::string_view input) {
  const engine::Clock clock{[] { return engine::MachineTime{1}; }};
  engine::MemoryStore store(400'000, 0, clock);
  if (restore_backup(store, input, 1 + input.size() % 97, IfPresent::reject) != Status::ok) {
    require(store.size() == 0 && store.get_catalog().get_used_bytes() == 0 &&
                store.get_reserved_bytes() == 0,
            "a rejected restore leaves no filters or reserved memory");
    return;
  }
  restore_backup(store, input, input.size(), IfPresent::merge);
  for (const NamedEntry& filter : store.list({}, 4)) {
    run_mutation(store, engine::ItemMutation{filter.name}, {22, 16});
    run_mutation(
        store,
        engine::ItemMutation{.name = filter.name, .action = engine::ItemMutation::Action::remove},
        {0, 8});
  }

  std::string backup;
  for (const auto stream = store.begin_backup({}); stream->write(backup);) {
  }
  engine::MemoryStore second(4'000'000, 0, clock);
  require(restore_backup(second, backup, backup.size(), IfPresent::replace) == Status::ok,
          "what was restored can be backed up and restored");
  for (const NamedEntry& filter : store.list({}, SIZE_MAX))
    require(second.get_catalog().find(filter.name) != nullptr, "a backup has every filter");
}

}  // namespace bloomsrv::testing
