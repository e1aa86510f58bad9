#pragma once

#include <cstddef>
#include <utility>

#include "engine/scratch_budget.hpp"
#include "pipeline/pipeline.hpp"

namespace bloomsrv::resp {

/// One client's reservation from the budget for KEYS replies. The size of a reply is unknown until
/// it is complete, so the client holds the entire budget until then. The replies in memory thus
/// exceed the budget by at most one reply.
class ListingReservation {
 public:
  ListingReservation(engine::ScratchBudget& budget, const engine::Pipeline& pipeline)
      : budget_(budget), pipeline_(pipeline) {}
  ~ListingReservation() { resize(0); }
  ListingReservation(const ListingReservation&) = delete;
  ListingReservation& operator=(const ListingReservation&) = delete;

  /// Returns true if the reservation is held. Otherwise the pipeline is woken once, to try again.
  bool acquire_or_wait() {
    if (bytes_ == 0)
      bytes_ = budget_.reserve_all_or_subscribe([&pipeline = pipeline_] { pipeline.wake(); });
    return bytes_ != 0;
  }

  void resize(std::size_t bytes) {
    const std::size_t previous_bytes = std::exchange(bytes_, bytes);
    if (bytes > previous_bytes) budget_.reserve(bytes - previous_bytes);
    if (bytes < previous_bytes) budget_.release(previous_bytes - bytes);
  }

 private:
  engine::ScratchBudget& budget_;
  const engine::Pipeline& pipeline_;
  std::size_t bytes_ = 0;
};

}  // namespace bloomsrv::resp
