#include <CLI/App.hpp>
#include <algorithm>
#include <format>

#include "cli/commands/item_command.hpp"
#include "cli/io/item_transfer.hpp"
#include "cli/io/output.hpp"
#include "cli/io/target_group.hpp"
#include "core/filter_internals.hpp"
#include "items/item_validation.hpp"

namespace bloomsrv::cli {
namespace {

struct GrepCommand : ItemCommand {
  std::vector<std::string> filters;
  bool invert_match = false;
  bool count_only = false;
  bool with_filter_name = false;
};

void print_diagnostic(std::string_view message) {
  std::fputs(std::format("bloomsrv: {}\n", message).c_str(), stderr);
}

/// Prints and counts the selected rows, and reports the invalid ones.
class RowSelector {
 public:
  RowSelector(const GrepCommand& grep, const TargetGroup& targets, bool reports_invalid_rows)
      : grep_(grep), targets_(targets), reports_invalid_rows_(reports_invalid_rows) {}

  void process_chunk(const InputChunk& chunk) {
    text_.clear();
    std::size_t next_index = 0;
    for (const items::Row& row : chunk.rows) {
      const std::size_t first_index = std::exchange(next_index, next_index + row.item_count);
      bool has_match = false;
      std::optional<std::string_view> invalid_item;
      for (std::size_t i = first_index; i < next_index; ++i) {
        has_match |= chunk.answers[i] == 1;
        has_valid_item_ |= chunk.answers[i] != invalid_answer;
        // A blank line is no error, even if the item type has no empty item.
        if (chunk.answers[i] == invalid_answer && !chunk.items.get_all()[i].empty())
          invalid_item = chunk.items.get_all()[i];
      }
      if (row.is_invalid || (invalid_item && !has_match)) {
        if (reports_invalid_rows_ && !row.is_partial) report_row(chunk, row, invalid_item);
      } else if (has_match != grep_.invert_match) {
        ++selected_count_;
        if (!grep_.count_only) append_row(row, first_index);
      }
    }
    write_output(text_);
  }

  /// Prints the totals, and returns the exit code.
  [[nodiscard]] int finish() const {
    if (grep_.count_only) print_text(std::to_string(selected_count_) + "\n");
    if (invalid_count_ == 0) return selected_count_ != 0 ? 0 : 1;
    print_diagnostic(
        std::format("skipped {} invalid row{}; {}", invalid_count_, invalid_count_ == 1 ? "" : "s",
                    has_valid_item_ ? "--skip-invalid ignores such rows"
                                    : "no row has a valid item, so check --column and --format"));
    return 2;
  }

 private:
  void append_row(const items::Row& row, std::size_t first_index) {
    if (grep_.with_filter_name) {
      std::string_view separator;
      for (std::size_t i = 0; row.item_count != 0 && i < targets_.get_members().size(); ++i) {
        if (std::ranges::contains(
                targets_.get_member_answers(i).subspan(first_index, row.item_count), 1))
          text_.append(std::exchange(separator, ",")).append(targets_.get_members()[i].name);
      }
      text_ += '\t';
    }
    text_ += row.text;
    if (!row.text.ends_with('\n')) text_ += '\n';
  }

  /// `invalid_item` is std::nullopt for a row that the parser rejected.
  void report_row(const InputChunk& chunk, const items::Row& row,
                  std::optional<std::string_view> invalid_item) {
    if (++invalid_count_ > items::max_row_error_count) return;
    // An overlong line's error is in the chunk where it starts, and its row in that where it ends.
    std::string message = std::format("Line {} is too long", row.line_number);
    if (invalid_item) {
      message = items::format_invalid_item(targets_.get_members().front().item_type, *invalid_item,
                                           row.line_number);
    }
    for (const auto& [line_number, error] : chunk.row_errors) {
      if (!invalid_item && line_number == row.line_number) message = error;
    }
    print_diagnostic(std::format("{}: {}", chunk.file_name, message));
  }

  const GrepCommand& grep_;
  const TargetGroup& targets_;
  const bool reports_invalid_rows_;
  std::string text_;
  std::uint64_t selected_count_ = 0;
  std::uint64_t invalid_count_ = 0;
  bool has_valid_item_ = false;
};

int run_grep(GrepCommand grep) {
  if (!grep.target.url_or_path.empty()) {
    // With --filter, every positional argument is a file.
    std::vector<std::string>& list = grep.filters.empty() ? grep.filters : grep.files;
    list.insert(list.begin(), grep.target.url_or_path);
  }
  if (grep.filters.empty()) throw std::invalid_argument("TARGET or --filter is required");
  const items::ReadOptions given_options = grep.parse_read_options();
  grep.read_options["skip_invalid"] = "true";
  ItemInput input = grep.open_input(true);
  std::vector<Location> locations(grep.filters.size(), grep.target);
  for (std::size_t i = 0; i < locations.size(); ++i) locations[i].url_or_path = grep.filters[i];
  const bool is_encoded = !given_options.encoding.is_plain();
  TargetGroup targets(locations, is_encoded);
  // Otherwise the input is read as bytes, and each filter validates what it looks up.
  if (is_encoded && targets.is_all_hex()) input.set_item_type(ItemType::hex);

  RowSelector selector(grep, targets, !given_options.skip_invalid);
  ItemTransfer transfer(input, targets, ItemOperation::check);
  transfer.shows_progress = grep.count_only || is_stdout_a_file();
  transfer.on_answers = [&](const InputChunk& chunk) { selector.process_chunk(chunk); };
  transfer.run();
  return selector.finish();
}

}  // namespace

void declare_grep(CLI::App& app, Action& selected_action) {
  const auto grep = std::make_shared<GrepCommand>();
  CLI::App& command = declare_filter_command(
      app, selected_action, "grep",
      "Print the lines whose item may be in a filter; exit 1 if none, and 2 on an error",
      "bloomsrv grep blocked.filter dns.jsonl.zst --column dns.name", grep->target,
      [grep] { return run_grep(*grep); });
  declare_target(command, grep->target);
  command.get_option("TARGET")->required(false);
  declare_input(command, *grep);
  command
      .add_option("--filter", grep->filters,
                  "A filter to check, in place of TARGET. Repeat it for several")
      ->type_name("TARGET")
      ->allow_extra_args(false);
  command.add_flag("--with-filter-name", grep->with_filter_name,
                   "Put the names of the matching filters and a tab before each line");
  command.add_flag("-v,--invert-match", grep->invert_match, "Print the other lines");
  command.add_flag("-c,--count", grep->count_only,
                   "Print only how many there are, in all the files together");
}

}  // namespace bloomsrv::cli
