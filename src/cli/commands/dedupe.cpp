#include <CLI/App.hpp>
#include <algorithm>

#include "cli/commands/item_command.hpp"
#include "cli/commands/remote_dedupe.hpp"
#include "cli/io/delivery_tracker.hpp"
#include "cli/io/interruption.hpp"
#include "cli/io/item_transfer.hpp"
#include "cli/io/output.hpp"

namespace bloomsrv::cli {
namespace {

using std::chrono::steady_clock;

// The interval at which a filter file is saved during unbounded input.
constexpr std::chrono::seconds save_interval{30};

struct DedupeCommand : ItemCommand {
  unsigned lease_seconds = 30;
};

/// Prints each row that has a new item. A valid row with no item, such as a header, is printed too.
void print_new_rows(const InputChunk& chunk) {
  thread_local std::string text;
  text.clear();
  std::span<const Answer> added = chunk.answers;
  for (const items::Row& row : chunk.rows) {
    if (row.item_count == 0 ? !row.is_invalid
                            : std::ranges::contains(added.first(row.item_count), 1)) {
      text += row.text;
      if (!row.text.ends_with('\n')) text += '\n';
    }
    added = added.subspan(row.item_count);
  }
  write_output(text);
}

/// Prints the new rows of `input`, with a filter in this process's memory. Calls `save_filter` only
/// when the rows of all the filter's items have been printed.
void dedupe_locally(ItemInput& input, Target& target, const std::function<void()>& save_filter) {
  auto next_save = steady_clock::now() + save_interval;
  ItemTransfer transfer(input, target, ItemOperation::add);
  transfer.shows_progress = is_stdout_a_file();
  transfer.on_answers = [&](const InputChunk& chunk) {
    print_new_rows(chunk);
    if (!chunk.is_followed_by_pause || steady_clock::now() < next_save) return;
    save_filter();
    next_save = steady_clock::now() + save_interval;
  };
  try {
    transfer.run();
  } catch (const Interrupted&) {
    save_filter();
    throw;
  }
  save_filter();
}

int run_dedupe(const DedupeCommand& command) {
  ItemInput input = command.open_input(true);
  const bool has_filter_option = !command.target.url_or_path.empty();
  std::unique_ptr<Target> target =
      has_filter_option ? open_target(command.target, true) : std::make_unique<MemoryTarget>();
  const std::optional<http::Json> filter = target->describe_filter();
  if (filter) reject_frozen_filter(*filter);
  if (filter && filter->value("counting", false))
    throw std::runtime_error("a counting filter takes every item as new, so it cannot dedupe");
  const ItemType item_type = command.resolve_item_type(filter);
  input.set_item_type(item_type);
  if (!filter) {
    // A false positive drops a line, so the rate allows about one in 10^12 lines.
    http::Json settings{{"item_count", 1'000'000}, {"false_positive_rate", 1e-12}};
    settings.update(make_item_type_fields(item_type));
    target->create_filter(settings);
  }

  if (command.target.is_url()) {
    target.reset();
    dedupe_with_claims(input, command.target, std::chrono::seconds(command.lease_seconds));
    return 0;
  }
  dedupe_locally(input, *target, [&] {
    if (!has_filter_option) return;
    // A later run drops the rows of all saved items.
    DeliveryTracker().wait_until_delivered();
    target->save_changes();
  });
  return 0;
}

}  // namespace

void declare_dedupe(CLI::App& app, Action& selected_action) {
  const auto options = std::make_shared<DedupeCommand>();
  CLI::App& command = declare_filter_command(
      app, selected_action, "dedupe", "Print each line the first time that its item is seen",
      "tail -f access.log | bloomsrv dedupe --column 1 --delimiter space", options->target,
      [options] { return run_dedupe(*options); });
  declare_input(command, *options);
  declare_item_type(command, *options);
  command
      .add_option("--filter", options->target.url_or_path,
                  "Remember across runs, in this filter file or at this URL")
      ->type_name("TARGET");
  command
      .add_option("--lease-seconds", options->lease_seconds,
                  "With a URL, how long items stay claimed if the command is killed (30)")
      ->type_name("SECONDS")
      ->check(CLI::Range(1, 86'400).description(""));
}

}  // namespace bloomsrv::cli
