#pragma once

#include <atomic>
#include <thread>

#include "support/client.hpp"

namespace bloomsrv::testing {

/// Rebuilds one filter in repeated transactions through the Redis port `writer_port`, while another
/// client looks up its last item through `reader_port`. Returns how many lookups missed the item.
inline int count_lookups_inside_transactions(std::uint16_t writer_port, std::uint16_t reader_port) {
  std::vector<std::string> add{"BF.MADD", "rebuilt"};
  for (int i = 0; i < 2000; ++i) add.push_back("item" + std::to_string(i));
  const std::string transaction = "MULTI\r\nDEL rebuilt\r\n" + format_command(add) + "EXEC\r\n";
  Client writer(writer_port);
  const auto run_transaction = [&] {
    writer.send(transaction);
    for (int reply = 0; reply < 4; ++reply) writer.receive_reply();
  };
  run_transaction();
  std::atomic<bool> is_done = false;
  int miss_count = 0;
  std::jthread reader([&] {
    for (Client client(reader_port); !is_done;) {
      client.send("BF.EXISTS rebuilt " + add.back() + "\r\n");
      miss_count += client.receive_reply() != ":1" ? 1 : 0;
    }
  });
  for (int round = 0; round < 60; ++round) run_transaction();
  is_done = true;
  reader.join();
  return miss_count;
}

}  // namespace bloomsrv::testing
