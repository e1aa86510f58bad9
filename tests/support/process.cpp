#include "support/process.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <random>
#include <sstream>
#include <thread>
#include <utility>

namespace bloomsrv::testing {
namespace {

sockaddr_in make_loopback_address(std::uint16_t port) {
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
}

}  // namespace

TempDir::TempDir() {
  std::string name = std::filesystem::temp_directory_path() / "bloomsrv-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_file(const std::string& path, const std::string& bytes) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

Process::Process(const std::vector<std::string>& command) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (const std::string& word : command) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  int pipe_fds[2];
  if (pipe2(pipe_fds, O_CLOEXEC) != 0) throw std::runtime_error("cannot create a pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe_fds[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (scratch_ / "stderr").c_str(),
                                   O_WRONLY | O_CREAT, 0600);
  const int error = posix_spawnp(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(pipe_fds[1]);
  stdout_fd_ = pipe_fds[0];
  if (error != 0) throw std::system_error(error, std::generic_category(), command[0]);
}

Process::~Process() {
  if (pid_ != 0 && kill(pid_, SIGKILL) == 0) reap();
  close(stdout_fd_);
}

std::string Process::read_output(char delimiter) {
  std::string text;
  for (char byte = 0; read(stdout_fd_, &byte, 1) == 1 && byte != delimiter;) text += byte;
  return text;
}

std::uint16_t Process::wait_for_port() {
  const std::string line = read_output();
  if (!line.starts_with("Bloom Daemon listening on ")) throw std::runtime_error(read_stderr());
  return std::stoi(line.substr(line.rfind(':') + 1));
}

std::uint16_t Process::get_resp_port() const {
  const std::string log = read_stderr();
  return std::stoi(log.substr(log.find(':', log.find("Redis protocol on")) + 1));
}

int Process::wait(int signal) {
  if (pid_ == 0) throw std::logic_error("the process has already ended");
  if (signal != 0) kill(pid_, signal);
  int status = 0;
  waitpid(pid_, &status, 0);
  pid_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void Process::reap() noexcept { waitpid(std::exchange(pid_, 0), nullptr, 0); }

std::uint64_t Process::get_memory_bytes(const std::string& field) const {
  const std::string status = read_file("/proc/" + std::to_string(pid_) + "/status");
  return 1024 * std::stoull(status.substr(status.find(field + ":") + field.size() + 1));
}

std::string run_program(const std::vector<std::string>& command) {
  Process process(command);
  std::string output = process.read_output('\0');
  if (process.wait() != 0)
    throw std::runtime_error(command[0] + " failed: " + output + process.read_stderr());
  return output;
}

std::string compress_with(const std::string& program, const std::string& bytes) {
  const TempDir directory;
  write_file(directory / "plain", bytes);
  run_program(
      {"sh", "-c", R"("$0" < "$1" > "$2")", program, directory / "plain", directory / "packed"});
  return read_file(directory / "packed");
}

void make_certificate(const std::string& path, const std::string& key_path) {
  run_program({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
               "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-out",
               path, "-keyout", key_path});
}

bool wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

void wait_until_or_throw(const std::function<bool()>& condition) {
  if (!wait_until(condition)) throw std::runtime_error("condition not met within the 60 s timeout");
}

int connect_to(std::uint16_t port) {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address = make_loopback_address(port);
  if (connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    close(fd);
    return -1;
  }
  const int on = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

std::uint16_t find_free_port() {
  // Stays below the kernel's ephemeral range, so that the port remains free while its server
  // restarts.
  static std::atomic<unsigned> next = std::random_device()();
  for (int attempt = 0; attempt < 1000; ++attempt) {
    const std::uint16_t port = 10'000 + next++ % 22'000;
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const sockaddr_in address = make_loopback_address(port);
    const bool is_free = bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    close(fd);
    if (is_free) return port;
  }
  throw std::runtime_error("no free port in [10000, 32000) after 1000 attempts");
}

}  // namespace bloomsrv::testing
