#include "storage/journal/mutation_codec.hpp"

#include <gtest/gtest.h>

#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

void replay_mutation(
    const engine::Mutation& mutation, engine::Catalog& catalog,
    const std::function<void(std::string&)>& edit = [](std::string&) {}) {
  std::string record;
  storage::write_record(mutation, record);
  edit(record);
  storage::replay_records(record, catalog, {});
}

TEST(MutationCodec, OutOfRangeValuesThrowFormatError) {
  engine::Catalog catalog({0, 1 << 20});
  const engine::HashedItems no_items[1]{};
  const std::vector<engine::Mutation> mutations{
      engine::Create{"f", {}, {10, 2.0}},
      engine::ItemMutation{"f", engine::FilterSpec{{}, {0, 0.1}}, no_items},
      engine::Create{"f", {}, {10, 0.1}, std::chrono::milliseconds(never - 1)}, engine::Tick{-1},
      engine::Expire{"f", std::chrono::milliseconds(never - 1)}};
  for (const engine::Mutation& mutation : mutations)
    EXPECT_THROW(replay_mutation(mutation, catalog), FormatError);
}

TEST(MutationCodec, NonZeroByteDecodesAsTrue) {
  engine::Catalog catalog({0, 1 << 20});
  for (const char* name : {"a", "b"}) replay_mutation(make_create_mutation(name), catalog);
  replay_mutation(engine::Rename{"a", "b", true}, catalog,
                  [](std::string& record) { record.end()[-2] = 2; });
  EXPECT_EQ(catalog.get_registry().size(), 1);
}

}  // namespace
}  // namespace bloomsrv::testing
