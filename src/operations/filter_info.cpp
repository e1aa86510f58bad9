#include "operations/filter_info.hpp"

namespace bloomsrv::engine {

FilterInfo make_filter_info(const Entry& entry, Describe::Depth depth, Time now) {
  FilterInfo info{entry.id, entry.filter.settings()};
  if (const Time expires_at = entry.expires_at; expires_at != never) {
    info.ttl_ms = std::max<Time>(0, expires_at - now);
  }
  if (depth >= Describe::stats) info.stats = entry.filter.stats();
  if (depth >= Describe::layers) info.layers = entry.filter.layers();
  return info;
}

}  // namespace bloomsrv::engine
