// Nanoseconds per item in the core library: batches of 1,000 keys of 21 bytes, hashing included.

#include <benchmark/benchmark.h>

#include <map>
#include <memory>
#include <vector>

#include "bloomsrv/filter.hpp"
#include "bloomsrv/instruction_set.hpp"
#include "keys.hpp"

namespace bloomsrv::bench {
namespace {

constexpr std::size_t batch_size = 1000;

class KeyBatch {
 public:
  KeyBatch() : keys_(batch_size, make_key_template(21)), views_(keys_.begin(), keys_.end()) {}

  std::span<const std::string_view> generate_keys(std::uint64_t number) {
    for (std::string& key : keys_)
      write_key_digits(key.data() + key.size() - key_digit_count, number++);
    return views_;
  }

  std::vector<Answer> answers = std::vector<Answer>(batch_size);

 private:
  std::vector<std::string> keys_;
  std::vector<std::string_view> views_;
};

struct FilterSpec {
  const char* name;
  std::uint64_t capacity;
  std::uint64_t item_count;
};

/// Returns the filter for `spec`, which is built on first use and then cached.
Filter& get_filled_filter(const FilterSpec& spec) {
  static std::map<std::string, std::unique_ptr<Filter>> filters;
  std::unique_ptr<Filter>& filter = filters[spec.name];
  if (!filter) {
    filter = std::make_unique<Filter>(
        Settings{.item_count = spec.capacity, .false_positive_rate = 0.001});
    KeyBatch batch;
    for (std::uint64_t i = 0; i < spec.item_count; i += batch_size) {
      filter->add(batch.generate_keys(i), batch.answers);
    }
  }
  return *filter;
}

enum class Operation { miss, hit, add };

void measure_operation(benchmark::State& state, const FilterSpec& spec,
                       std::string_view instruction_set, Operation operation) {
  use_instruction_set(instruction_set);
  Filter& filter = get_filled_filter(spec);
  KeyBatch batch;
  std::uint64_t next = 0;
  while (state.KeepRunningBatch(batch_size)) {
    const auto keys =
        batch.generate_keys(operation == Operation::miss ? spec.item_count + next : next);
    // Adding a member costs the same as adding a new key, and leaves the filter unchanged.
    if (operation == Operation::add) {
      filter.add(keys, batch.answers);
    } else {
      filter.contains(keys, batch.answers);
    }
    next = (next + batch_size) % spec.item_count;
  }
}

}  // namespace
}  // namespace bloomsrv::bench

int main(int argc, char** argv) {
  using namespace bloomsrv::bench;
  // Filled to just under capacity, so that the last layer still accepts inserts.
  for (const FilterSpec spec :
       {FilterSpec{"100K", 100'000, 99'000}, FilterSpec{"50M", 50'000'000, 49'000'000},
        FilterSpec{"grown", 50'000, 50'000'000}, FilterSpec{"1B", 1'000'000'000, 990'000'000}}) {
    for (const std::string_view instruction_set : bloomsrv::instruction_sets()) {
      for (const auto& [label, operation] :
           {std::pair{"miss", Operation::miss}, {"hit", Operation::hit}, {"add", Operation::add}}) {
        const std::string name =
            std::string(spec.name) + "/" + std::string(instruction_set) + "/" + label;
        benchmark::RegisterBenchmark(name.c_str(), measure_operation, spec, instruction_set,
                                     operation);
      }
    }
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
