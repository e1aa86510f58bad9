#include "operations/identity.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/string_generator.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <random>

namespace bloomsrv::engine {
namespace {

FilterId to_id(const boost::uuids::uuid& uuid) {
  FilterId id;
  std::copy(uuid.begin(), uuid.end(), id.begin());
  return id;
}

}  // namespace

FilterId make_random_id() {
  thread_local boost::uuids::random_generator_mt19937 generate;
  return to_id(generate());
}

FilterId make_sequential_id() {
  thread_local std::uint64_t counter = make_random_seed();
  FilterId id = make_random_id();
  boost::endian::store_big_u48(id.data(), ++counter);
  return id;
}

std::string format_id(const FilterId& id) {
  boost::uuids::uuid uuid{};
  std::copy(id.begin(), id.end(), uuid.begin());
  return to_string(uuid);
}

std::optional<FilterId> parse_id(std::string_view text) {
  try {
    return to_id(boost::uuids::string_generator()(text.begin(), text.end()));
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

std::uint64_t make_random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace bloomsrv::engine
