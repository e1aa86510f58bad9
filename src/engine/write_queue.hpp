#pragma once

#include <future>
#include <set>
#include <vector>

#include "engine/job.hpp"
#include "engine/merge_drafts.hpp"
#include "util/mutex.hpp"
#include "util/thread_checker.hpp"
#include "util/work_queue.hpp"

namespace bloomsrv::engine {

/// The jobs that wait for the store thread. Work that would block that thread for long runs first
/// on a helper thread: writing an import, hashing a large transaction, or drafting a merge.
class WriteQueue {
 public:
  /// The steps that differ between stores.
  class Delegate {
   public:
    virtual ~Delegate() = default;
    /// Makes the import's filters as durable as the journal, and sets its `extent`. Runs on a
    /// helper thread.
    virtual Status stage_import(Import& /*import*/) { return Status::ok; }
    /// Lets other replicas prepare for a merge of `bytes`. Runs on a helper thread.
    virtual void announce_merge(const Mutation& /*merge*/, std::uint64_t /*bytes*/) {}
    /// Blocks until every job that was taken from the queue has run.
    virtual void await_taken_jobs() {}
  };

  WriteQueue(StoreState& store, Delegate& delegate) : store_(store), delegate_(delegate) {}
  ~WriteQueue() { join_helpers(); }

  // These four are thread-safe.
  void push(Job& job);
  /// Returns whether the job's slice has a merge that is large enough for a helper thread.
  [[nodiscard]] bool is_large_merge(const Job& job) const;
  WorkQueue<Job*>& get_jobs() { return jobs_; }
  void join_helpers();

  // These three are for the store thread.

  /// Takes the jobs for one commit. It leaves those that would change a filter whose merge is being
  /// drafted, and reads unless `with_reads`. It also leaves those that a BulkMutation blocks,
  /// unless `is_bulk_stalled` says that its increments cannot be journaled.
  std::vector<Job*> take_group(bool with_reads, bool is_bulk_stalled = false);
  /// Takes only the jobs whose merges have been drafted.
  std::vector<Job*> take_drafted_merges();
  /// Returns whether a merge is being drafted, or waits to be taken.
  [[nodiscard]] bool is_merging() const { return !merges_.empty(); }

 private:
  /// A job whose merge is being drafted, and the filters that are closed to writes meanwhile.
  struct PendingMerge {
    Job* job;
    std::set<std::string, std::less<>> names;
  };

  /// Runs `prepare` on a new thread, and then queues the job, even if its slice has been rejected.
  void prepare_on_helper(Job& job, std::move_only_function<void()> prepare);
  void begin_merge(Job& job);
  [[nodiscard]] bool waits_for_merge(const Job& job) const;

  StoreState& store_;
  Delegate& delegate_;
  WorkQueue<Job*> jobs_;
  ThreadChecker store_thread_checker_;
  std::vector<PendingMerge> merges_;
  Mutex helpers_mutex_;
  std::vector<std::future<void>> helpers_ GUARDED_BY(helpers_mutex_);
};

}  // namespace bloomsrv::engine
