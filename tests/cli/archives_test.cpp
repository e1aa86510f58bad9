// Compressed files and archives as input: every member is read, or the command fails.

#include "support/shell_test.hpp"

namespace bloomsrv::testing {
namespace {

class ArchiveTest : public Shell {
 protected:
  void SetUp() override { ASSERT_EQ(run_shell("seq 3 > a; seq 4 6 > b"), ""); }

  /// `producer` prints an archive of the files a and b.
  void expect_all_items(const std::string& producer) const {
    EXPECT_EQ(run_shell("(" + producer + ") > input; $b dedupe input; cat input | $b dedupe"),
              "1\n2\n3\n4\n5\n6\n1\n2\n3\n4\n5\n6\n")
        << producer;
  }

  void expect_rejected(const std::string& producer) const {
    EXPECT_THAT(run_shell("(" + producer + ") | $b load $t; echo $?; ls | grep filter"),
                ::testing::MatchesRegex("bloomsrv: [^\n]*damaged[^\n]*\n1\n"))
        << producer;
  }

  /// Writes the file "damaged", which is `bytes` with one bit flipped.
  void write_damaged(std::string bytes, std::size_t index, int bit = 0) const {
    bytes.at(index) = static_cast<char>(bytes.at(index) ^ (1 << bit));
    write_file(scratch / "damaged", bytes);
  }
};

TEST_F(ArchiveTest, ZipVariantsAreAccepted) {
  for (const char* producer :
       {"zip -q - a b | cat", "cat a b | zip -q | cat", "zip -q -fz z64.zip a b; cat z64.zip",
        "echo comment | zip -q -z comment.zip a b; cat comment.zip", "zip -q - a b | xz",
        "mkdir d; zip -q - d a b | cat; head -c 512 /dev/zero"}) {
    expect_all_items(producer);
  }
}

TEST_F(ArchiveTest, DamagedZipSignatureIsRejected) {
  ASSERT_EQ(run_shell("zip -q two.zip a b"), "");
  const std::string bytes = read_file(scratch / "two.zip");
  for (std::size_t offset = 0; offset < 4; ++offset) {
    write_damaged(bytes, bytes.find("PK\3\4", 1) + offset);
    expect_rejected("cat damaged");
  }
}

TEST_F(ArchiveTest, ConcatenatedZipsAreRejected) {
  expect_rejected("zip -q a.zip a; zip -q b.zip b; cat a.zip b.zip");
}

TEST_F(ArchiveTest, ChecksumAfterTarEndMarkerIsVerified) {
  for (const std::string program : {"zstd", "xz", "bzip2"}) {
    // The padding puts the checksum far beyond the end marker.
    ASSERT_EQ(run_shell("tar -b 2048 -cf - a b | " + program + " > packed"), "");
    expect_all_items("cat packed");
    const std::string bytes = read_file(scratch / "packed");
    write_damaged(bytes, bytes.size() - 3);
    expect_rejected("cat damaged");
    expect_rejected("head -c -2 packed");
  }
}

TEST_F(ArchiveTest, DamagedTarHeaderIsRejected) {
  ASSERT_EQ(run_shell("tar -cf two.tar a b"), "");
  write_damaged(read_file(scratch / "two.tar"), 1024);
  expect_rejected("zstd < damaged");
}

TEST_F(ArchiveTest, TarTruncatedBetweenMembersIsRejected) {
  expect_rejected("tar -cf two.tar a b; head -c 1024 two.tar | zstd");
}

TEST_F(ArchiveTest, ConcatenatedTarsAreAccepted) {
  expect_all_items("tar -cf - a | zstd; tar -cf - b | zstd");
}

TEST_F(ArchiveTest, TrailingZeroPaddingIsAccepted) {
  for (const std::string program : {"gzip", "zstd", "xz", "bzip2"})
    expect_all_items(fmt::format("{0} < a; {0} < b; head -c 200000 /dev/zero", program));
}

TEST_F(ArchiveTest, TrailingDataIsRejected) {
  for (const std::string program : {"gzip", "zstd", "xz", "bzip2"}) {
    expect_rejected(program + " < a; cat b");
    expect_rejected(program + " < a; head -c 512 /dev/zero; cat b");
  }
}

TEST_F(ArchiveTest, ZstdLongWindowIsAccepted) { expect_all_items("cat a b | zstd --long=31"); }

TEST_F(ArchiveTest, AppleDoubleMembersAreSkipped) {
  ASSERT_EQ(run_shell(R"(mkdir d; printf '\0\5\26\7\0\2\0\0Mac OS X' | tee ._a > d/._b)"), "");
  expect_all_items("tar -cf - ._a a d/._b b | xz");
  expect_all_items("zip -q - ._a a d/._b b | cat");
}

}  // namespace
}  // namespace bloomsrv::testing
