// Recovers from a corrupt journal or manifest. Recovery must succeed or throw an error. The first
// byte selects the directory, and which of the two files the remaining bytes replace.

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "fuzz/fuzzer.hpp"
#include "fuzz/small_fixtures.hpp"
#include "storage/data_files.hpp"
#include "support/claims.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

const std::string file_names[] = {storage::journal_files.format_name(2), storage::manifest_name};

/// Returns a data directory with `fixture` in its snapshot, and every mutation type in its journal.
FileContents make_directory(const FilterFixture& fixture) {
  using namespace engine;
  FakeDisk disk;
  storage::DiskStore store(disk.mount(), {200'000, storage::SyncPolicy::second},
                           {[] { return MachineTime{1}; }});
  run_mutation(store, make_file_import("a", fixture.file));
  run_mutation(store, make_claim_mutation("a", "saved", 5000), {28, 8});
  save_snapshot(store);
  const Settings settings = fixture.is_frozen() ? Settings{10, 0.1} : fixture.settings;
  Import merge_import = make_file_import("a", fixture.file);
  merge_import.if_present = Import::IfPresent::merge;
  std::size_t first_item = 26;
  for (const Mutation& mutation : std::vector<Mutation>{
           Create{"b", make_random_id(), settings, std::chrono::seconds(5)},
           Watch{"b"},
           make_claim_mutation("b", "one"),
           ItemMutation{"b"},
           make_claim_mutation("a", "two", 2000),
           ReleaseClaim{"b", "one"},
           ItemMutation{"a"},
           ItemMutation{
               .name = "a", .action = ItemMutation::Action::remove, .family = Family::cuckoo},
           Tick{2500},
           ItemMutation{.name = "a", .action = ItemMutation::Action::add_if_absent},
           ItemMutation{"n", FilterSpec{make_random_id(), settings}},
           Merge{"a", "b"},
           Clear{"b"},
           merge_import,
           make_file_import("i", fixture.file),
           ItemMutation{"i"},
           Expire{"i", std::chrono::milliseconds(10)},
           Rename{"a", "c"},
           Tick{9000},
           ItemMutation{"c"},
           Delete{"n"},
           DeleteAll{"c"},
           DeleteAll{}}) {
    const bool has_items = std::holds_alternative<ItemMutation>(mutation);
    run_mutation(store, mutation, {first_item += has_items ? 2 : 0, has_items ? 6U : 0U});
  }
  return disk.get_contents_after_kill();
}

const std::vector<FileContents>& get_directories() {
  static const std::vector directories = [] {
    std::vector<FileContents> contents;
    std::ranges::transform(get_small_fixtures(), std::back_inserter(contents), make_directory);
    return contents;
  }();
  return directories;
}

/// Sets RLIMIT_DATA, because a fuzzed journal can raise the catalog's own memory limit.
bool limit_memory() {
  rlim_t pages = 0;
  std::ifstream statm("/proc/self/statm");
  for (int field = 0; field < 6; ++field) statm >> pages;
  const rlimit limit{pages * getpagesize() + (3UL << 30), RLIM_INFINITY};
  return setrlimit(RLIMIT_DATA, &limit) == 0;
}

}  // namespace

std::vector<std::string> make_seeds() {
  std::vector<std::string> seeds;
  for (const FileContents& directory : get_directories()) {
    for (const std::string& name : file_names)
      seeds.push_back(static_cast<char>(seeds.size()) + directory.at(name));
  }
  return seeds;
}

void fuzz_input(std::string_view input) {
  static const bool is_limited = limit_memory();
  require(is_limited, "memory can be limited");
  if (input.empty()) return;
  const auto choice = static_cast<unsigned char>(input[0]);
  FileContents contents = get_directories()[choice / 2 % get_directories().size()];
  contents[file_names[choice % 2]] = input.substr(1);
  FakeDisk disk(contents);
  const auto files = disk.mount();
  storage::SnapshotFiles snapshots;
  storage::ImportFiles imports(*files);
  try {
    engine::Catalog catalog;
    storage::recover_catalog(*files, snapshots, imports, catalog);
  } catch (const std::runtime_error&) {
  }
  require(disk.get_bytes_written() == 0, "recovery changes no file");
}

}  // namespace bloomsrv::testing
