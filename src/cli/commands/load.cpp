#include <CLI/App.hpp>

#include <format>

#include "cli/commands/item_command.hpp"
#include "cli/commands/replacement.hpp"
#include "cli/io/interruption.hpp"
#include "cli/io/item_transfer.hpp"
#include "cli/io/output.hpp"
#include "cli/io/progress_bar.hpp"
#include "http/filter_json.hpp"

namespace bloomsrv::cli {
namespace {

using http::Json;

constexpr double default_false_positive_rate = 0.001;
// The initial capacity for input that cannot be counted.
constexpr std::uint64_t default_item_count = 1'000'000;

/// Counts the items in a first pass, which also detects invalid input. Returns std::nullopt if the
/// files cannot be read twice.
std::optional<std::uint64_t> count_items(const BuildCommand& load, ItemType item_type) {
  ItemInput input = load.open_input();
  input.set_item_type(item_type);
  if (!input.get_total_size()) return std::nullopt;
  ProgressBar progress(input.get_total_size(), true);
  std::uint64_t count = 0;
  for (InputChunk chunk; input.read_next(chunk); progress.show_bytes(input.get_position(), count))
    count += chunk.answers.size();
  return count;
}

/// Returns the old filter's settings that apply to the kind which the options select.
Json get_inherited_settings(const BuildCommand& load, const Replacement& replacement) {
  Json fields = replacement.get_inherited_fields();
  const std::optional<Json>& old_filter = replacement.get_old_filter();
  // A frozen filter's size and expansion say nothing about later adds.
  if (!old_filter || old_filter->value("kind", "") == name_of(Kind::frozen)) return fields;
  const Json old_kind = old_filter->value("kind", "");
  const Json kind = load.explicit_settings.value(
      "kind",
      load.explicit_settings.contains("window_seconds") ? Json(name_of(Kind::window)) : old_kind);
  fields["item_count"] = old_filter->at("item_count");
  // A window cannot have a fixed size.
  if (kind != name_of(Kind::window) || old_filter->at("expansion") != 0)
    fields["expansion"] = old_filter->at("expansion");
  if (kind != old_kind || kind == name_of(Kind::redisbloom)) return fields;
  for (const char* name : {"kind", "window_seconds", "counting", "renew"}) {
    if (old_filter->contains(name) && !old_filter->at(name).is_null())
      fields[name] = old_filter->at(name);
  }
  return fields;
}

/// Returns the defaults, overridden by `inherited`, then by the item count of the files, then by
/// the options.
Json choose_settings(const BuildCommand& load, const Json& inherited) {
  Json fields{{"item_count", default_item_count},
              {"false_positive_rate", default_false_positive_rate}};
  fields.update(inherited);
  fields.update(load.explicit_settings);
  static_cast<void>(parse_settings(fields));
  if (load.explicit_settings.contains("item_count")) return fields;
  // A fixed-size filter keeps its spare capacity for later adds.
  const std::uint64_t min_item_count =
      fields.value("expansion", 2) == 0 ? fields["item_count"].get<std::uint64_t>() : 1;
  if (const std::optional count = count_items(load, get_item_type(fields)))
    fields["item_count"] = std::max(min_item_count, *count);
  return fields;
}

/// Throws unless the existing `filter` satisfies `explicit_settings`, which cannot change it.
void require_matching_settings(const Json& explicit_settings, const Json& filter) {
  for (const auto& [name, value] : explicit_settings.items()) {
    const Json actual = filter.value(name, Json());
    if (name == "item_count" || actual == value ||
        (name == "false_positive_rate" && value.is_number() && actual < value))
      continue;
    throw std::invalid_argument(std::format(
        "the filter exists, and its {} is {}; --replace makes a new one", name, actual.dump()));
  }
}

/// Adds the input to `target`. With `should_create`, it first creates the filter from `settings`.
Json add_items(ItemInput& input, Target& target, const Json& settings, bool should_create) {
  input.set_item_type(get_item_type(settings));
  ItemTransfer transfer(input, target, ItemOperation::add);
  transfer.is_idempotent = !settings.value("counting", false);
  if (should_create) transfer.before_first_batch = [&] { target.create_filter(settings); };
  transfer.run();
  throw_if_interrupted();
  return transfer.make_summary("added");
}

/// Adds the input to `target`, which is created if it is missing. Returns the summary.
Json extend_filter(const BuildCommand& load, ItemInput& input, Target& target) {
  const std::optional<Json> old_filter = target.describe_filter();
  const Json type_fields = make_item_type_fields(load.resolve_item_type(old_filter));
  if (old_filter) {
    reject_frozen_filter(*old_filter);
    require_matching_settings(load.explicit_settings, *old_filter);
  }
  Json summary = add_items(
      input, target, old_filter ? *old_filter : choose_settings(load, type_fields), !old_filter);
  target.save_changes();
  return summary;
}

/// Builds a new filter in this process and then swaps it in, so that `target` never holds a partial
/// list. Returns the summary.
Json replace_filter(const BuildCommand& load, ItemInput& input, Target& target) {
  Replacement replacement(target, load);
  const std::optional<Json>& old_filter = replacement.get_old_filter();
  if (old_filter && !load.explicit_settings.contains("kind")) reject_frozen_filter(*old_filter);
  MemoryTarget staged;
  Json summary = add_items(input, staged,
                           choose_settings(load, get_inherited_settings(load, replacement)), true);
  replacement.commit(make_chunk_producer(staged.get_filter()), summary["added"]);
  return summary;
}

int run_load(const BuildCommand& load) {
  ItemInput input = load.open_input();
  const std::unique_ptr<Target> target = open_target(load.target, true);
  return print_change_summary(load.replace ? replace_filter(load, input, *target)
                                           : extend_filter(load, input, *target));
}

}  // namespace

void declare_load(CLI::App& app, Action& selected_action) {
  const auto load = std::make_shared<BuildCommand>();
  CLI::App& command = declare_filter_command(
      app, selected_action, "load",
      "Add the items of files to a filter, which is made if it is missing",
      "bloomsrv load http://localhost:3000/filters/top-sites top-1m.csv.zip --column 2",
      load->target, [load] { return run_load(*load); });
  declare_target(command, load->target);
  declare_input(command, *load);
  declare_item_type(command, *load);
  declare_replace_flags(command, *load,
                        "Build a new filter, and swap it in only once everything is in it");
  declare_settings(
      command, *load,
      {
          {"item_count", "COUNT",
           "For a new filter: the items expected (those in the files, or else a million)"},
          {"false_positive_rate", "RATE", "For a new filter: the rate never to exceed (0.001)"},
          {"kind", "KIND", "For a new filter: bloom, cuckoo or window (bloom)"},
          {"window_seconds", "SECONDS", "For a new window: how long it remembers"},
      });
  command.add_flag_callback(
      "--counting", [load] { load->explicit_settings["counting"] = true; },
      "For a new cuckoo filter: count copies");
}

}  // namespace bloomsrv::cli
