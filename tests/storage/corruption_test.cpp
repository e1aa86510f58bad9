#include <gmock/gmock.h>

#include "support/process.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {
namespace {

using namespace engine;
using namespace storage;
using ::testing::AllOf;
using ::testing::HasSubstr;

const std::string filter_file_name = "filters-0000000001";
const std::string sealed_segment_name = "journal-0000000002";
const std::string last_segment_name = "journal-0000000003";

/// Provides a snapshot and two journal segments, as after a kill during a second snapshot.
class Corruption : public ::testing::Test {
 protected:
  void SetUp() override {
    FakeDisk disk;
    DiskStore store(disk.mount(), {1 << 20});
    run_mutation(store, make_create_mutation("a"));
    run_mutation(store, ItemMutation{"a"}, {0, 5});
    save_snapshot(store);
    run_mutation(store, ItemMutation{"a"}, {5, 2});
    disk.set_hook(
        [](auto, const std::string& name) { return name.starts_with("filters") ? EIO : 0; });
    save_snapshot(store);
    run_mutation(store, make_create_mutation("b"));
    state_before_last_frame = describe_catalog(store.get_catalog());
    last_frame_offset = find_frames_end(disk.get_contents_after_kill());
    run_mutation(store, ItemMutation{"b"}, {0, 3});
    final_state = describe_catalog(store.get_catalog());
    ASSERT_TRUE(wait_until([&] {
      files = disk.get_contents_after_kill();
      return decode_sync_mark(files[last_segment_name].substr(sync_mark_offset, 16)) ==
             find_frames_end(files);
    }));
    files.erase("reserve");
    files[last_segment_name].resize(find_frames_end(files));
    files[sealed_segment_name].resize(files[sealed_segment_name].rfind(std::string(8, '\xff')) +
                                      FrameHeader::size);
    files_with_sync_mark = files;
    // Restores the sync mark's initial value.
    files[last_segment_name].replace(sync_mark_offset, 16, encode_sync_mark(segment_header_size));
  }

  /// Returns the end offset of the last frame, excluding the zero fill after it.
  static std::size_t find_frames_end(const FileContents& contents) {
    FakeDisk copy(contents);
    return read_journal(*copy.mount(), {2, segment_header_size}, [](std::string_view) {})
        .position.offset;
  }

  static std::string get_open_error(const FileContents& contents) {
    try {
      FakeDisk disk(contents);
      const DiskStore opened(disk.mount(), {1 << 20});
    } catch (const std::runtime_error& error) {
      return error.what();
    }
    return "no error";
  }

  static void expect_bit_flips_rejected(const FileContents& contents, const std::string& name,
                                        std::size_t end) {
    for (std::size_t i = 0; i < std::min(end, contents.at(name).size()); ++i) {
      FileContents corrupted = contents;
      corrupted[name][i] ^= 4;
      if (name.starts_with("journal") && i >= sync_mark_offset && i < segment_header_size) {
        ASSERT_EQ(recover_catalog_state(corrupted), recover_catalog_state(contents))
            << "a torn mark";
        continue;
      }
      ASSERT_THAT(get_open_error(corrupted), HasSubstr("cannot use fake/" + name)) << "byte " << i;
    }
  }

  FileContents files;
  FileContents files_with_sync_mark;
  std::size_t last_frame_offset = 0;
  CatalogState state_before_last_frame;
  CatalogState final_state;
};

TEST_F(Corruption, JournalResumesBeforeTornLastFrame) {
  for (std::size_t size = last_frame_offset + FrameHeader::size;
       size < files[last_segment_name].size(); ++size) {
    FileContents torn = files;
    torn[last_segment_name].resize(size);
    FakeDisk disk(torn);
    DiskStore opened(disk.mount(), {1 << 20});
    ASSERT_EQ(describe_catalog(opened.get_catalog()), state_before_last_frame);
    run_mutation(opened, ItemMutation{"b"}, {0, 3});
    ASSERT_EQ(recover_catalog_state(disk.get_contents_after_power_loss()), final_state);
  }
}

TEST_F(Corruption, TrailingBytesAfterLastFrameAreDropped) {
  for (const char byte : {'\0', 'x'}) {
    FileContents longer = files;
    longer[last_segment_name].append(5000, byte);
    EXPECT_EQ(recover_catalog_state(longer), final_state);
  }
}

TEST_F(Corruption, BitFlipInManifestIsRejected) {
  expect_bit_flips_rejected(files, "manifest", SIZE_MAX);
}
TEST_F(Corruption, BitFlipInFilterFileIsRejected) {
  expect_bit_flips_rejected(files, filter_file_name, SIZE_MAX);
}
TEST_F(Corruption, BitFlipInSealedSegmentIsRejected) {
  expect_bit_flips_rejected(files, sealed_segment_name, SIZE_MAX);
}
TEST_F(Corruption, BitFlipBeforeLastFrameIsRejected) {
  expect_bit_flips_rejected(files, last_segment_name, last_frame_offset);
}

TEST_F(Corruption, BitFlipInSyncedLastFrameIsRejected) {
  expect_bit_flips_rejected(files_with_sync_mark, last_segment_name,
                            files[last_segment_name].size());
}

TEST_F(Corruption, LossOfSyncedTailIsRejected) {
  for (std::size_t size = segment_header_size; size < files[last_segment_name].size(); ++size) {
    FileContents truncated = files_with_sync_mark;
    truncated[last_segment_name].resize(size);
    ASSERT_THAT(get_open_error(truncated), HasSubstr(last_segment_name));
    truncated[last_segment_name].resize(files[last_segment_name].size());
    if (truncated != files_with_sync_mark) {
      ASSERT_THAT(get_open_error(truncated), HasSubstr(last_segment_name));
    }
  }
}

TEST_F(Corruption, TruncatedFileIsRejected) {
  for (const std::string& name : {std::string("manifest"), filter_file_name, sealed_segment_name}) {
    for (std::size_t size = 0; size < files[name].size(); ++size) {
      FileContents truncated = files;
      truncated[name].resize(size);
      ASSERT_THAT(get_open_error(truncated), HasSubstr(name));
    }
  }
}

TEST_F(Corruption, MissingFileIsRejected) {
  ASSERT_EQ(files.size(), 4);
  for (const auto& file : files) {
    FileContents fewer = files;
    fewer.erase(file.first);
    EXPECT_THAT(get_open_error(fewer),
                AllOf(HasSubstr(file.first + ": file not found"), HasSubstr("backup")));
  }
}

TEST_F(Corruption, NewerFormatIsRejected) {
  for (const auto& file : files) {
    FileContents newer = files;
    newer[file.first][8] = 99;
    EXPECT_THAT(get_open_error(newer), AllOf(HasSubstr(file.first), HasSubstr("Run the release")));
  }
}

TEST_F(Corruption, SubstitutedSegmentIsRejected) {
  FileContents swapped = files;
  swapped[last_segment_name] = files[sealed_segment_name];
  EXPECT_THAT(get_open_error(swapped), HasSubstr("segment number 2, expected 3"));
}

TEST_F(Corruption, SubstitutedFilterFileIsRejected) {
  Filter other({100, 0.01});
  other.add("x");
  files[filter_file_name] = serialize_filter(other);
  EXPECT_THAT(get_open_error(files), HasSubstr("has checksum"));
}

}  // namespace
}  // namespace bloomsrv::testing
