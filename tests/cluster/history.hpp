#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

// A consistency checker for client histories. A fact is a predicate that a write makes true, and
// that then stays true.
namespace bloomsrv::testing {

enum class Observation {
  /// A write whose reply says that it made the fact true, and any other acknowledged write.
  first_write,
  acknowledged_write,
  /// A write with an unknown result, which may take effect at any later time.
  unknown_write,
  read_true,
  read_false,
  read_failed,
};

struct Event {
  std::uint64_t fact_id;
  Observation observation;
  std::int64_t start_time;
  std::int64_t end_time;
  /// False for a filter whose false positives are too common to count as violations.
  bool is_exact = true;
};

/// Returns one message for each consistency violation in `history`.
inline std::vector<std::string> find_violations(const std::vector<Event>& history) {
  struct Writes {
    std::int64_t first_start_time = INT64_MAX;
    std::int64_t first_ack_time = INT64_MAX;
    int first_write_count = 0;
  };
  std::map<std::uint64_t, Writes> facts;
  for (const Event& event : history) {
    Writes& writes = facts[event.fact_id];
    if (event.observation <= Observation::unknown_write)
      writes.first_start_time = std::min(writes.first_start_time, event.start_time);
    if (event.observation <= Observation::acknowledged_write)
      writes.first_ack_time = std::min(writes.first_ack_time, event.end_time);
    writes.first_write_count += event.observation == Observation::first_write ? 1 : 0;
  }
  std::vector<std::string> violations;
  for (const Event& event : history) {
    const Writes& writes = facts[event.fact_id];
    const auto report_if = [&](bool is_violated, const char* description) {
      if (is_violated) violations.push_back("fact " + std::to_string(event.fact_id) + description);
    };
    const bool is_after_ack = event.start_time > writes.first_ack_time;
    report_if(event.observation == Observation::read_false && is_after_ack,
              " was denied after its acknowledgement");
    report_if(event.observation == Observation::first_write &&
                  (writes.first_write_count > 1 || is_after_ack),
              " was new twice");
    report_if(event.observation == Observation::read_true && event.is_exact &&
                  event.end_time < writes.first_start_time,
              " was seen before any write");
  }
  return violations;
}

}  // namespace bloomsrv::testing
