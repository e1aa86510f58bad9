#include "servers.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <thread>

#include "support/client.hpp"

namespace bloomsrv::bench {

using namespace std::chrono_literals;

namespace {

std::unique_ptr<testing::Process> start_pinned_process(const char* cpus,
                                                       std::vector<std::string> command,
                                                       const std::vector<std::string>& options) {
  command.insert(command.begin(), {"taskset", "-c", cpus});
  command.insert(command.end(), options.begin(), options.end());
  return std::make_unique<testing::Process>(command);
}

Endpoint make_endpoint(const testing::Process& process, std::uint16_t port, std::string_view cpus) {
  return {port, process.get_pid(), cpus != "0"};
}

Server wait_until_listening(std::unique_ptr<testing::Process> process, std::uint16_t port,
                            const char* cpus = "0") {
  for (int attempt = 0; attempt < 500; ++attempt, std::this_thread::sleep_for(10ms)) {
    if (close(testing::connect_to(port)) != 0) continue;
    const Endpoint endpoint = make_endpoint(*process, port, cpus);
    return {std::move(process), endpoint};
  }
  throw std::runtime_error("server did not listen on port " + std::to_string(port) +
                           " within 5 s: " + process->read_stderr());
}

void fill_filter(const Endpoint& server, const RequestTemplate& request_template,
                 std::uint64_t item_count) {
  if (item_count != 0)
    run_load(server,
             {.request_template = request_template, .seconds = 900, .max_items = item_count});
}

}  // namespace

void force_instruction_set(const std::string& name) {
  setenv("BLOOMSRV_INSTRUCTION_SET", name.c_str(), 1);
  // simdjson, which also validates UTF-8, selects its implementation separately.
  if (name != "avx512")
    setenv("SIMDJSON_FORCE_IMPLEMENTATION", name == "avx2" ? "haswell" : "fallback", 1);
}

Server start_bloomsrv(const std::vector<std::string>& options, const char* cpus,
                      const std::string& program) {
  // A --threads flag in `options` overrides BLOOMSRV_THREADS.
  auto process = start_pinned_process(
      cpus, {"env", "BLOOMSRV_THREADS=1", program, "--port=0", "--resp-port=0"}, options);
  const Endpoint rest = make_endpoint(*process, process->wait_for_port(), cpus);
  const Endpoint resp = make_endpoint(*process, process->get_resp_port(), cpus);
  return {std::move(process), rest, resp};
}

Server start_replica(const std::string& database_url, const char* cpus,
                     std::vector<std::string> options) {
  options.insert(options.end(), {"--cluster-url", database_url});
  Server server = start_bloomsrv(options, cpus);
  testing::Client client(server.endpoint.port);
  testing::wait_until_or_throw([&] { return client.send_request("GET", "/readyz").status == 200; });
  return server;
}

testing::Database start_database() {
  return testing::Database({"shared_buffers=1GB", "max_wal_size=8GB", "wal_buffers=64MB"});
}

Server start_redis(const std::vector<std::string>& options, const char* cpus) {
  const std::uint16_t port = testing::find_free_port();
  return wait_until_listening(
      start_pinned_process(cpus,
                           {"redis-server", "--bind", "127.0.0.1", "--port", std::to_string(port),
                            "--save", "", "--loglevel", "warning"},
                           options),
      port, cpus);
}

void pin_to_cpus(std::initializer_list<int> cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) {
    throw std::runtime_error("the benchmark needs CPUs 0 and 1");
  }
}

Server start_nginx(const testing::TempDir& directory) {
  const std::uint16_t port = testing::find_free_port();
  testing::write_file(directory / "nginx.conf", fmt::format(R"(
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
  scgi_temp_path t;
  server {{ listen 127.0.0.1:{}; return 200 "ok"; }}
}})",
                                                            port));
  return wait_until_listening(
      start_pinned_process(
          "0", {"/usr/sbin/nginx", "-e", "stderr", "-p", directory / "", "-c", "nginx.conf"}, {}),
      port);
}

Endpoint find_peer(std::uint16_t port) {
  const std::string info = run_program({"redis-cli", "-p", std::to_string(port), "INFO", "server"});
  const std::string field = "process_id:";
  return {port, std::stoi(info.substr(info.find(field) + field.size()))};
}

void make_filter(const Endpoint& server, const std::string& name, std::uint64_t capacity,
                 std::uint64_t item_count, std::size_t key_size) {
  testing::Client client(server.port, server.uses_tls);
  client.send_request("DELETE", "/filters/" + name);
  client.send_request("PUT", "/filters/" + name,
                      fmt::format(R"({{"item_count":{},"false_positive_rate":0.001}})", capacity));
  fill_filter(server, make_rest_batch("/filters/" + name + "/add", 10'000, false, key_size),
              item_count);
}

void make_resp_filter(const Endpoint& server, const std::string& name, std::uint64_t capacity,
                      std::uint64_t item_count) {
  const std::string port = std::to_string(server.port);
  run_program({"redis-cli", "-p", port, "DEL", name});
  run_program({"redis-cli", "-p", port, "BF.RESERVE", name, "0.001", std::to_string(capacity)});
  fill_filter(server, make_resp_batch("BF.MADD", name, 1000), item_count);
}

void save_snapshot(const Server& server) {
  run_program({"redis-cli", "-e", "-p", std::to_string(server.resp.port), "SAVE"});
}

}  // namespace bloomsrv::bench
