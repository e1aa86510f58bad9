#include "cli/commands/item_command.hpp"
#include "cli/io/interruption.hpp"
#include "cli/io/item_transfer.hpp"
#include "cli/io/output.hpp"

namespace bloomsrv::cli {
namespace {

int run_remove(const ItemCommand& command) {
  ItemInput input = command.open_input();
  const std::unique_ptr<Target> target = open_target(command.target, true);
  const http::Json filter = require_filter(*target, command.target);
  if (filter.value("kind", "") != "cuckoo")
    throw std::runtime_error("this filter cannot remove items; a filter of the kind cuckoo can");
  input.set_item_type(get_item_type(filter));
  ItemTransfer transfer(input, *target, ItemOperation::remove);
  transfer.is_idempotent = !filter.value("counting", false);
  transfer.run();
  throw_if_interrupted();
  target->save_changes();
  return print_change_summary(transfer.make_summary("removed"));
}

}  // namespace

void declare_remove(CLI::App& app, Action& selected_action) {
  const auto options = std::make_shared<ItemCommand>();
  CLI::App& command = declare_filter_command(
      app, selected_action, "remove", "Take the items of files out of a cuckoo filter",
      "bloomsrv remove http://localhost:3000/filters/usernames closed.csv --column name",
      options->target, [options] { return run_remove(*options); });
  declare_target(command, options->target);
  declare_input(command, *options);
}

}  // namespace bloomsrv::cli
