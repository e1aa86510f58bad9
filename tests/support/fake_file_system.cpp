#include "support/fake_file_system.hpp"

#include <system_error>
#include <utility>

namespace bloomsrv::testing {

class FakeDisk::OpenFile final : public storage::File {
 public:
  OpenFile(FakeDisk& disk, const std::string& name)
      : disk_(disk), name_(name), node_(disk.names_.at(name)) {}

  void write(std::uint64_t offset, std::string_view bytes) override {
    const std::lock_guard lock(disk_.mutex_);
    disk_.require_capacity(offset + bytes.size() - std::min(offset + bytes.size(), size()), name_);
    const auto store = [&](std::string_view part) {
      node_->unsynced[offset] = std::max(node_->unsynced[offset], part.size());
      node_->bytes.resize(std::max(node_->bytes.size(), offset + part.size()));
      node_->bytes.replace(offset, part.size(), part);
    };
    store(bytes.substr(0, bytes.size() / 2));
    disk_.run_hook("write", name_);
    store(bytes);
    disk_.bytes_written_ += bytes.size();
  }

  /// Rewrites the first and the last block in full, as a real disk does.
  void write_through(std::uint64_t offset, std::string_view bytes) override {
    std::string blocks(offset % block_size, '\0');
    const std::uint64_t start = offset - blocks.size();
    if (start == 0) return write(offset, bytes);
    read(start, blocks);
    blocks += bytes;
    blocks.resize((blocks.size() + block_size - 1) / block_size * block_size);
    write(start, blocks);
  }

  std::size_t read(std::uint64_t offset, std::span<char> bytes) override {
    const std::lock_guard lock(disk_.mutex_);
    return offset > size() ? 0 : node_->bytes.copy(bytes.data(), bytes.size(), offset);
  }

  void sync() override {
    const std::lock_guard lock(disk_.mutex_);
    try {
      disk_.run_hook("sync", name_);
    } catch (const std::system_error&) {
      node_->unsynced.clear();
      throw;
    }
    node_->synced.resize(node_->bytes.size());
    for (const auto& [offset, count] : std::exchange(node_->unsynced, {})) {
      if (offset < node_->bytes.size()) node_->bytes.copy(&node_->synced[offset], count, offset);
    }
  }

  void truncate(std::uint64_t size) override {
    const std::lock_guard lock(disk_.mutex_);
    disk_.run_hook("truncate", name_);
    if (node_->allocated_bytes != 0) {
      node_->allocated_bytes = size;
    } else {
      node_->bytes.resize(size);
    }
  }

  bool try_preallocate(std::uint64_t size) override {
    const std::lock_guard lock(disk_.mutex_);
    disk_.run_hook("allocate", name_);
    disk_.require_capacity(size - node_->allocated_bytes, name_);
    node_->allocated_bytes = size;
    return true;
  }

  std::uint64_t size() override {
    const std::lock_guard lock(disk_.mutex_);
    return node_->bytes.size() + node_->allocated_bytes;
  }

 private:
  FakeDisk& disk_;
  const std::string name_;
  const std::shared_ptr<Inode> node_;
};

class FakeDisk::MountedFileSystem final : public storage::FileSystem {
 public:
  explicit MountedFileSystem(FakeDisk& disk) : disk_(disk) {}

  std::unique_ptr<storage::File> create(const std::string& name) override {
    const std::lock_guard lock(disk_.mutex_);
    disk_.run_hook("create", name);
    disk_.names_.try_emplace(name, std::make_shared<Inode>()).first->second->bytes.clear();
    return open(name);
  }

  std::unique_ptr<storage::File> open(const std::string& name) override {
    const std::lock_guard lock(disk_.mutex_);
    if (!disk_.names_.contains(name))
      throw std::system_error(ENOENT, std::generic_category(), name);
    return std::make_unique<OpenFile>(disk_, name);
  }

  void rename(const std::string& from, const std::string& to) override {
    const std::lock_guard lock(disk_.mutex_);
    disk_.run_hook("rename", from);
    disk_.names_[to] = disk_.names_.extract(from).mapped();
  }

  void remove(const std::string& name) override {
    const std::lock_guard lock(disk_.mutex_);
    disk_.run_hook("remove", name);
    disk_.names_.erase(name);
  }

  std::vector<std::string> list() override {
    const std::lock_guard lock(disk_.mutex_);
    std::vector<std::string> names;
    for (const auto& [name, node] : disk_.names_) names.push_back(name);
    return names;
  }

  void sync() override {
    const std::lock_guard lock(disk_.mutex_);
    disk_.run_hook("sync directory", "");
    disk_.synced_names_ = disk_.names_;
  }

  std::uint64_t get_available_bytes() override {
    const std::lock_guard lock(disk_.mutex_);
    return disk_.capacity_ - std::min(disk_.capacity_, disk_.get_used_bytes());
  }

  [[nodiscard]] std::string get_path(const std::string& name) const override {
    return "fake/" + name;
  }

 private:
  FakeDisk& disk_;
};

FakeDisk::FakeDisk(const FileContents& contents) {
  for (const auto& [name, bytes] : contents)
    names_[name] = std::make_shared<Inode>(Inode{bytes, bytes});
  synced_names_ = names_;
}

std::unique_ptr<storage::FileSystem> FakeDisk::mount() {
  return std::make_unique<MountedFileSystem>(*this);
}

void FakeDisk::set_hook(Hook hook) {
  const std::lock_guard lock(mutex_);
  hook_ = std::move(hook);
}

void FakeDisk::run_hook(std::string_view operation, const std::string& name) {
  if (const int error = hook_ ? hook_(operation, name) : 0; error != 0) {
    throw std::system_error(error, std::generic_category(), name);
  }
}

void FakeDisk::set_capacity(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  capacity_ = bytes;
}

std::uint64_t FakeDisk::get_used_bytes() {
  const std::lock_guard lock(mutex_);
  std::uint64_t used = 0;
  for (const auto& [name, node] : names_) used += node->bytes.size() + node->allocated_bytes;
  return used;
}

void FakeDisk::require_capacity(std::uint64_t bytes, const std::string& name) {
  if (bytes != 0 && get_used_bytes() + bytes > capacity_)
    throw std::system_error(ENOSPC, std::generic_category(), name);
}

FileContents FakeDisk::get_contents_after_kill() {
  const std::lock_guard lock(mutex_);
  FileContents contents;
  for (const auto& [name, node] : names_) contents[name] = node->bytes;
  return contents;
}

FileContents FakeDisk::get_contents_after_power_loss() {
  const std::lock_guard lock(mutex_);
  FileContents contents;
  for (const auto& [name, node] : synced_names_) contents[name] = node->synced;
  return contents;
}

FileContents FakeDisk::get_contents_after_power_loss(std::mt19937& random) {
  const std::lock_guard lock(mutex_);
  InodeMap survivors = synced_names_;
  for (const auto& [name, node] : names_) {
    if (random() % 2 == 0) survivors[name] = node;
  }
  std::erase_if(survivors, [&](const auto& entry) {
    return !names_.contains(entry.first) && random() % 2 == 0;
  });
  constexpr std::size_t sector_bytes = 512;
  FileContents contents;
  for (const auto& [name, node] : survivors) {
    std::string& bytes = contents[name] = node->synced;
    if (random() % 4 == 0) continue;
    bytes.resize(node->bytes.size());
    for (std::size_t offset = 0; offset < bytes.size(); offset += sector_bytes) {
      if (random() % 3 != 0) bytes.replace(offset, sector_bytes, node->bytes, offset, sector_bytes);
    }
  }
  return contents;
}

std::uint64_t FakeDisk::get_bytes_written() {
  const std::lock_guard lock(mutex_);
  return bytes_written_;
}

}  // namespace bloomsrv::testing
