// Three replicas behind HAProxy, on a primary with a synchronous standby, under injected faults.
// BLOOMSRV_TEST_SECONDS sets the duration, and BLOOMSRV_TEST_SEED the random seed.

#include <fmt/format.h>

#include <csignal>
#include <deque>
#include <iostream>
#include <set>

#include "cluster/history_client.hpp"
#include "support/build.hpp"
#include "support/database.hpp"
#include "support/delay_proxy.hpp"
#include "support/replica.hpp"

namespace bloomsrv::testing {
namespace {

using namespace std::chrono_literals;
using std::this_thread::sleep_for;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(History, CheckerDetectsEachViolationKind) {
  EXPECT_THAT(find_violations({{1, Observation::first_write, 0, 5},
                               {1, Observation::read_false, 4, 9},
                               {1, Observation::read_true, 1, 2},
                               {2, Observation::unknown_write, 0, 1},
                               {2, Observation::read_false, 2, 3},
                               {2, Observation::read_true, 4, 5}}),
              IsEmpty());
  EXPECT_THAT(find_violations(
                  {{1, Observation::acknowledged_write, 0, 5}, {1, Observation::read_false, 6, 7}}),
              ElementsAre(HasSubstr("denied")));
  EXPECT_THAT(
      find_violations({{1, Observation::first_write, 0, 5}, {1, Observation::first_write, 1, 4}}),
      ::testing::Contains(HasSubstr("twice")));
  EXPECT_THAT(find_violations({{1, Observation::read_true, 0, 1}}),
              ElementsAre(HasSubstr("before")));
  EXPECT_THAT(find_violations({{1, Observation::read_true, 0, 1, false}}), IsEmpty());
}

class Chaos : public ::testing::Test {
 protected:
  void SetUp() override {
    primary_->require_standby();
    static_cast<void>(primary_->get_application_url());
    for (const char* memory : {"64MB", "1GB", "1GB"}) {
      const std::uint16_t first = proxies_.emplace_back(standby_->get_port()).get_port();
      const std::uint16_t second = proxies_.emplace_back(primary_->get_port()).get_port();
      replicas.emplace_back(
          fmt::format("postgresql://app@127.0.0.1:{},127.0.0.1:{}/postgres", first, second),
          std::vector<std::string>{"--snapshot-after=50kB", "--max-memory", memory});
      ASSERT_TRUE(replicas.back().wait_for_readiness_status(200));
    }
    ASSERT_EQ(
        replicas[1].send_request("PUT", "/filters/union", HistoryClient::mergeable_settings).status,
        201);
    Client rest(replicas[1].port);
    Client redis(replicas[1].resp_port);
    for (const FilterFixture& fixture : HistoryClient::get_shared_filters())
      install_fixture(fixture, fixture.name, rest, redis);
    start_balancer();
  }

  void start_balancer() {
    std::string config =
        "global\n maxconn 200\ndefaults\n timeout connect 1s\n timeout client 1m\n timeout server "
        "15s\n"
        " balance roundrobin\n option httpchk GET /readyz\n default-server check inter 200ms fall "
        "1 rise 1\n";
    for (const bool is_rest : {true, false}) {
      config += fmt::format("listen {0}\n mode {0}\n bind 127.0.0.1:{1}\n",
                            is_rest ? "http" : "tcp", is_rest ? port : resp_port);
      for (const Replica& replica : replicas) {
        config += fmt::format(" server r{0} 127.0.0.1:{1} port {0}\n", replica.port,
                              is_rest ? replica.port : replica.resp_port);
      }
    }
    write_file(scratch_ / "haproxy.cfg", config);
    balancer_.emplace(
        std::vector<std::string>{"/usr/sbin/haproxy", "-db", "-f", scratch_ / "haproxy.cfg"});
    ASSERT_TRUE(wait_until([&] { return close(connect_to(resp_port)) == 0; }))
        << balancer_->read_stderr();
  }

  void kill_replicas(std::size_t first, std::size_t count) {
    for (std::size_t i = first; i < first + count; ++i) {
      EXPECT_EQ(replicas[i].process->wait(SIGKILL), 128 + SIGKILL)
          << replicas[i].process->read_stderr();
    }
    for (std::size_t i = first; i < first + count; ++i) replicas[i].start();
  }

  void pause_replica(std::size_t index, std::chrono::milliseconds duration) {
    kill(replicas[index].process->get_pid(), SIGSTOP);
    sleep_for(duration);
    kill(replicas[index].process->get_pid(), SIGCONT);
  }

  /// Changes the round-trip time of a random proxy every 100 ms, until `stop` is requested.
  void vary_delays(const std::stop_token& stop, unsigned seed) {
    constexpr std::array round_trips{0ms, 0ms, 0ms, 2ms, 5ms, 20ms};
    for (std::mt19937 random(seed); !stop.stop_requested(); sleep_for(100ms)) {
      proxies_[random() % proxies_.size()].set_round_trip(
          round_trips[random() % round_trips.size()]);
    }
    for (DelayProxy& proxy : proxies_) proxy.set_round_trip(0ms);
  }

  void terminate_connections() {
    for (int i = 0; i < 5; ++i, sleep_for(50ms)) {
      primary_->execute(
          "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE "
          "'bloomsrv%'");
    }
  }

  /// The new primary commits nothing until it has a standby of its own.
  void fail_over() {
    const std::uint16_t old_primary_port = primary_->get_port();
    // With a stalled standby, the primary dies with commits that were never replicated.
    const pid_t receiver = std::stoi(standby_->query_value("SELECT pid FROM pg_stat_wal_receiver"));
    kill(receiver, SIGSTOP);
    sleep_for(100ms);
    primary_ = std::move(standby_);
    kill(receiver, SIGTERM);
    kill(receiver, SIGCONT);
    primary_->execute("ALTER SYSTEM SET synchronous_standby_names = '*'");
    primary_->execute("SELECT pg_reload_conf()");
    primary_->promote();
    standby_ = std::make_unique<Database>(settings_, primary_.get(), old_primary_port);
    primary_->require_standby();
  }

  /// Temporarily makes the filters exceed the first replica's --max-memory.
  void exceed_small_replica_memory() {
    kill_replicas(1, 1);
    ASSERT_TRUE(replicas[1].wait_for_readiness_status(200));
    ASSERT_TRUE(wait_until([&] {
      return replicas[1]
                 .send_request("PUT", "/filters/ballast", R"({"item_count":5e7,"hash_count":10})")
                 .status < 300;
    }));
    EXPECT_TRUE(replicas[0].wait_for_readiness_status(503));
    sleep_for(300ms);
    ASSERT_TRUE(wait_until(
        [&] { return replicas[1].send_request("DELETE", "/filters/ballast").status < 500; }));
    ASSERT_TRUE(wait_until([&] {
      Client redis(replicas[1].resp_port);
      redis.send("SAVE\r\n");
      return redis.receive_reply() == "+OK";
    }));
  }

  const std::uint16_t port = find_free_port();
  const std::uint16_t resp_port = find_free_port();

 private:
  TempDir scratch_;
  const std::vector<std::string> settings_{"fsync=off", "wal_keep_size=256MB"};
  std::unique_ptr<Database> primary_ = std::make_unique<Database>(settings_);
  std::unique_ptr<Database> standby_ = std::make_unique<Database>(settings_, primary_.get());
  std::deque<DelayProxy> proxies_;
  std::optional<Process> balancer_;

 protected:
  std::deque<Replica> replicas;
};

/// Writes facts, half of them recent ones that other clients also write, and reads back each
/// acknowledged write.
void run_client(HistoryClient& client, std::atomic<std::uint64_t>& fact_count,
                const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const bool is_own = client.random() % 2 == 0;
    const std::uint64_t fact = is_own ? fact_count++ : fact_count - client.random() % 4;
    if (!is_own && HistoryClient::is_private(fact)) continue;
    if (!is_own) client.read(fact);
    if (client.write(fact) == Observation::unknown_write) {
      sleep_for(20ms);
    } else {
      for (int i = 0; i < 2; ++i) client.read(fact);
    }
  }
}

/// Returns the stats and export hash of each shared filter. A window's export depends on the time,
/// and is omitted.
CatalogState get_shared_state(const Replica& replica) {
  CatalogState state;
  for (const FilterFixture& fixture : HistoryClient::get_shared_filters()) {
    const std::string path = "/filters/" + fixture.name;
    state[path] = replica.send_request("GET", path).body;
    if (fixture.settings.kind != Kind::window)
      state[path] +=
          std::to_string(hash_item(replica.send_request("GET", path + "/export").body, 0).low);
  }
  return state;
}

TEST_F(Chaos, HistoryStaysConsistentUnderFaults) {
  std::mt19937 random(get_env_number("BLOOMSRV_TEST_SEED", 1));
  std::deque<HistoryClient> history_clients;
  // Clients that bypass the balancer also reach unready replicas.
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    history_clients.emplace_back(port, resp_port, random());
    history_clients.emplace_back(replicas[i].port, replicas[(i + 1) % replicas.size()].resp_port,
                                 random());
  }
  std::atomic<std::uint64_t> fact_count = 8;
  std::vector<std::jthread> threads;
  threads.reserve(history_clients.size() + 1);
  for (HistoryClient& client : history_clients) {
    threads.emplace_back(
        [&](const std::stop_token& stop) { run_client(client, fact_count, stop); });
  }

  threads.emplace_back(
      [this, seed = random()](const std::stop_token& stop) { vary_delays(stop, seed); });

  std::vector<std::function<void()>> faults{
      [&] { kill_replicas(random() % 3, 1); },    [&] { kill_replicas(0, 3); },
      [&] { pause_replica(random() % 3, 30ms); }, [&] { pause_replica(random() % 3, 2500ms); },
      [&] { terminate_connections(); },           [&] { fail_over(); },
      [&] { exceed_small_replica_memory(); }};
  const auto end = std::chrono::steady_clock::now() +
                   std::chrono::seconds(get_env_number("BLOOMSRV_TEST_SECONDS", 0));
  int round_count = 0;
  do {
    std::shuffle(faults.begin(), faults.end(), random);
    for (const auto& fault : faults) {
      const std::uint64_t target_count = fact_count + 100;
      ASSERT_TRUE(wait_until([&] { return fact_count > target_count; }));
      fault();
      for (const Replica& replica : replicas)
        ASSERT_TRUE(replica.wait_for_readiness_status(200)) << replica.process->read_stderr();
    }
    ++round_count;
  } while (std::chrono::steady_clock::now() < end);
  threads.clear();

  std::vector<Event> history;
  for (const HistoryClient& client : history_clients)
    history.insert(history.end(), client.history.begin(), client.history.end());
  std::set<std::uint64_t> acknowledged;
  std::set<HistoryClient::Kind> kinds;
  std::set<std::string> filters;
  for (const Event& event : history) {
    if (event.observation > Observation::acknowledged_write) continue;
    acknowledged.insert(event.fact_id);
    kinds.insert(HistoryClient::get_kind(event.fact_id));
    if (const FilterFixture* const fixture = HistoryClient::find_fixture(event.fact_id))
      filters.insert(fixture->name);
  }
  const std::vector<std::string> violations = find_violations(history);
  std::cout << fmt::format(
      "{} rounds of faults, {} calls, {} unsure, {} facts acknowledged, {} violations\n",
      round_count, history.size(),
      std::ranges::count(history, Observation::unknown_write, &Event::observation),
      acknowledged.size(), violations.size());
  EXPECT_THAT(violations, IsEmpty());
  EXPECT_EQ(kinds.size(), HistoryClient::kind_count);
  EXPECT_EQ(filters.size(), HistoryClient::get_shared_filters().size());

  kill_replicas(0, 1);
  for (const Replica& replica : replicas) {
    ASSERT_TRUE(replica.wait_for_readiness_status(200));
    HistoryClient verifier(replica.port, replica.resp_port, 0);
    for (const std::uint64_t fact : acknowledged)
      ASSERT_EQ(verifier.read(fact), Observation::read_true) << fact;
    EXPECT_THAT(replica.process->read_stderr(), Not(HasSubstr("rewritten")));
  }
  // Replica 0 has just been reloaded from the database. The others applied the mutations live.
  for (const std::size_t other : {1, 2})
    EXPECT_EQ(get_shared_state(replicas[other]), get_shared_state(replicas[0]));
}

}  // namespace
}  // namespace bloomsrv::testing
