#include "resp/parser.hpp"

#include <boost/endian/conversion.hpp>
#include <cassert>
#include <cstring>
#include <utility>

#include "engine/working_memory_limits.hpp"
#include "resp/inline_command.hpp"

namespace bloomsrv::resp {
namespace {

constexpr std::size_t max_inline_bytes = 64 << 10;
// The shortest encoding of an argument: "$0" and two CRLFs.
constexpr std::size_t min_argument_bytes = 6;
// Enough for the options that come before a command's items.
constexpr std::size_t arguments_before_tail = 64;

[[noreturn]] void throw_command_too_large() {
  throw ProtocolError{"a command exceeds the limit of 32 MiB"};
}

/// Parses a line such as "$21" into `length`. Returns the position after the line, or null if the
/// input is incomplete.
[[gnu::always_inline]] inline const char* parse_length(const char* position, const char* end,
                                                       char marker, std::size_t& length) {
  const auto is_digit = [](char byte) { return static_cast<unsigned>(byte - '0') < 10; };
  if (position == end) return nullptr;
  if (*position != marker) throw ProtocolError{"expected '$' before each argument of a command"};
  const char* const digits = ++position;
  for (length = 0; position != end && is_digit(*position); ++position) {
    length = 10 * length + (*position - '0');
    if (position - digits > 9) throw_command_too_large();
  }
  if (position == end || (*position == '\r' && position + 1 == end)) return nullptr;
  if (position == digits || position[0] != '\r' || position[1] != '\n') {
    throw ProtocolError{marker == '$' ? "invalid bulk length" : "invalid multibulk length"};
  }
  return position + 2;
}

/// Fast path that consumes the arguments after `argument` for as long as they have the same
/// `header`, as fixed-length ids do. No iteration depends on a length that the previous one parsed.
/// Returns the position after the last argument consumed.
template <typename Consumer>
const char* scan_equal_length_arguments(const char* header, const char* argument, std::size_t size,
                                        const char* end, std::size_t& remaining_count,
                                        Consumer consume) {
  const std::size_t header_size = argument - header;
  const std::size_t stride = header_size + size + 2;
  const char* position = header + stride;
  if (header_size >= 8 || stride < 8) return position;
  const auto load_u64 = [](const char* bytes) {
    return boost::endian::load_little_u64(reinterpret_cast<const unsigned char*>(bytes));
  };
  const std::uint64_t mask = (std::uint64_t{1} << 8 * header_size) - 1;
  const std::uint64_t expected_header = load_u64(header) & mask;
  for (; remaining_count != 0 && end - position >= static_cast<std::ptrdiff_t>(stride);
       position += stride, --remaining_count) {
    if ((load_u64(position) & mask) != expected_header ||
        std::memcmp(position + stride - 2, "\r\n", 2) != 0)
      break;
    consume(position + header_size, size);
  }
  return position;
}

std::size_t parse_inline(std::string_view input, items::ItemList& items) {
  const std::size_t end = input.substr(0, max_inline_bytes).find('\n');
  if (end != std::string_view::npos) {
    split_inline_command(input.substr(0, end), items);
    return end + 1;
  }
  if (input.size() < max_inline_bytes) return 0;
  throw ProtocolError{"an inline command exceeds the limit of 64 KiB"};
}

}  // namespace

/// Calls `consume(data, size)` for each complete argument, resuming at `scanned_bytes_`. Returns
/// true at the end of the command.
template <typename Consumer>
bool Parser::scan_array(std::string_view input, Consumer consume) {
  const char* const start = input.data();
  const char* const end = start + input.size();
  const char* position = start + scanned_bytes_;
  std::size_t remaining_count = remaining_arguments_;
  if (scanned_bytes_ == 0) {
    position = parse_length(position, end, '*', remaining_count);
    if (position == nullptr) return false;
    if (remaining_count > engine::max_request_bytes / min_argument_bytes) throw_command_too_large();
    max_argument_size = 0;
  }
  // If the fast path stops several times, the lengths vary, and it would only cause branch
  // mispredictions.
  for (int fast_path_attempts = remaining_count > 16 ? 8 : 0; remaining_count != 0;) {
    std::size_t size = 0;
    const char* const argument = parse_length(position, end, '$', size);
    if (argument == nullptr) break;
    if (argument - start + size + 2 > engine::max_request_bytes) throw_command_too_large();
    if (static_cast<std::size_t>(end - argument) < size + 2) break;
    if (argument[size] != '\r' || argument[size + 1] != '\n') {
      throw ProtocolError{"an argument is longer than its length says"};
    }
    consume(argument, size);
    max_argument_size = std::max(max_argument_size, size);
    --remaining_count;
    position =
        fast_path_attempts-- > 0
            ? scan_equal_length_arguments(position, argument, size,
                                          start + std::min(input.size(), engine::max_request_bytes),
                                          remaining_count, consume)
            : argument + size + 2;
  }
  scanned_bytes_ = position - start;
  remaining_arguments_ = remaining_count;
  return remaining_count == 0;
}

void ArgumentTail::take_arguments(std::size_t max_count, items::ItemList& items) {
  const char* position = bytes.data();
  for (max_count = std::min(max_count, argument_count), argument_count -= max_count; max_count != 0;
       --max_count) {
    std::size_t size = 0;
    const char* const argument = parse_length(position, bytes.end(), '$', size);
    assert(argument != nullptr);
    items.get_all().emplace_back(argument, size);
    position = argument + size + 2;
  }
  bytes = {position, bytes.end()};
}

std::size_t Parser::parse(std::string_view input, items::ItemList& items) {
  tail = {};
  if (!input.starts_with('*')) {
    max_argument_size = 0;
    return parse_inline(input, items);
  }
  std::size_t count = 0;
  const char* const first_argument = parse_length(input.begin(), input.end(), '*', count);
  if (scanned_bytes_ != 0 || count > max_arguments) {
    if (!scan_array(input, [](const char*, std::size_t) {})) return 0;
    const std::size_t size = std::exchange(scanned_bytes_, 0);
    if (count > max_arguments) {
      tail = {{first_argument, input.data() + size}, count};
      tail.take_arguments(arguments_before_tail, items);
      return size;
    }
  }
  std::vector<std::string_view>& arguments = items.get_all();
  if (scan_array(input, [&](const char* argument, std::size_t size) {
        arguments.emplace_back(argument, size);
      })) {
    return std::exchange(scanned_bytes_, 0);
  }
  items.drop_unclaimed();
  return 0;
}

}  // namespace bloomsrv::resp
