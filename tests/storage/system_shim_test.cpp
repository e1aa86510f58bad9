#include "support/system_shim.hpp"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>

#include "storage/data_files.hpp"
#include "storage/journal/journal_format.hpp"
#include "support/client.hpp"
#include "support/daemon_test.hpp"

namespace bloomsrv::testing {
namespace {

class ServerWithShim : public SystemShimTest {
 protected:
  [[nodiscard]] std::vector<std::string> build_server_command(const std::string& variable) const {
    return build_command(variable, {"-p0", "--sync=second", "--data-dir", directory / "data"});
  }

  [[nodiscard]] std::uint64_t get_allocated_reserve_bytes() const {
    struct stat status{};
    return stat(reserve_path.c_str(), &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
  }

  const std::string reserve_path = directory / "data/reserve";
  const std::string filter_settings = R"({"item_count":100,"false_positive_rate":0.01})";
};

TEST_F(ServerWithShim, SyncEverySecondContinuesAfterABackwardClockStep) {
  Process server(build_server_command(set_clock_ahead()));
  Client client(server.wait_for_port());
  const std::string path = directory / ("data/" + storage::journal_files.format_name(1));
  const auto expect_write_to_be_synced = [&](const std::string& name) {
    ASSERT_EQ(client.send_request("PUT", "/filters/" + name, filter_settings).status, 201);
    const std::uint64_t journal_size = std::filesystem::file_size(path);
    ASSERT_TRUE(wait_until([&] {
      return storage::decode_sync_mark(read_file(path).substr(storage::sync_mark_offset, 16)) >=
             journal_size;
    }));
  };
  expect_write_to_be_synced("before");
  step_clock_back();
  expect_write_to_be_synced("after");
}

TEST_F(ServerWithShim, ReserveIsIncompressibleWithoutPreallocation) {
  for (const std::string file_system : {"zfs", "nfs"}) {
    std::filesystem::remove(reserve_path);
    Process server(build_server_command("SHIM_FILE_SYSTEM=" + file_system));
    server.wait_for_port();
    EXPECT_GE(get_allocated_reserve_bytes(), 1 << 20) << file_system;
    EXPECT_GE(compress_with("zstd", read_file(reserve_path)).size(), 1 << 20) << file_system;
  }
}

TEST_F(ServerWithShim, SparseReserveIsRewrittenOnZfs) {
  write_file(reserve_path, "");
  std::filesystem::resize_file(reserve_path, 1 << 20);
  Process server(build_server_command("SHIM_FILE_SYSTEM=zfs"));
  server.wait_for_port();
  EXPECT_GE(get_allocated_reserve_bytes(), 1 << 20);
}

TEST_F(ServerWithShim, ReserveGrowsWithTheFiltersOnZfs) {
  Process server(build_server_command("SHIM_FILE_SYSTEM=zfs"));
  Client client(server.wait_for_port());
  ASSERT_EQ(
      client.send_request("PUT", "/filters/f", R"({"item_count":1e7,"false_positive_rate":0.01})")
          .status,
      201);
  ASSERT_EQ(client.send_request("POST", "/filters/f/add", make_item_lines(0, 5000)).status, 200);
  EXPECT_TRUE(wait_until([&] { return get_allocated_reserve_bytes() > 12'000'000; }));
}

TEST_F(ServerWithShim, DataDirectoryLockWorksOnNfs) {
  const std::string variable = "SHIM_FILE_SYSTEM=nfs";
  Process server(build_server_command(variable));
  server.wait_for_port();
  const auto verify_command = build_command(variable, {"verify", "--data-dir", directory / "data"});
  for (const auto& command : {build_server_command(variable), verify_command}) {
    Process rejected(command);
    EXPECT_EQ(rejected.wait(), 1);
    EXPECT_THAT(rejected.read_stderr(), ::testing::HasSubstr("in use by another bloomsrv"));
  }
  EXPECT_EQ(server.wait(SIGTERM), 0);
  EXPECT_EQ(Process(verify_command).wait(), 0);
}

}  // namespace
}  // namespace bloomsrv::testing
