#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <deque>
#include <format>
#include <future>
#include <mutex>
#include <nlohmann/json.hpp>
#include <sstream>

#include "support/client.hpp"
#include "support/process.hpp"

namespace bloomsrv::testing {

/// Four consumers deduplicate 20,000 events with claims, two over REST and two over RESP. A fifth
/// of the batches is delivered twice, 2% of the replies are dropped, and a server is killed once.
class StreamExperiment {
 public:
  struct ServerPorts {
    std::uint16_t rest;
    std::uint16_t resp;
  };

  /// `restart_server` kills one of `servers` and starts it again. With `kills_consumers`, some
  /// consumers die while they hold a claim, and their batches are delivered again.
  StreamExperiment(std::vector<ServerPorts> servers, std::function<void()> restart_server,
                   bool kills_consumers)
      : servers_(std::move(servers)), restart_server_(std::move(restart_server)) {
    for (int batch = 0; batch < batch_count; ++batch) {
      queue_.push_back({batch, kills_consumers && batch % 30 == 8});
      // Adjacent deliveries of a batch reach two consumers at the same time.
      if (batch % 5 == 0) queue_.push_back({batch});
    }
  }

  /// Runs the experiment. Expects that the surviving consumers handle each event exactly once, so
  /// that only an event that a killed consumer held can be repeated.
  void run_and_verify() {
    const Response response =
        Client(servers_[0].rest)
            .send_request("PUT", "/filters/events",
                          R"({"item_count":20000,"false_positive_rate":1e-12})");
    ASSERT_EQ(response.status, 201) << response.body;
    std::vector<std::future<void>> consumers(4);
    for (std::size_t index = 0; index < consumers.size(); ++index)
      consumers[index] = std::async(std::launch::async, [this, index] { run_consumer(index); });
    for (std::future<void>& consumer : consumers) consumer.get();

    EXPECT_TRUE(has_restarted_.test());
    const auto count_events = [&](auto predicate) {
      return std::ranges::count_if(handled_counts_, predicate);
    };
    EXPECT_EQ(count_events([](int count) { return count == 0; }), 0) << "events never handled";
    EXPECT_EQ(count_events([](int count) { return count > 1; }), 0) << "events handled twice";
  }

 private:
  static constexpr int batch_count = 200;
  static constexpr int batch_size = 100;
  /// A batch that is delivered twice, so that one consumer waits for the other across the restart.
  static constexpr int restart_batch = 100;

  struct Delivery {
    int batch;
    /// The consumer dies before it adds the events, whether or not it has handled them.
    bool kills_consumer = false;
  };

  struct Consumer {
    bool uses_resp;
    std::size_t server_index;
    std::optional<Client> client{};
  };

  std::optional<Delivery> take_delivery() {
    const std::scoped_lock lock(queue_mutex_);
    if (queue_.empty()) return std::nullopt;
    const Delivery delivery = queue_.front();
    queue_.pop_front();
    return delivery;
  }

  void run_consumer(std::size_t index) {
    Consumer consumer{.uses_resp = index % 2 == 1, .server_index = index};
    while (const std::optional delivery = take_delivery()) {
      std::vector<std::string> events;
      events.reserve(batch_size);
      for (int i = 0; i < batch_size; ++i)
        events.push_back(std::to_string(delivery->batch * batch_size + i));
      if (delivery->kills_consumer) {
        abandon_batch(consumer, *delivery, events);
        continue;
      }
      wait_until_or_throw([&] {
        events = consume_events(consumer, delivery->batch, events);
        return events.empty();
      });
    }
  }

  /// Claims `events`, and handles and adds the claimed ones. Returns the busy ones.
  std::vector<std::string> consume_events(Consumer& consumer, int batch,
                                          const std::vector<std::string>& events) {
    // The lease outlasts the test, however slow the restart is.
    const std::vector statuses = claim_events(consumer, events, 3600);
    std::map<std::string, std::vector<std::string>> events_by_status;
    for (std::size_t i = 0; i < events.size(); ++i)
      events_by_status[statuses.at(i)].push_back(events[i]);
    if (const std::vector<std::string>& claimed = events_by_status["claimed"]; !claimed.empty()) {
      if (batch == restart_batch && !has_restarted_.test_and_set()) restart_server_();
      for (const std::string& event : claimed) ++handled_counts_[std::stoi(event)];
      send_with_retries(consumer, {"BF.MADD", "events"}, "POST", "add", claimed);
    }
    return events_by_status["busy"];
  }

  /// To the server, a killed consumer is one that sends neither an add nor a release.
  void abandon_batch(Consumer& consumer, const Delivery& delivery,
                     const std::vector<std::string>& events) {
    EXPECT_EQ(std::ranges::count(claim_events(consumer, events, 1), "claimed"), batch_size);
    consumer.client.reset();
    const std::scoped_lock lock(queue_mutex_);
    queue_.push_back({delivery.batch});
  }

  std::vector<std::string> claim_events(Consumer& consumer, const std::vector<std::string>& events,
                                        int lease_seconds) {
    const std::string id = std::to_string(++claim_count_);
    const std::string reply = send_with_retries(
        consumer, {"BF.CLAIM", "events", id, std::to_string(1000 * lease_seconds)}, "PUT",
        std::format("claims/{}?lease_seconds={}", id, lease_seconds), events);
    if (!consumer.uses_resp) return nlohmann::json::parse(reply).at("status");
    std::vector<std::string> statuses;
    std::istringstream words(reply.substr(reply.find(' ')));
    for (std::string word; words >> word;) statuses.push_back(word.substr(1));
    return statuses;
  }

  /// Sends `events` with `command` or to `path`, and returns the first successful reply that is not
  /// dropped. Each retry goes to the next server.
  std::string send_with_retries(Consumer& consumer, std::vector<std::string> command,
                                std::string_view method, const std::string& path,
                                const std::vector<std::string>& events) {
    command.append_range(events);
    std::string reply;
    const bool has_succeeded = wait_until([&] {
      try {
        const ServerPorts& ports = servers_[consumer.server_index % servers_.size()];
        if (!consumer.client) consumer.client.emplace(consumer.uses_resp ? ports.resp : ports.rest);
        if (consumer.uses_resp) consumer.client->send(format_command(command));
        reply = consumer.uses_resp ? consumer.client->receive_reply()
                                   : consumer.client
                                         ->send_request(method, "/filters/events/" + path,
                                                        nlohmann::json(events).dump(),
                                                        "Content-Type: application/json\r\n")
                                         .body;
        const bool is_error = reply.contains(consumer.uses_resp ? "-" : R"("error")");
        if (!is_error && ++reply_count_ % 50 != 0) return true;
      } catch (const std::runtime_error& error) {
        reply = error.what();
      }
      consumer.client.reset();
      ++consumer.server_index;
      return false;
    });
    if (!has_succeeded) throw std::runtime_error(path + " kept failing: " + reply);
    return reply;
  }

  const std::vector<ServerPorts> servers_;
  const std::function<void()> restart_server_;
  std::mutex queue_mutex_;
  std::deque<Delivery> queue_;
  /// For each event, how often a consumer that was not killed handled it.
  std::vector<std::atomic<int>> handled_counts_ =
      std::vector<std::atomic<int>>(batch_count * batch_size);
  std::atomic<int> claim_count_ = 0;
  std::atomic<int> reply_count_ = 0;
  std::atomic_flag has_restarted_;
};

}  // namespace bloomsrv::testing
