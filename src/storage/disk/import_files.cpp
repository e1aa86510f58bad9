#include "storage/disk/import_files.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cassert>

#include "storage/snapshot/filter_streams.hpp"

namespace bloomsrv::storage {

void ImportFiles::write_filters(Import& import) {
  const std::uint64_t number = ++last_file_number_;
  try {
    write_import(files_, number, import);
  } catch (const std::system_error&) {
    remove_file(number);
    throw;
  }
}

void ImportFiles::load_filters(Import& import) {
  engine::StagedFilterBuilder::MemoryGate unlimited;
  read_import(files_, import, unlimited);
  last_file_number_ = std::max(last_file_number_.load(), import.extent.file);
  mark_journaled(import.extent);
}

void ImportFiles::remove_unused_files() {
  for (const std::uint64_t file : import_files.list_numbers(files_)) {
    if (std::ranges::find(journaled_files_, file) == journaled_files_.end()) remove_file(file);
  }
}

void ImportFiles::on_snapshot_published() {
  assert(covered_file_count_ <= journaled_files_.size());
  for (std::size_t i = 0; i < covered_file_count_; ++i) remove_file(journaled_files_[i]);
  journaled_files_.erase(journaled_files_.begin(), journaled_files_.begin() + covered_file_count_);
  covered_file_count_ = 0;
}

void ImportFiles::remove_file(std::uint64_t file) {
  try {
    files_.remove(import_files.format_name(file));
  } catch (const std::system_error& error) {
    spdlog::warn("cannot remove an unused import file; retrying at the next start: {}",
                 error.what());
  }
}

}  // namespace bloomsrv::storage
