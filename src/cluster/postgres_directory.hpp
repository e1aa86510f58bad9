#pragma once

#include "postgres/connection.hpp"
#include "storage/file_system.hpp"

namespace bloomsrv::cluster {

/// The files of one snapshot or one import, stored as rows of bloomsrv.chunks. Each file is written
/// once, sequentially. Not thread-safe. Calls throw postgres::Error.
class PostgresDirectory final : public storage::FileSystem {
 public:
  PostgresDirectory(postgres::Connection& connection, std::int64_t get_id)
      : connection_(connection), id_(get_id) {}

  /// Inserts a row into bloomsrv.folders, and deletes the directories of abandoned imports.
  static PostgresDirectory make_directory(postgres::Connection& connection, bool is_import);
  /// Commits synchronously, which also makes all of the directory's chunks durable.
  void mark_complete();

  /// Makes `open` read from `directory_id`. The other calls still use this directory.
  void set_read_directory(std::int64_t directory_id) { read_id_ = directory_id; }
  [[nodiscard]] std::int64_t get_id() const { return id_; }

  std::unique_ptr<storage::File> create(const std::string& name) override;
  std::unique_ptr<storage::File> open(const std::string& name) override;
  void rename(const std::string& from, const std::string& to) override;
  void remove(const std::string& name) override;
  std::vector<std::string> list() override;
  void sync() override {}
  [[nodiscard]] std::string get_path(const std::string& name) const override;

 private:
  postgres::Connection& connection_;
  const std::int64_t id_;
  std::int64_t read_id_ = id_;
};

}  // namespace bloomsrv::cluster
