#include <CLI/App.hpp>

#include "cli/command.hpp"
#include "server/database.hpp"

namespace bloomsrv::cli {

void declare_source(CLI::App& app, Action& selected_action) {
  CLI::App& source = *app.add_subcommand("source", "Mutation the triggers on the --source-table");
  source.fallthrough()->require_subcommand(1);
  source.add_subcommand("install", "Create the trigger of each --source-column");
  source.add_subcommand("uninstall", "Remove the trigger of each --source-column");
  source.add_flag("--print")->description("Show the SQL, and do not run it");
  source.callback([&] {
    selected_action = {[&source](const Options& options) {
      if (options.source.url.empty()) throw std::invalid_argument("--source-url is required");
      return print_text(
          update_triggers(options, source.got_subcommand("install"), source.count("--print") != 0));
    }};
  });
}

}  // namespace bloomsrv::cli
