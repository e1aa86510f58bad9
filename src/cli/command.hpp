#pragma once

#include <functional>
#include <string>

#include "server/options.hpp"

namespace CLI {
class App;
}

// Each declare_* function adds one subcommand to `app`, and sets `selected_action` during parsing
// if the command line names that subcommand.
namespace bloomsrv::cli {

/// The code to run for the parsed command line.
struct Action {
  /// Returns the exit code. Throws std::exception with one line for the user.
  std::function<int(Options& options)> run;
  /// Whether the server's flags and variables are read into `options` first.
  bool uses_options = true;
};

void declare_copy(CLI::App& app, Action& selected_action);
void declare_dedupe(CLI::App& app, Action& selected_action);
void declare_freeze(CLI::App& app, Action& selected_action);
void declare_grep(CLI::App& app, Action& selected_action);
void declare_info(CLI::App& app, Action& selected_action);
void declare_load(CLI::App& app, Action& selected_action);
void declare_remove(CLI::App& app, Action& selected_action);
void declare_health(CLI::App& app, Action& selected_action);
void declare_plan(CLI::App& app, Action& selected_action);
void declare_source(CLI::App& app, Action& selected_action);
void declare_verify(CLI::App& app, Action& selected_action);

/// The default action. Serves until SIGTERM or SIGINT, and returns the exit code.
int run_server(Options& options);

/// Prints `text` and returns 0. Throws std::system_error if standard output fails, unless the cause
/// is that its reader has exited.
int print_text(std::string_view text);

/// Returns "--item-count" for the `name` "item_count".
std::string format_flag_name(std::string_view name);

/// Parses the arguments and the BLOOMSRV_ variables, which have lower precedence, and runs the
/// selected action. Returns the exit code. Throws std::exception with a one-line message that names
/// the flag or the variable.
int run_command_line(int argc, const char* const* argv);

/// Returns the exit code for an error: 2 for grep, whose 1 means no match, and otherwise 1.
inline int get_failure_exit_code(int argc, const char* const* argv) {
  return argc > 1 && std::string_view(argv[1]) == "grep" ? 2 : 1;
}

}  // namespace bloomsrv::cli
