#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/io/item_input.hpp"
#include "cli/io/target.hpp"

// Options that the filter subcommands share.
namespace bloomsrv::cli {

/// The arguments of a subcommand that reads items.
struct ItemCommand {
  /// Opens `files`. Throws if a file is not readable or an option in `read_options` is invalid.
  [[nodiscard]] ItemInput open_input(bool accepts_any_line = false) const;
  /// Parses `read_options`, and throws std::invalid_argument if one is invalid.
  [[nodiscard]] items::ReadOptions parse_read_options() const;

  /// Returns the item type of a new filter. In order of precedence, that is --item-type, the type
  /// of the `replaced_filter`, and the type that --format or --encoding implies.
  [[nodiscard]] ItemType choose_item_type(
      const std::optional<http::Json>& replaced_filter = std::nullopt) const;
  /// Returns the item type of `filter`, or of a new filter if there is none. Throws if --item-type
  /// contradicts `filter`.
  [[nodiscard]] ItemType resolve_item_type(const std::optional<http::Json>& filter) const;

  Location target;
  std::vector<std::string> files;
  /// The items::ReadOptions that were given, by parameter name.
  std::map<std::string, std::string> read_options;
  std::optional<ItemType> item_type;
};

/// The arguments of a subcommand that can also create a filter.
struct BuildCommand : ItemCommand {
  bool replace = false;
  bool force = false;
  /// The fields of a create request that were given as options.
  http::Json explicit_settings = http::Json::object();
};

/// Adds a subcommand whose help ends with `example`, and whose action is `run`. Its TLS options are
/// parsed into `location`, which `run` must keep alive.
CLI::App& declare_client_command(CLI::App& app, Action& selected_action, const std::string& name,
                                 const std::string& summary, const std::string& example,
                                 Location& location, std::function<int()> run);
/// Like `declare_client_command`, and adds --token-file.
CLI::App& declare_filter_command(CLI::App& app, Action& selected_action, const std::string& name,
                                 const std::string& summary, const std::string& example,
                                 Location& target, std::function<int()> run);
/// Adds the positional argument TARGET.
void declare_target(CLI::App& command, Location& target);
/// An option that takes a value. `name` has an underscore for each hyphen of the flag.
struct ValueOption {
  const char* name;
  const char* value_name;
  const char* help;
};
/// Adds `options`, whose values are parsed into `build.explicit_settings`.
void declare_settings(CLI::App& command, BuildCommand& build,
                      std::initializer_list<ValueOption> options);
/// Adds --item-type.
void declare_item_type(CLI::App& command, ItemCommand& options);
/// Adds the positional FILE arguments and the options for reading them.
void declare_input(CLI::App& command, ItemCommand& options);

}  // namespace bloomsrv::cli
