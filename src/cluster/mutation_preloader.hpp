#pragma once

#include <map>
#include <memory>
#include <string>

#include "cluster/options.hpp"
#include "engine/store.hpp"
#include "postgres/connection.hpp"
#include "util/thread_checker.hpp"

// Applying a large import or merge would stall every replica. The replica that received it
// therefore announces it first, and journals it once the others have done the slow part on
// background threads. This is only an optimization: a replica that has not preloaded the mutation
// still applies it.
namespace bloomsrv::cluster {

/// Announces `mutation` and blocks until the other replicas have preloaded it or timed out. Throws
/// postgres::Error. REQUIRES: an Import has its extent.
void announce_mutation(postgres::Connection& connection, const engine::Mutation& mutation,
                       std::int64_t replica_id);

/// A row of bloomsrv.announcements. `record` is the encoded mutation.
struct Announcement {
  std::int64_t id;
  std::string record;
};

/// Loads the imports and computes the merges that other replicas have announced.
/// REQUIRES: called on the store thread.
class MutationPreloader {
 public:
  MutationPreloader(const ClusterOptions& options, engine::Store& store);
  ~MutationPreloader();

  /// Starts a task for each new announcement, and cancels the tasks that `announcements` lacks.
  void update_tasks(const std::vector<Announcement>& announcements);
  /// Cancels all tasks, and blocks until none uses the catalog.
  void clear();
  /// Sets the staged filters of an Import, or the draft of a Merge, if a task has them ready.
  void attach_preloaded_data(engine::Mutation& mutation);

 private:
  class PreloadTask;

  const ClusterOptions& options_;
  engine::Store& store_;
  std::map<std::int64_t, std::unique_ptr<PreloadTask>> tasks_;
  ThreadChecker thread_checker_;
};

}  // namespace bloomsrv::cluster
