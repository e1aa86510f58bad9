#include "cluster/postgres_directory.hpp"

#include <format>

#include "operations/identity.hpp"

namespace bloomsrv::cluster {
namespace {

constexpr std::size_t chunk_bytes = 1 << 20;

/// An append-only file, stored as rows of bloomsrv.chunks.
class PostgresFile final : public storage::File {
 public:
  PostgresFile(postgres::Connection& connection, std::int64_t directory_id, std::string name)
      : connection_(connection), directory_id_(directory_id), name_(std::move(name)) {}

  void write(std::uint64_t offset, std::string_view bytes) override {
    if (offset != written_bytes_ + write_buffer_.size())
      throw std::logic_error("PostgresFile is append-only");
    write_buffer_ += bytes;
    if (write_buffer_.size() >= chunk_bytes) sync();
  }

  void sync() override {
    if (write_buffer_.empty()) return;
    // The commit is asynchronous. `PostgresDirectory::mark_complete` waits for all chunks.
    connection_.query(
        "INSERT INTO bloomsrv.chunks SELECT $1::int8, $2::text, $3::int8, $4::bytea "
        "FROM set_config('synchronous_commit', 'off', true)",
        {directory_id_, name_, static_cast<std::int64_t>(written_bytes_),
         postgres::Parameter::from_bytes(write_buffer_)});
    written_bytes_ += write_buffer_.size();
    write_buffer_.clear();
  }

  std::size_t read(std::uint64_t offset, std::span<char> bytes) override {
    std::size_t read_size = 0;
    while (read_size < bytes.size() &&
           (is_cached(offset + read_size) || fetch_chunk(offset + read_size))) {
      read_size += chunk_.get_bytes(1).copy(&bytes[read_size], bytes.size() - read_size,
                                            offset + read_size - chunk_.get_integer(0));
    }
    return read_size;
  }

  std::uint64_t size() override {
    return connection_
        .query(
            "SELECT max(start + length(bytes)) FROM bloomsrv.chunks WHERE folder = $1 AND name = "
            "$2",
            {directory_id_, name_})
        .get_integer(0);
  }

  void truncate(std::uint64_t) override { throw std::logic_error("PostgresFile is append-only"); }

 private:
  [[nodiscard]] bool is_cached(std::uint64_t offset) const {
    return chunk_.get_row_count() != 0 &&
           offset - chunk_.get_integer(0) < chunk_.get_bytes(1).size();
  }

  /// Loads the chunk that contains `offset`. Returns false at the end of the file.
  bool fetch_chunk(std::uint64_t offset) {
    chunk_ = connection_.query(
        "SELECT start, bytes FROM bloomsrv.chunks WHERE folder = $1 AND name = $2 AND start <= $3 "
        "ORDER BY start DESC LIMIT 1",
        {directory_id_, name_, static_cast<std::int64_t>(offset)});
    return is_cached(offset);
  }

  postgres::Connection& connection_;
  const std::int64_t directory_id_;
  const std::string name_;
  std::uint64_t written_bytes_ = 0;
  std::string write_buffer_;
  postgres::Result chunk_;
};

}  // namespace

PostgresDirectory PostgresDirectory::make_directory(postgres::Connection& connection,
                                                    bool is_import) {
  // The id is random, because a sequence could repeat a value after a database restore.
  const auto id = static_cast<std::int64_t>(engine::make_random_seed() >> 1 | 1);
  connection.execute("SET synchronous_commit = on");
  // Deletes the imports that were rejected, or whose replica crashed.
  connection.execute(
      "DELETE FROM bloomsrv.folders WHERE is_import AND position IS NULL AND "
      "changed < now() - CASE WHEN is_whole THEN interval '1 minute' ELSE '1 hour' END");
  connection.query("INSERT INTO bloomsrv.folders (id, is_import) VALUES ($1, $2)",
                   {id, is_import ? 1 : 0});
  return {connection, id};
}

void PostgresDirectory::mark_complete() {
  connection_.query("UPDATE bloomsrv.folders SET is_whole = true, changed = now() WHERE id = $1",
                    {id_});
}

std::unique_ptr<storage::File> PostgresDirectory::create(const std::string& name) {
  return std::make_unique<PostgresFile>(connection_, id_, name);
}

std::unique_ptr<storage::File> PostgresDirectory::open(const std::string& name) {
  return std::make_unique<PostgresFile>(connection_, read_id_, name);
}

void PostgresDirectory::rename(const std::string& from, const std::string& to) {
  connection_.query("UPDATE bloomsrv.chunks SET name = $3 WHERE folder = $1 AND name = $2",
                    {id_, from, to});
}

void PostgresDirectory::remove(const std::string& name) {
  connection_.query("DELETE FROM bloomsrv.chunks WHERE folder = $1 AND name = $2", {id_, name});
}

std::vector<std::string> PostgresDirectory::list() {
  const postgres::Result rows =
      connection_.query("SELECT DISTINCT name FROM bloomsrv.chunks WHERE folder = $1", {id_});
  std::vector<std::string> names(rows.get_row_count());
  for (int row = 0; row < rows.get_row_count(); ++row) names[row] = rows.get_text(0, row);
  return names;
}

std::string PostgresDirectory::get_path(const std::string& name) const {
  return std::format("{} in folder {} of bloomsrv.chunks", name, id_);
}

}  // namespace bloomsrv::cluster
