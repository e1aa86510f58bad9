#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "operations/batch.hpp"
#include "util/mutex.hpp"

namespace bloomsrv::engine {

/// Hides the intermediate states of a transaction from operations that run outside the write path.
///
/// It is a sequence lock with one sequence number for each stripe of names. A reader runs its
/// operation without a lock, and then checks that no transaction on the operation's filters began
/// meanwhile. An operation on other filters retries only if it shares a stripe, or after a
/// DeleteAll.
class TransactionIsolation {
 public:
  /// Marks a transaction as running for its lifetime. REQUIRES: no other Guard exists.
  class Guard {
   public:
    /// `mutations` is a range of all the transaction's mutations.
    template <typename Mutations>
    Guard(TransactionIsolation& isolation, Mutations&& mutations) : isolation_(isolation) {
      WriteSet write_set;
      for (const Mutation& mutation : mutations) write_set.add(mutation);
      isolation_.begin_transaction(std::move(write_set));
    }
    ~Guard() { ++isolation_.sequence_; }
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    TransactionIsolation& isolation_;
  };

  /// Returns the sequence number for `validate_read`, or std::nullopt if the running transaction
  /// changes a filter that `operation` uses.
  [[nodiscard]] std::optional<std::uint64_t> begin_read(const Operation& operation) const {
    const std::uint64_t sequence = sequence_;
    if (sequence % 2 != 0 && conflicts_with_write_set(operation)) return std::nullopt;
    return sequence;
  }

  /// Returns false if `operation` may have seen part of a transaction since `begin_read`.
  [[nodiscard]] bool validate_read(const Operation& operation, std::uint64_t sequence) const {
    return sequence_ == sequence || !has_write_since(operation, sequence);
  }

 private:
  static constexpr std::size_t stripe_count = 4096;

  /// The filters that a transaction may change.
  struct WriteSet {
    void add(const Mutation& mutation);

    std::vector<std::uint64_t> name_hashes;
    /// The prefixes of its DeleteAll mutations.
    std::vector<std::string> prefixes;
  };

  void begin_transaction(WriteSet write_set);
  [[nodiscard]] bool conflicts_with_write_set(const Operation& operation) const;
  [[nodiscard]] bool has_write_since(const Operation& operation, std::uint64_t sequence) const;

  // Odd while a transaction runs.
  std::atomic<std::uint64_t> sequence_ = 0;
  // The sequence number of the last transaction that changed a name in each stripe, and of the last
  // one that had a DeleteAll.
  std::array<std::atomic<std::uint64_t>, stripe_count> stripe_sequences_{};
  std::atomic<std::uint64_t> delete_all_sequence_ = 0;

  mutable Mutex mutex_;
  // Of the last transaction, with sorted hashes.
  WriteSet write_set_ GUARDED_BY(mutex_);
};

}  // namespace bloomsrv::engine
