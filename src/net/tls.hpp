#pragma once

#include <memory>
#include <string>

#include "util/mutex.hpp"

namespace boost::asio::ssl {
class context;
}

namespace bloomsrv::net {

/// The server's certificate and key, from PEM files. Thread-safe.
class Tls {
 public:
  /// Empty paths disable TLS. Throws as `reload` does.
  explicit Tls(std::string certificate_path = {}, std::string key_path = {});

  /// Rereads the files, which affects only new connections. On failure, throws std::runtime_error
  /// and keeps the current context.
  void reload();

  /// Returns null if TLS is disabled.
  [[nodiscard]] std::shared_ptr<boost::asio::ssl::context> get_context() const;

 private:
  const std::string certificate_path_;
  const std::string key_path_;
  mutable Mutex mutex_;
  std::shared_ptr<boost::asio::ssl::context> context_ GUARDED_BY(mutex_);
};

}  // namespace bloomsrv::net
