#include <CLI/App.hpp>

#include "cli/command.hpp"
#include "cli/commands/copy/endpoints.hpp"
#include "storage/disk/recovery.hpp"

namespace bloomsrv::cli {

void declare_verify(CLI::App& app, Action& selected_action) {
  CLI::App& verify = *app.add_subcommand(
      "verify",
      "Check a backup or a filter file, or else the --data-dir, which must not be in use");
  verify.add_option("FILE")->type_name("");
  verify.fallthrough()->callback([&] {
    selected_action = {[&verify](const Options& options) {
      return print_text(verify.count("FILE") != 0 ? verify_file(verify["FILE"]->results().front())
                                                  : storage::verify_directory(options.data_dir));
    }};
  });
}

}  // namespace bloomsrv::cli
