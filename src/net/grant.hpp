#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace bloomsrv::net {

/// What a route or command requires of its client. The last four are rights in the access file.
enum class Permission : std::uint8_t { none, authenticated, read, write, exports, manage };

/// The name of each right in the access file.
inline constexpr std::array<std::pair<std::string_view, Permission>, 4> right_names{{
    {"read", Permission::read},
    {"write", Permission::write},
    {"export", Permission::exports},
    {"manage", Permission::manage},
}};

/// The permissions of one token. A default-constructed Grant is that of an unauthenticated client.
struct Grant {
  /// Returns a grant with all permissions and no prefix.
  static Grant make_unrestricted(std::string name) { return {std::move(name), "", ~0U}; }

  void add_permission(Permission permission) {
    permission_mask |= 1U << static_cast<unsigned>(permission);
  }
  [[nodiscard]] bool has_permission(Permission permission) const {
    return permission == Permission::none ||
           (permission_mask >> static_cast<unsigned>(permission) & 1) != 0;
  }
  /// Returns the error text for the missing `permission`.
  /// REQUIRES: `permission` is in `right_names`.
  [[nodiscard]] std::string format_denial(Permission permission) const;

  auto operator<=>(const Grant&) const = default;  // NOLINT(modernize-use-nullptr)

  /// The token's name. Empty on a server that has no tokens.
  std::string name{};
  /// The permissions apply to the filter names that start with this prefix.
  std::string prefix{};
  unsigned permission_mask = 0;
};

}  // namespace bloomsrv::net
