#pragma once

#include <algorithm>
#include <semaphore>

#include "engine/memory_store.hpp"
#include "fuzz/fuzzer.hpp"
#include "fuzz/small_fixtures.hpp"
#include "net/session.hpp"
#include "support/apis.hpp"
#include "support/store_driver.hpp"

namespace bloomsrv::testing {

/// Resets and returns the store, which all inputs share because each store has a thread. It holds
/// the filter "f", and each fixture that `input` names. Loading all fixtures would take longer than
/// most inputs do.
inline engine::Store& prepare_store(std::string_view input) {
  static engine::MemoryStore store(300'000, 1, {[] { return engine::MachineTime{1'000'000}; }});
  run_mutation(store, engine::DeleteAll{});
  run_mutation(store, make_create_mutation("f"));
  for (const FilterFixture& fixture : get_small_fixtures()) {
    if (!input.contains(fixture.name)) continue;
    require(run_mutation(store, make_file_import(fixture.name, fixture.file)) == engine::Status::ok,
            "every fixture fits in the store");
  }
  return store;
}

/// Passes `bytes` to a new session as a connection would, and returns the output. The first byte is
/// the chunk size, or 0 for a single chunk.
template <typename Session, typename Api>
std::string run_session(Api& api, std::string_view bytes) {
  if (bytes.empty()) return {};
  const std::size_t chunk_size =
      bytes[0] == 0 ? bytes.size() : static_cast<unsigned char>(bytes[0]);
  bytes.remove_prefix(1);
  static std::binary_semaphore woken(0);
  Session session(api, [] { woken.release(); });
  net::InputBuffer input(0);
  std::string output;
  for (net::NextAction next = net::NextAction::read_input; next != net::NextAction::close;) {
    if (next == net::NextAction::wait_for_wake) woken.acquire();
    if (next == net::NextAction::read_input) {
      if (bytes.empty()) break;
      // Reallocates for each chunk, so that ASan detects any dangling view of the old buffer.
      const std::size_t size = std::min(chunk_size, bytes.size());
      input.reallocate(input.size() + size);
      input.commit(bytes.copy(input.prepare_write().data(), size));
      bytes.remove_prefix(size);
    }
    next = session.process_input(input, output);
  }
  return output;
}

}  // namespace bloomsrv::testing
