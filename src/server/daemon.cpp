#include "server/daemon.hpp"

#include <spdlog/spdlog.h>

#include <format>

#include "engine/memory_store.hpp"
#include "http/session.hpp"
#include "resp/session.hpp"
#include "server/database.hpp"
#include "storage/disk/disk_store.hpp"

namespace bloomsrv::cli {
namespace {

/// Throws if `directory` holds filters, since a replica would not serve them, and would report all
/// their items absent.
void require_no_local_filters(const std::string& directory) {
  const std::size_t count = storage::count_filters(directory);
  if (count == 0) return;
  throw std::runtime_error(std::format(
      "{} (--data-dir) holds {} filters, which --cluster-url would leave unserved. Start without "
      "--cluster-url, move them into the cluster with bloomsrv copy (see docs/cluster.md), and "
      "then move the directory away",
      directory, count));
}

std::unique_ptr<engine::Store> open_store(const Options& options) {
  if (!options.cluster_url.empty()) {
    require_no_local_filters(options.data_dir);
    return join_cluster(options);
  }
  if (options.in_memory) {
    spdlog::info("keeping nothing on disk");
    return std::make_unique<engine::MemoryStore>(options.max_memory, engine::make_random_seed(),
                                                 options.clock);
  }
  try {
    return std::make_unique<storage::DiskStore>(
        storage::open_directory(options.data_dir, storage::Access::write),
        storage::DiskOptions{options.max_memory, options.sync, options.snapshot_after_bytes,
                             options.threads},
        options.clock);
  } catch (const std::system_error& error) {
    throw std::runtime_error(std::format("{} (--data-dir)", error.what()));
  }
}

/// Opens the lookup source and registers its filters in `store`. Returns null without --source-url.
std::unique_ptr<lookup::Source> attach_source(const Options& options, engine::Store& store) {
  if (options.source.url.empty()) return nullptr;
  std::unique_ptr<lookup::Source> source = open_source(options, store);
  for (engine::ReadOnlyFilter& filter : source->get_read_only_filters()) {
    if (store.get_catalog().get_registry().find(filter.name)) {
      throw std::runtime_error(std::format(
          "a stored filter is already called '{}'; start without --source-url and rename it",
          filter.name));
    }
    store.register_read_only_filter(std::move(filter));
  }
  return source;
}

/// Returns the value of Redis's setting appendfsync that corresponds to `options`.
std::string_view get_appendfsync_value(const Options& options) {
  if (options.in_memory) return "";
  return options.sync == storage::SyncPolicy::always ? "always" : "everysec";
}

/// Listens for `Session` connections, and returns the bound address. Errors name `port_option`.
template <typename Session, typename Api>
net::Address start_listener(net::Server& server, const std::string& host, std::uint16_t port,
                            Api& api, const char* port_option) {
  try {
    return server.listen(host, port, [&api](std::function<void()> wake) {
      return std::make_unique<Session>(api, std::move(wake));
    });
  } catch (const std::system_error& error) {
    throw std::runtime_error(std::format("cannot listen on {} (--host) port {} ({}): {}", host,
                                         port, port_option, error.code().message()));
  }
}

}  // namespace

Daemon::Daemon(const Options& options)
    : tokens_(options.token, options.read_token, options.access_file),
      tls_(options.tls_cert, options.tls_key),
      server_(options.threads, options.limits, tls_),
      store_(open_store(options)),
      source_(attach_source(options, *store_)),
      metrics_{*store_,
               server_.get_status(),
               source_.get(),
               {&http::get_route_counters(), &resp::get_command_counters()}},
      http_api_{*store_,       tokens_, server_.get_status(),  metrics_,
                source_.get(), {},      options.compat_replies},
      resp_api_{*store_, tokens_, get_appendfsync_value(options), options.bloom_defaults,
                options.redisbloom_layout},
      address_(
          start_listener<http::Session>(server_, options.host, options.port, http_api_, "--port")) {
  http::OriginPolicy::AllowList allowed{options.allowed_origins, options.allowed_hosts};
  allowed.hosts.push_back(options.host);
  http_api_.origins = http::OriginPolicy(address_, std::move(allowed), tokens_.is_auth_required());
  url_ = options.format_url(options.host, get_port());
  if (!address_.is_loopback && !tokens_.is_auth_required()) {
    spdlog::warn("there is no --token, so whoever can reach {} can change every filter", url_);
  }
  if (options.resp_port) {
    resp_port_ = start_listener<resp::Session>(server_, options.host, *options.resp_port, resp_api_,
                                               "--resp-port")
                     .port;
    spdlog::info("Redis protocol on {}:{}", options.host, resp_port_);
  }
}

void Daemon::reload_secrets() {
  const auto reload_secret = [](auto& secrets, const char* label) {
    try {
      secrets.reload();
      spdlog::info("reloaded the {}", label);
    } catch (const std::runtime_error& error) {
      spdlog::error("keeping the old {}: {}", label, error.what());
    }
  };
  if (tokens_.is_auth_required()) reload_secret(tokens_, "tokens");
  if (tls_.get_context()) reload_secret(tls_, "certificate");
}

}  // namespace bloomsrv::cli
