#include "cli/commands/item_command.hpp"
#include "cli/io/output.hpp"

namespace bloomsrv::cli {

void declare_info(CLI::App& app, Action& selected_action) {
  const auto options = std::make_shared<Location>();
  const auto run = [options] {
    return print_json(require_filter(*open_target(*options, false), *options));
  };
  declare_target(declare_filter_command(app, selected_action, "info",
                                        "Print a filter's settings and stats as JSON",
                                        "bloomsrv info blocked.filter", *options, run),
                 *options);
}

}  // namespace bloomsrv::cli
